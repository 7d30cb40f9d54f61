/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/daemon/child.h"

#include <signal.h>
#include <sys/prctl.h>

#include "agent/daemon/daemon.h"
#include "base/backoff.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/pidfd.h"
#include "base/spawn.h"

#define SETTLED_NS (60 * NS_PER_SECOND)

int child_start(struct daemon *daemon, struct child *child, const char *path,
                const char *const *argv, int socket_type, int fd)
{
	_cleanup_close_ int theirs = -1;
	int r = MIN(fd, 0) ?: spawn_socket_pair(socket_type, &child->channel.fd, &theirs);

	child->started_at = clock_ns(CLOCK_MONOTONIC);
	child->due_at = 0;
	r = r ?: spawn_program(path, argv, (int[]){ theirs, fd }, 2, getenv("CORPOCLAW_DEBUG"));
	if (r < 0) {
		child_end(daemon, child);
		return r;
	}
	child->pidfd = pidfd_open(r, 0);
	daemon_watch(daemon, &child->watch, &child->channel);
	return 0;
}

void child_end(struct daemon *daemon, struct child *child)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);

	pidfd_send_signal(child->pidfd, SIGKILL, NULL, 0);
	closep(&child->pidfd);
	daemon_unwatch(daemon, &child->channel);
	channel_close(&child->channel);
	if (now - child->started_at > SETTLED_NS)
		child->failures = 0;
	child->due_at = now + backoff_ms(child->failures++) * NS_PER_MS;
}

pid_t child_fork(const char *name, int fd)
{
	pid_t parent = getpid(), child = fork();

	if (child)
		return child;
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent ||
	    fd_close_others(&fd, 1) < 0)
		_exit(EXIT_FAILURE);
	prctl(PR_SET_NAME, name);
	return 0;
}
