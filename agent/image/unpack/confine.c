/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/image/unpack/confine.h"

#include <iconv.h>
#include <langinfo.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>

#include "agent/image/protocol.h"
#include "base/identity.h"

#define MEMORY_MAX (4ULL << 30)

DEFINE_CLEANUP(scmp_filter_ctx, seccomp_release)

static int restrict_calls(void)
{
	static const int calls[] = {
		SCMP_SYS(brk),       SCMP_SYS(close),      SCMP_SYS(exit_group),
		SCMP_SYS(fcntl),     SCMP_SYS(fstat),      SCMP_SYS(ftruncate),
		SCMP_SYS(futex),     SCMP_SYS(getdents64), SCMP_SYS(getrandom),
		SCMP_SYS(linkat),    SCMP_SYS(lseek),      SCMP_SYS(mkdirat),
		SCMP_SYS(mremap),    SCMP_SYS(munmap),     SCMP_SYS(newfstatat),
		SCMP_SYS(openat),    SCMP_SYS(openat2),    SCMP_SYS(pread64),
		SCMP_SYS(pwrite64),  SCMP_SYS(read),       SCMP_SYS(recvmsg),
		SCMP_SYS(renameat2), SCMP_SYS(symlinkat),  SCMP_SYS(unlinkat),
		SCMP_SYS(utimensat), SCMP_SYS(write),
	};
	_cleanup_(seccomp_releasep) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	int r = filter ? 0 : -ENOMEM;

	for (size_t i = 0; !r && i < ARRAY_SIZE(calls); i++)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, calls[i], 0);
	/* No library may load code: it would come from the image. */
	r = r
	            ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 1,
	                                SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
	return r ?: seccomp_load(filter);
}

/* The C library reads these on first use, and must not find the image's. */
static void load_host_settings(void)
{
	iconv_t converter = iconv_open(nl_langinfo(CODESET), "UTF-8");

	if ((intptr_t)converter != -1)
		iconv_close(converter);
	tzset();
}

int confine(struct error *err)
{
	const struct identity nobody = { .uid = NOBODY, .gid = NOBODY };
	const struct rlimit memory = { MEMORY_MAX, MEMORY_MAX };
	int r;

	load_host_settings();
	umask(022);
	if (chroot(".") < 0 || chdir("/") < 0 || setrlimit(RLIMIT_AS, &memory) < 0)
		return error_errno(err, errno, "cannot confine the unpacker");
	r = identity_become(&nobody);
	if (r == 0 && (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0))
		r = -errno;
	r = r ?: restrict_calls();
	return r < 0 ? error_errno(err, r, "cannot confine the unpacker") : 0;
}
