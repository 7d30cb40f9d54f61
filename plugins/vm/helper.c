/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/vm/helper.h"

#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/fd.h"
#include "base/identity.h"

DEFINE_CLEANUP(scmp_filter_ctx, seccomp_release)

static int hand_over(const int *fds, int count, int report)
{
	int end = HELPER_FIRST_FD + count;
	_cleanup_free_ int *all = xcalloc(end, sizeof(*all));

	all[STDIN_FILENO] = all[STDOUT_FILENO] = open("/dev/null", O_RDWR | O_CLOEXEC);
	all[STDERR_FILENO] = report;
	memcpy(all + HELPER_FIRST_FD, fds, count * sizeof(*fds));
	return child_replace_fds(all, end);
}

static _Noreturn void execute(const char *path, const char *const *argv, const int *fds,
                              size_t count, int report)
{
	sigset_t all;
	int r;

	/* Signals for the supervisor's process group are not for a helper. */
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	r = hand_over(fds, (int)count, report);
	if (!r) {
		report = STDERR_FILENO;
		execve(path, (char *const *)argv, (char *[]){ NULL });
		r = -errno;
	}
	dprintf(report, "%s", strerror(-r));
	_exit(EXIT_FAILURE);
}

int helper_start(const struct corpoclaw_spec *spec, const char *const *argv, const int *fds,
                 size_t count, struct error *err)
{
	_cleanup_free_ char *path = xasprintf("%s/%s", spec->lib_dir, argv[0]);
	_cleanup_close_ int ours = -1, theirs = -1, pidfd = -1;
	_cleanup_buffer_ struct buffer reason = {};
	int report[2], pid, r;

	if (pipe2(report, O_CLOEXEC) < 0)
		return error_errno(err, errno, "cannot start %s", path);
	ours = report[0];
	theirs = report[1];
	pid = spec->spawn(spec->context);
	if (pid < 0)
		return error_errno(err, pid, "cannot start %s", path);
	if (pid == 0)
		execute(path, argv, fds, count, theirs);
	closep(&theirs);

	pidfd = pidfd_open(pid, 0);
	r = pidfd < 0 ? -errno : fd_read_all(ours, sizeof(err->message), &reason);
	if (!r && !reason.size)
		return TAKE_FD(pidfd);
	kill(pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	return error_set(err, r, "cannot start %s: %s", path,
	                 reason.size ? reason.data : strerror(-r));
}

static int restrict_calls(const int *calls, size_t count)
{
	static const int always[] = {
		SCMP_SYS(brk),        SCMP_SYS(clock_gettime),   SCMP_SYS(close),
		SCMP_SYS(exit_group), SCMP_SYS(getrandom),       SCMP_SYS(madvise),
		SCMP_SYS(mremap),     SCMP_SYS(restart_syscall), SCMP_SYS(munmap),
	};
	_cleanup_(seccomp_releasep) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
	int r;

	if (!filter)
		return -ENOMEM;
	r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 1,
	                     SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
	for (size_t i = 0; !r && i < ARRAY_SIZE(always) + count; i++)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW,
		                     i < count ? calls[i] : always[i - count], 0);
	return r ?: seccomp_load(filter);
}

int helper_confine(const char *root, uid_t id, const int *calls, size_t count, struct error *err)
{
	/* Closed last, which tells helper_start() that all went well. */
	_cleanup_close_ int report = dup(STDERR_FILENO);
	int r;

	if (unshare(CLONE_NEWNET) < 0)
		return error_errno(err, errno, "cannot leave the network");
	if (chroot(root) < 0)
		return error_errno(err, errno, "cannot enter %s", root);
	r = identity_become(&(struct identity){ .uid = id, .gid = id });
	if (r < 0)
		return error_errno(err, r, "cannot become user %u", id);
	/* After the change of user, which resets both. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 || report < 0 ||
	    dup2(STDOUT_FILENO, STDERR_FILENO) < 0)
		return error_errno(err, errno, "cannot part from the supervisor");
	r = restrict_calls(calls, count);
	if (r < 0) {
		dup2(report, STDERR_FILENO);
		return error_errno(err, r, "cannot load the seccomp filter");
	}
	return 0;
}
