/* SPDX-License-Identifier: Apache-2.0 */
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "agent/daemon/daemon.h"
#include "base/fd.h"
#include "base/pidfd.h"

#define YIELDING_NICENESS 10

/* What the child leaves, after its result. */
struct outcome {
	bool is_there;
	int r;
	struct error err;
};

static _Noreturn void be_child(const struct daemon *daemon)
{
	const struct storage *storage = &daemon->storage;
	struct outcome outcome = { .is_there = true };
	struct buffer result = {};

	if (storage->job->yields)
		setpriority(PRIO_PROCESS, 0, YIELDING_NICENESS);
	outcome.r = storage->job->work(daemon, &result, &outcome.err);
	/* The outcome goes in last, so one that is there vouches for all that follows it. */
	if (lseek(storage->result_fd, sizeof(outcome), SEEK_SET) < 0 ||
	    fd_write_all(storage->result_fd, result.data, result.size) < 0 ||
	    pwrite(storage->result_fd, &outcome, sizeof(outcome), 0) < 0)
		_exit(EXIT_FAILURE);
	_exit(EXIT_SUCCESS);
}

static void finish(struct daemon *daemon, const struct buffer *result, const struct error *failure)
{
	struct storage *storage = &daemon->storage;

	epoll_ctl(daemon->epoll_fd, EPOLL_CTL_DEL, storage->pidfd, NULL);
	closep(&storage->pidfd);
	closep(&storage->result_fd);
	TAKE_PTR(storage->job)->done(daemon, result, failure);
}

static void on_end(struct daemon *daemon, _unused_ struct watch *watch)
{
	_cleanup_buffer_ struct buffer result = {};
	int fd = daemon->storage.result_fd;
	struct outcome outcome;

	if (lseek(fd, 0, SEEK_SET) < 0 || fd_read_exact(fd, &outcome, sizeof(outcome)) < 0 ||
	    !outcome.is_there || fd_read_all(fd, SIZE_MAX / 2, &result) < 0)
		outcome.r =
			error_set(&outcome.err, ECHILD, "the process that works on the log died");
	finish(daemon, &result, outcome.r < 0 ? &outcome.err : NULL);
}

void job_start(struct daemon *daemon, const struct job *job)
{
	struct storage *storage = &daemon->storage;
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = &storage->watch };
	pid_t child;
	struct error err;

	storage->job = job;
	storage->watch.ready = on_end;
	storage->result_fd = memfd_create("result", MFD_CLOEXEC);
	child = storage->result_fd < 0 ? -1 : child_fork("corpoclaw-store", storage->result_fd);
	if (child == 0)
		be_child(daemon);
	storage->pidfd = child < 0 ? -1 : pidfd_open(child, 0);
	if (storage->pidfd >= 0 &&
	    epoll_ctl(daemon->epoll_fd, EPOLL_CTL_ADD, storage->pidfd, &event) == 0)
		return;
	error_format(&err, errno, "cannot start a process to work on the log");
	if (child > 0)
		kill(child, SIGKILL);
	finish(daemon, &(struct buffer){}, &err);
}

void job_abandon(struct daemon *daemon, const char *why)
{
	struct store store = STORE_INIT;
	struct error err;

	if (!daemon->storage.job)
		return;
	pidfd_send_signal(daemon->storage.pidfd, SIGKILL, NULL, 0);
	waitid(P_PIDFD, daemon->storage.pidfd, &(siginfo_t){}, WEXITED);
	store_open(&store, daemon->state_dir, STORE_CHANGE_IF_FREE, NULL);
	store_close(&store);
	error_format(&err, 0, "%s", why);
	finish(daemon, NULL, &err);
}
