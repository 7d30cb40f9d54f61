/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/confine/confine.h"

#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/identity.h"

#define MAPS_SIZE_MAX (16u << 20)

DEFINE_CLEANUP(scmp_filter_ctx, seccomp_release)

pid_t confine_fork(int *channel)
{
	_cleanup_close_ int parents = -1, childs = -1;
	sigset_t all;
	int pair[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;
	parents = pair[0];
	childs = pair[1];
	pid = fork();
	if (pid < 0)
		return -errno;
	*channel = pid ? TAKE_FD(parents) : TAKE_FD(childs);
	/* Signals for the supervisor's process group are not for the child. */
	sigfillset(&all);
	if (pid == 0)
		sigprocmask(SIG_SETMASK, &all, NULL);
	return pid;
}

int confine_end_child(pid_t *pid)
{
	int status = 0;

	/* A caller that reaps all its children may have taken this one, and freed its pid. */
	if (*pid > 0 && waitpid(*pid, &status, WNOHANG) == 0) {
		kill(*pid, SIGKILL);
		TEMP_FAILURE_RETRY(waitpid(*pid, &status, 0));
	}
	*pid = 0;
	return status;
}

/* The parent has the kernel's ring buffer mapped, with a cursor that can be written. */
static int unmap_shared(void)
{
	_cleanup_buffer_ struct buffer maps = {};
	int r = file_read(AT_FDCWD, "/proc/self/maps", MAPS_SIZE_MAX, &maps);
	char *rest = NULL;

	if (r < 0)
		return r;
	for (char *line = strtok_r(maps.data, "\n", &rest); line;
	     line = strtok_r(NULL, "\n", &rest)) {
		unsigned long start = strtoul(line, &line, 16), end = strtoul(line + 1, &line, 16);

		/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
		if (line[strlen(" rwx")] == 's' && munmap((void *)start, end - start) < 0)
			return -errno;
	}
	return 0;
}

int confine_shed_inheritance(const int *keep, size_t count)
{
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	if (null < 0)
		return -errno;
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		bool kept = false;

		for (size_t i = 0; i < count; i++)
			kept |= keep[i] == fd;
		if (!kept && dup2(null, fd) < 0)
			return -errno;
	}
	return fd_close_others(keep, count) ?: unmap_shared();
}

static int allow_with(scmp_filter_ctx filter, int call, struct scmp_arg_cmp condition)
{
	return seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, call, 1, &condition);
}

static int load_filter(const struct confinement *confinement)
{
	static const int allowed[] = {
		/* memory */
		SCMP_SYS(brk),
		SCMP_SYS(madvise),
		SCMP_SYS(mremap),
		SCMP_SYS(munmap),
		/* the C library's own */
		SCMP_SYS(clock_gettime),
		SCMP_SYS(close),
		SCMP_SYS(exit_group),
		SCMP_SYS(futex),
		SCMP_SYS(getpid),
		SCMP_SYS(getrandom),
		SCMP_SYS(gettimeofday),
		SCMP_SYS(restart_syscall),
		SCMP_SYS(rt_sigprocmask),
		SCMP_SYS(sigaltstack),
	};
	const struct scmp_arg_cmp not_code = SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0);
	_cleanup_(seccomp_releasep) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
	int r = filter ? 0 : -ENOMEM;

	for (size_t i = 0; !r && i < ARRAY_SIZE(allowed); i++)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
	for (size_t i = 0; !r && i < confinement->call_count; i++)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, confinement->calls[i], 0);
	if (confinement->makes_ip_sockets) {
		r = r ?: allow_with(filter, SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, AF_INET, 0));
		r = r ?: allow_with(filter, SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, AF_INET6, 0));
	}
	if (confinement->sends_on_connections)
		r = r ?: allow_with(filter, SCMP_SYS(sendto), SCMP_A4(SCMP_CMP_EQ, 0, 0));
	r = r ?: allow_with(filter, SCMP_SYS(mmap), not_code);
	r = r ?: allow_with(filter, SCMP_SYS(mprotect), not_code);
	/* malloc() may look at a file in /proc, and does without it. */
	r = r ?: seccomp_rule_add(filter, SCMP_ACT_ERRNO(EACCES), SCMP_SYS(openat), 0);
	return r ?: seccomp_load(filter);
}

int confine_process(const struct confinement *confinement)
{
	const struct identity user = { .uid = confinement->id, .gid = confinement->id };
	int r = confinement->keeps_user ? 0 : identity_become(&user);

	if (r < 0)
		return r;
	/* After the change of user, which resets the first two. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
	    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return -errno;
	return getppid() == confinement->parent ? load_filter(confinement) : -ESRCH;
}
