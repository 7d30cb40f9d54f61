/* SPDX-License-Identifier: Apache-2.0 */
/*
 * When its last descriptor closes, fanotify lets every open through. So a second process holds one
 * for as long as the sandbox has a process, and a supervisor's death leaves the opens waiting.
 */
#include <poll.h>
#include <sys/prctl.h>

#include "agent/watch/opens.h"
#include "base/alloc.h"
#include "base/pidfd.h"

#define LOOK_AGAIN_MS 1000

static _Noreturn void keep(int group, int events)
{
	char text[256];
	sigset_t all;
	ssize_t size;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	prctl(PR_SET_NAME, "corpoclaw-keep");
	dup2(group, STDIN_FILENO);
	dup2(events, STDOUT_FILENO);
	close_range(STDERR_FILENO, ~0U, 0);
	while ((size = pread(STDOUT_FILENO, text, sizeof(text), 0)) > 0 &&
	       !memmem(text, size, "populated 0", strlen("populated 0")))
		poll(&(struct pollfd){ STDOUT_FILENO, POLLPRI, 0 }, 1, LOOK_AGAIN_MS);
	_exit(EXIT_SUCCESS);
}

int opens_keep(struct opens *opens, const char *cgroup)
{
	_cleanup_free_ char *path = xasprintf("%s/cgroup.events", cgroup);
	_cleanup_close_ int events = open(path, O_RDONLY | O_CLOEXEC);
	pid_t pid = events < 0 ? -1 : fork();

	if (pid == 0)
		keep(opens->fd, events);
	opens->keeper = pid < 0 ? -1 : pidfd_open(pid, 0);
	return opens->keeper < 0 ? -errno : 0;
}
