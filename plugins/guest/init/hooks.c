/* SPDX-License-Identifier: Apache-2.0 */
/* The programs of a root disk that renew what its daemons hold, or load its drivers. */
#include <glob.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <termios.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/pidfd.h"
#include "base/search_path.h"
#include "plugins/guest/init/guest.h"

#define PATIENCE_S 20 /* for all of them; less than the host has for a start */
#define LAST_WORDS_MAX 200

static _Noreturn void execute(const char *path, int output)
{
	char *const argv[] = { (char *)path, NULL }, *const environment[] = { "PATH=" SYSTEM_PATH,
		                                                              NULL };

	child_unblock_signals();
	signal(SIGPIPE, SIG_DFL);
	umask(022);
	dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	dup2(output, STDOUT_FILENO);
	dup2(output, STDERR_FILENO);
	if (workload_join() == 0 && chroot(GUEST_ROOT) == 0 && chdir("/") == 0)
		execve(path, argv, environment);
	dprintf(STDERR_FILENO, "cannot run it: %m");
	_exit(EXIT_FAILURE);
}

/* The host quotes the start of the console as soon as it hears of a failure. */
static void complain(const char *path, const char *ending, int output)
{
	char words[LAST_WORDS_MAX + 1] = {};
	off_t from = MAX(lseek(output, 0, SEEK_END) - LAST_WORDS_MAX, 0);
	bool spoke = pread(output, words, LAST_WORDS_MAX, from) > 0;

	dprintf(STDERR_FILENO, "%s %s%s%s\n", path, ending, spoke ? ": " : "", words);
	tcdrain(STDERR_FILENO);
}

static int run(const char *path, uint64_t deadline)
{
	_cleanup_close_ int output = memfd_create("hook", MFD_CLOEXEC);
	_cleanup_close_ int child = -1;
	pid_t pid = output < 0 ? -1 : fork();
	int64_t left = (int64_t)(deadline - clock_ns(CLOCK_MONOTONIC));
	char ending[32];
	int status;

	if (pid == 0)
		execute(path, output);
	child = pid < 0 ? -1 : pidfd_open(pid, 0);
	if (child < 0)
		return -errno;
	if (poll(&(struct pollfd){ .fd = child, .events = POLLIN }, 1,
	         (int)(MAX(left, 0) / NS_PER_MS)) == 0) {
		complain(path, "did not end in time", output);
		return -ETIME;
	}
	if (waitpid(pid, &status, 0) < 0)
		return -errno;
	if (!status)
		return 0;
	snprintf(ending, sizeof(ending), "ended with status %d",
	         WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
	complain(path, ending, output);
	return -ECANCELED;
}

int hooks_run_in(const char *folder, unsigned int patience_s)
{
	_cleanup_free_ char *pattern = xasprintf(GUEST_ROOT "%s/*", folder);
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + patience_s * NS_PER_SECOND;
	glob_t hooks = {};
	int r = 0;

	glob(pattern, 0, NULL, &hooks);
	for (size_t i = 0; !r && i < hooks.gl_pathc; i++)
		r = run(hooks.gl_pathv[i] + strlen(GUEST_ROOT), deadline);
	globfree(&hooks);
	return r;
}

int hooks_run(void)
{
	return hooks_run_in(GUEST_CLONE_HOOKS, PATIENCE_S);
}
