/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/init/confine.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "schemas/init_protocol.h"

#ifndef LANDLOCK_ACCESS_FS_TRUNCATE
#define LANDLOCK_ACCESS_FS_TRUNCATE (1ULL << 14)
#endif
#define LANDLOCK_ABI_TRUNCATE 3

#define ACCESS_CONTENTS (LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_TRUNCATE)
#define ACCESS_DEVICES (LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK)
#define ACCESS_ENTRIES                                                    \
	(LANDLOCK_ACCESS_FS_REMOVE_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE | \
	 LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_MAKE_REG |      \
	 LANDLOCK_ACCESS_FS_MAKE_SOCK | LANDLOCK_ACCESS_FS_MAKE_FIFO |    \
	 LANDLOCK_ACCESS_FS_MAKE_SYM | LANDLOCK_ACCESS_FS_REFER)

static int lower_limit(int resource, rlim_t value)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) < 0)
		return -errno;
	limit.rlim_cur = limit.rlim_max = MIN(value, limit.rlim_max);
	return setrlimit(resource, &limit) < 0 ? -errno : 0;
}

static int become(uid_t uid, const char *terminal)
{
	if (getuid() == uid)
		return 0;
	/* The command reopens these by name. */
	if ((terminal && chown(terminal, uid, -1) < 0) || fchown(INIT_FD_STDERR, uid, -1) < 0)
		return -errno;
	return setresuid(uid, uid, uid) < 0 ? -errno : 0;
}

int confine_privileges(uid_t uid, const char *terminal)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};
	int r;

	for (int held, capability = 0; (held = prctl(PR_CAPBSET_READ, capability, 0, 0, 0)) >= 0;
	     capability++)
		if (held && prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) < 0)
			return -errno;
	r = become(uid, terminal);
	if (r < 0)
		return r;
	if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return -errno;
	/* The command has init's user: this keeps it out of init's memory and descriptors. */
	return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ? -errno : 0;
}

int confine_limits(const struct launch *launch)
{
	int r = lower_limit(RLIMIT_CORE, 0);

	if (r < 0)
		return r;
	/* Init has the command's user, and counts as one. */
	return launch->pids_limit ? lower_limit(RLIMIT_NPROC, launch->pids_limit + 1) : 0;
}

static int allow_beneath(int ruleset, const char *path, uint64_t access)
{
	_cleanup_close_ int fd = open(path, O_PATH | O_CLOEXEC);
	struct landlock_path_beneath_attr rule = { .allowed_access = access, .parent_fd = fd };
	struct stat status;

	/* A mount that another has covered is out of reach, and needs no rule. */
	if (fd < 0)
		return errno == EACCES || errno == ENOENT ? 0 : -errno;
	if (fstat(fd, &status) < 0)
		return -errno;
	if (!S_ISDIR(status.st_mode))
		rule.allowed_access &= ACCESS_CONTENTS;
	if (syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
		return -errno;
	return 0;
}

int confine_writes(const char *const *writable)
{
	uint64_t contents = landlock_abi() >= LANDLOCK_ABI_TRUNCATE ? ACCESS_CONTENTS
	                                                            : LANDLOCK_ACCESS_FS_WRITE_FILE;
	struct landlock_ruleset_attr handled = {
		.handled_access_fs = contents | ACCESS_ENTRIES | ACCESS_DEVICES,
	};
	_cleanup_close_ int ruleset =
		(int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
	int r;

	if (ruleset < 0)
		return -errno;
	r = allow_beneath(ruleset, "/proc", contents);
	if (!r)
		r = allow_beneath(ruleset, "/dev", contents);
	if (!r)
		r = allow_beneath(ruleset, "/dev/shm", contents | ACCESS_ENTRIES);
	for (; !r && *writable; writable++)
		r = allow_beneath(ruleset, *writable, contents | ACCESS_ENTRIES);
	if (r < 0)
		return r;
	return syscall(SYS_landlock_restrict_self, ruleset, 0) < 0 ? -errno : 0;
}

int confine_calls(const struct launch *launch)
{
	for (size_t i = 0; i < LAUNCH_FILTERS; i++)
		if (launch->filters[i].len &&
		    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &launch->filters[i], 0, 0) < 0)
			return -errno;
	return 0;
}
