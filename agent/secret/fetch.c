/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/secret/fetch.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "agent/confine/confine.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/spawn.h"

#define TIMEOUT_DEFAULT_MS 10000
#define REAP_PATIENCE_MS 50

/* The value follows. */
struct answer {
	int result;
	uint32_t size;
	uint64_t expires_ns;
	struct secret_file file;
	struct error failure;
};

static void end_group(_unused_ int number)
{
	kill(0, SIGKILL);
}

static int detach(int channel, bool keep_errors, pid_t parent)
{
	sigset_t others;

	sigfillset(&others);
	sigdelset(&others, SIGHUP);
	sigprocmask(SIG_SETMASK, &others, NULL);
	if (setsid() < 0)
		return -errno;
	signal(SIGHUP, end_group);
	prctl(PR_SET_NAME, "corpoclaw-fetch");
	if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGHUP) < 0 ||
	    getppid() != parent)
		return -ESRCH;
	return confine_shed_inheritance((int[]){ channel, keep_errors ? STDERR_FILENO : -1 }, 2);
}

static _Noreturn void run_child(const struct secret_request *request, int channel, pid_t parent)
{
	const uid_t nobody = HELPER_FIRST_ID + getpid();
	struct secret_value value = {};
	struct answer answer = {};
	struct buffer input = {};
	struct error *err = &answer.failure;
	uint64_t asked_ns = clock_ns(CLOCK_REALTIME);
	int r = detach(channel, request->shows_errors, parent);

	if (r < 0)
		_exit(EXIT_FAILURE);
	r = secret_source_read(request, &input, &answer.file, err);
	/* The bytes may be any user's. */
	if (!r && identity_become(&(struct identity){ .uid = nobody, .gid = nobody }) < 0)
		r = error_errno(err, errno, "cannot give up root's rights");
	answer.result =
		r
			?: secret_value_parse(input.data ?: "", input.size, request->source->field,
	                                      request->form, asked_ns, &value, err);
	answer.size = answer.result ? 0 : value.text.size;
	answer.expires_ns = value.expires_ns;
	/* It stays until it is killed, so that its number still stands for its group then. */
	if (!fd_write_all(channel, &answer, sizeof(answer)) &&
	    !fd_write_all(channel, value.text.data, answer.size))
		fd_read_exact(channel, &(char){ 0 }, 1);
	_exit(EXIT_SUCCESS);
}

int secret_fetch_start(struct secret_fetch *fetch, const struct secret_request *request,
                       struct error *err)
{
	_cleanup_close_ int ours = -1, theirs = -1;
	int r = spawn_socket_pair(SOCK_STREAM, &ours, &theirs);
	pid_t parent = getpid(), pid;

	if (r < 0 || (pid = fork()) < 0)
		return error_errno(err, r ?: errno, "cannot start a process to fetch it");
	if (pid == 0)
		run_child(request, theirs, parent);
	*fetch = (struct secret_fetch){
		.fd = TAKE_FD(ours),
		.pid = pid,
		.timeout_ms = request->source->timeout_ms ?: TIMEOUT_DEFAULT_MS,
		.inbox = guarded_alloc(sizeof(struct answer) + (request->form >= SECRET_ROOTS
		                                                        ? SECRET_INPUT_MAX
		                                                        : SECRET_TEXT_MAX)),
	};
	fetch->deadline_ns = clock_ns(CLOCK_BOOTTIME) + fetch->timeout_ms * NS_PER_MS;
	return 0;
}

int secret_fetch_collect(struct secret_fetch *fetch, struct fetched_secret *out, struct error *err)
{
	struct answer *answer = (void *)fetch->inbox.data;

	while (fetch->received < sizeof(*answer) + answer->size) {
		ssize_t got = recv(fetch->fd, fetch->inbox.data + fetch->received,
		                   fetch->inbox.size - fetch->received, MSG_DONTWAIT);

		if (got < 0 && errno == EAGAIN && clock_ns(CLOCK_BOOTTIME) < fetch->deadline_ns)
			return -EINPROGRESS;
		if (got < 0 && errno == EAGAIN)
			return error_set(err, ETIMEDOUT, "it did not come in %g s",
			                 (double)fetch->timeout_ms / 1000);
		if (got <= 0)
			return error_set(err, EPIPE, "the process that fetched it has died");
		fetch->received += got;
	}
	if (answer->result)
		return error_set(err, answer->result == -EACCES ? EACCES : EIO, "%.*s",
		                 (int)sizeof(answer->failure.message), answer->failure.message);
	*out = (struct fetched_secret){ guarded_copy(answer + 1, answer->size), answer->expires_ns,
		                        answer->file };
	out->file.path[sizeof(out->file.path) - 1] = '\0';
	return 0;
}

void secret_fetch_end(struct secret_fetch *fetch)
{
	if (fetch->fd < 0)
		return;
	/* The child first: it may have no group yet, and must start nothing more. */
	kill(fetch->pid, SIGKILL);
	kill(-fetch->pid, SIGKILL);
	/* One that hangs in a filesystem may not die, and is left for the end. */
	for (int waited_ms = 0; waited_ms < REAP_PATIENCE_MS;) {
		pid_t reaped = waitpid(fetch->pid, NULL, WNOHANG);

		reaped = reaped < 0 ? waitpid(-fetch->pid, NULL, WNOHANG) : reaped;
		if (reaped < 0)
			break;
		if (!reaped)
			waited_ms += !poll(NULL, 0, 1);
	}
	closep(&fetch->fd);
	guarded_free(&fetch->inbox);
}

int secret_fetch_now(const struct secret_request *request, struct fetched_secret *out,
                     struct error *err)
{
	_cleanup_(secret_fetch_end) struct secret_fetch fetch = SECRET_FETCH_INIT;
	int r = secret_fetch_start(&fetch, request, err) ?: -EINPROGRESS;

	while (r == -EINPROGRESS) {
		poll(&(struct pollfd){ .fd = fetch.fd, .events = POLLIN }, 1, 100);
		r = secret_fetch_collect(&fetch, out, err);
	}
	return r;
}
