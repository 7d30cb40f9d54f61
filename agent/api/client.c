/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/api/client.h"

#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "agent/api/socket.h"
#include "agent/paths/paths.h"
#include "base/alloc.h"
#include "base/child.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/pidfd.h"

/* An idle agent may leave just as we call. */
#define CALL_TRIES 5
#define OPEN_FILES 65536
#define EXIT_PATIENCE_MS 5000

int client_connect(const char *state_dir, struct channel *channel, struct error *err)
{
	_cleanup_close_ int dir = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	_cleanup_close_ int fd = dir < 0 ? -errno : socket_connect_at(dir, AGENT_SOCKET);
	socklen_t size = sizeof(struct ucred);
	struct ucred peer;

	if (fd == -ENOENT || fd == -ECONNREFUSED)
		return error_set(err, ESRCH, "no agent is running for %s", state_dir);
	if (fd < 0)
		return error_errno(err, fd, "cannot reach the agent in %s", state_dir);
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid != 0)
		return error_set(err, EPERM, "%s/" AGENT_SOCKET " is not served by root",
		                 state_dir);
	channel->fd = TAKE_FD(fd);
	return 0;
}

/* Later callers' sandboxes must not get what a `ulimit` or `nice` meant for this one. */
static void shed_own_limits(void)
{
	static const int resources[] = { RLIMIT_CPU, RLIMIT_FSIZE, RLIMIT_DATA,
		                         RLIMIT_AS,  RLIMIT_NPROC, RLIMIT_NOFILE };

	for (size_t i = 0; i < ARRAY_SIZE(resources); i++) {
		rlim_t most = resources[i] == RLIMIT_NOFILE ? OPEN_FILES : RLIM_INFINITY;
		struct rlimit limit;

		/* Without CAP_SYS_RESOURCE a hard limit stays. */
		if (setrlimit(resources[i], &(struct rlimit){ most, most }) < 0 &&
		    getrlimit(resources[i], &limit) == 0)
			setrlimit(resources[i], &(struct rlimit){ limit.rlim_max, limit.rlim_max });
	}
	setpriority(PRIO_PROCESS, 0, 0);
	unsetenv("CORPOCLAW_DNS"); /* each request carries its own */
}

/* The agent keeps nothing of ours: no terminal, no pipe that a caller waits on, no signal mask. */
static _Noreturn void become_agent(const char *state_dir, int ready_fd)
{
	const char *argv[] = {
		"corpoclaw", "agent", "--on-demand", "--state-dir", state_dir, NULL
	};
	int null = open("/dev/null", O_RDWR);

	if (setsid() < 0 || fork() != 0)
		_exit(EXIT_SUCCESS);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(null, fd);
	dup2(ready_fd, AGENT_READY_FD);
	fcntl(AGENT_READY_FD, F_SETFD, 0);
	fd_close_others(&(int){ AGENT_READY_FD }, 1);
	shed_own_limits();
	child_unblock_signals();
	execv(paths_program(), (char *const *)argv);
	dprintf(AGENT_READY_FD, "cannot run %s: %m", paths_program());
	_exit(EXIT_FAILURE);
}

int client_start_agent(const char *state_dir, struct error *err)
{
	_cleanup_buffer_ struct buffer complaint = {};
	int ready[2];
	pid_t child;

	if (geteuid() != 0)
		return error_set(err, EPERM,
		                 "no agent is running for %s, and only root can start one: use "
		                 "sudo, or `sudo systemctl start corpoclaw`",
		                 state_dir);
	if (pipe2(ready, O_CLOEXEC) < 0)
		return error_errno(err, errno, "cannot start the agent");
	child = fork();
	if (child == 0)
		become_agent(state_dir, ready[1]);
	close(ready[1]);
	if (child > 0)
		waitpid(child, NULL, 0);
	fd_read_all(ready[0], sizeof(err->message), &complaint);
	close(ready[0]);
	return complaint.size ? error_set(err, EIO, "%s", complaint.data) : 0;
}

bool client_has_sandboxes(const char *state_dir)
{
	_cleanup_free_ char *path = xasprintf("%s/sandboxes", state_dir);
	_cleanup_closedir_ DIR *listing = opendir(path);
	const struct dirent *entry;

	while (listing && (entry = readdir(listing)))
		if (entry->d_name[0] != '.')
			return true;
	return false;
}

static bool should_start(const char *state_dir, enum client_start start)
{
	_cleanup_free_ char *log = xasprintf("%s/log", state_dir);

	if (start == CLIENT_START_IF_LOG && geteuid() == 0 && access(log, F_OK) == 0)
		return true;
	return start == CLIENT_START ||
	       (start != CLIENT_NEVER_START && client_has_sandboxes(state_dir));
}

static int call_once(const char *state_dir, enum client_start start,
                     const Corpoclaw__Request *request, struct channel *channel,
                     Corpoclaw__Reply **reply, struct error *err)
{
	int r = client_connect(state_dir, channel, err);

	if (r == -ESRCH && should_start(state_dir, start)) {
		r = client_start_agent(state_dir, err) ?: client_connect(state_dir, channel, err);
		if (r == -ESRCH)
			return error_set(err, EPIPE,
			                 "the agent died as it started; see %s/agent.err",
			                 state_dir);
	}
	if (r < 0)
		return r;

	r = channel_send(channel, &request->base) ?: channel_flush(channel, CHANNEL_FOREVER);
	/* The agent may have refused before it read all. */
	if (!r || r == -EPIPE)
		r = channel_receive(channel, &corpoclaw__reply__descriptor, CHANNEL_FOREVER,
		                    (void *)reply);
	if (r < 0)
		return error_errno(err, r, "the agent gave no answer (see %s/agent.err)",
		                   state_dir);
	return 0;
}

int client_call(const char *state_dir, enum client_start start, Corpoclaw__Request *request,
                struct channel *channel, Corpoclaw__Reply **reply, struct error *err)
{
	int r = -EPIPE;

	request->version = API_VERSION;
	for (int tries = 0; r == -EPIPE && tries < CALL_TRIES; tries++) {
		channel_close(channel);
		r = call_once(state_dir, start, request, channel, reply, err);
	}
	if (!r && (*reply)->type_case == CORPOCLAW__REPLY__TYPE_FAILURE)
		return error_set(err, EREMOTE, "%s", (*reply)->failure->message);
	return r;
}

int client_stop_agent(const char *state_dir, bool end_pools, struct error *err)
{
	_cleanup_(channel_close) struct channel channel = CHANNEL_INIT;
	Corpoclaw__StopRequest stop = CORPOCLAW__STOP_REQUEST__INIT;
	Corpoclaw__Request request = CORPOCLAW__REQUEST__INIT;
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	socklen_t size = sizeof(struct ucred);
	_cleanup_close_ int process = -1;
	struct ucred agent;
	int r;

	stop.end_pools = end_pools;
	request.type_case = CORPOCLAW__REQUEST__TYPE_STOP;
	request.stop = &stop;
	r = client_call(state_dir, CLIENT_START_IF_SANDBOXES, &request, &channel, &reply, err);
	if (r == -ESRCH)
		error_format(err, 0, "%s", "");
	if (r < 0)
		return r == -ESRCH ? 0 : r;

	if (getsockopt(channel.fd, SOL_SOCKET, SO_PEERCRED, &agent, &size) == 0)
		process = pidfd_open(agent.pid, 0);
	if (process >= 0)
		poll(&(struct pollfd){ .fd = process, .events = POLLIN }, 1, EXIT_PATIENCE_MS);
	error_format(err, 0, "%s", reply->warning);
	return (int)reply->sandboxes->n_sandboxes;
}
