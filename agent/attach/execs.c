/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/attach/execs.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "agent/attach/attachment.h"
#include "agent/attach/exec_line.h"
#include "agent/confine/confine.h"
#include "agent/sandbox/supervisor.h"
#include "base/alloc.h"
#include "base/packet.h"
#include "base/text.h"
#include "schemas/init_protocol.h"
#include "wire/lanes.h"

#define CLIENT_REQUEST_MAX 4096
#define NOTICES_QUEUED_MAX (64u << 10)
#define PROGRAM_LOGGED_MAX 256
#define FROM_RELAY LANES /* in place of a lane, in an epoll event */

struct exec {
	bool taken; /* until init has closed the lane, which may be after the client has gone */
	Corpoclaw__Visit *waiting;
	struct channel client;
	int control;
};

/* A supervisor has one sandbox in its life. */
static struct {
	int poll_fd;
	struct exec_line line;
	bool broken;
	struct exec lanes[LANES];
} execs = { .poll_fd = -1, .line.requests = -1 };

static void watch(int fd, uint32_t source)
{
	epoll_ctl(execs.poll_fd, EPOLL_CTL_ADD, fd,
	          &(struct epoll_event){ .events = EPOLLIN, .data.u32 = source });
}

/* Init takes the end of the control stream for a hang-up. */
static void drop_client(struct exec *exec)
{
	epoll_ctl(execs.poll_fd, EPOLL_CTL_DEL, exec->client.fd, NULL);
	channel_close(&exec->client);
	closep(&exec->control);
}

static void release(struct exec *exec)
{
	drop_client(exec);
	message_free(TAKE_PTR(exec->waiting));
	exec->taken = false;
}

static void tell_end(struct exec *exec, int status, const char *reason, const char *report)
{
	Corpoclaw__RunEnded ended = CORPOCLAW__RUN_ENDED__INIT;
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;

	ended.exit_status = status;
	ended.reason = (char *)reason;
	ended.report = (char *)report;
	ended.logged = true;
	reply.type_case = CORPOCLAW__REPLY__TYPE_ENDED;
	reply.ended = &ended;
	if (exec->client.fd >= 0)
		channel_send(&exec->client, &reply.base);
}

static void answer(struct exec *exec, int status, const char *reason, const char *report)
{
	if (!exec->taken)
		return;
	tell_end(exec, status, reason, report);
	release(exec);
}

/* Its arguments are in the `exec` event, where secrets among them are found. */
static int log_exec(struct supervisor *supervisor, const Corpoclaw__Visit *visit, struct error *err)
{
	const ProtobufCBinaryData *program = &visit->exec->argv[0];
	_cleanup_buffer_ struct buffer detail = {};

	text_escape(&detail, (char *)program->data, MIN(program->len, (size_t)PROGRAM_LOGGED_MAX));
	buffer_printf(&detail, "%s", visit->exec->terminal ? ", on a terminal" : "");
	return attachment_log(supervisor, "exec", visit->actor, detail.data, err);
}

static int start(struct supervisor *supervisor, unsigned int lane, struct error *err)
{
	Corpoclaw__RunStarted started = CORPOCLAW__RUN_STARTED__INIT;
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;
	struct exec *exec = &execs.lanes[lane];
	const Corpoclaw__ExecRequest *request = exec->waiting->exec;
	int ends[LANE_CONTROL + 1] = { -1, -1, -1, -1 };
	int r = exec_line_open(&execs.line, supervisor, err)
	                ?: log_exec(supervisor, exec->waiting, err);

	if (r < 0)
		return r;
	watch(execs.line.requests, FROM_RELAY);
	r = exec_line_start(&execs.line, supervisor, lane, request, ends);
	if (r < 0) {
		for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
			closep(&ends[i]);
		return error_errno(err, r == -EAGAIN ? EBUSY : r, "cannot pass the command on");
	}
	exec->control = ends[LANE_CONTROL];
	started.sandbox = supervisor->info.sandbox;
	started.runtime = supervisor->info.runtime;
	started.terminal = request->terminal != NULL;
	reply.type_case = CORPOCLAW__REPLY__TYPE_STARTED;
	reply.started = &started;
	channel_send_fds(&exec->client, &reply.base, ends,
	                 request->merge_output ? LANE_ERRORS : LANE_ERRORS + 1);
	message_free(TAKE_PTR(exec->waiting));
	return 0;
}

void execs_start_waiting(struct supervisor *supervisor)
{
	for (unsigned int lane = 0; lane < LANES && !supervisor->ending; lane++) {
		struct exec *exec = &execs.lanes[lane];
		struct error err;
		int r = exec->waiting ? start(supervisor, lane, &err) : 0;

		if (r < 0 && r != -EAGAIN) {
			attachment_refuse(supervisor, &exec->client, "exec", exec->waiting->actor,
			                  &err);
			release(exec);
		}
	}
}

static int check_sandbox(const struct supervisor *supervisor, struct error *err)
{
	/* It may hold a secret of the operator's, which its owner is not to see. */
	if (*supervisor->request->serves)
		return error_set(err, EPERM, "a tool server's sandbox runs no further command");
	if (supervisor_is_sealed(supervisor))
		return error_set(err, EPERM, "a confidential guest takes no command from its host");
	if (supervisor->lingers || supervisor->guest.has_status)
		return error_set(err, ESRCH, "the sandbox's command has ended");
	if (!supervisor->plugin->open_exec_line)
		return error_set(err, EOPNOTSUPP,
		                 "the runtime %s runs no further command; make the first one a "
		                 "shell or tmux, and use `corpoclaw attach`",
		                 supervisor->info.runtime);
	if (execs.broken)
		return error_set(err, EPIPE, "the sandbox's init takes no more commands");
	return 0;
}

int execs_add(struct supervisor *supervisor, struct channel *caller, const Corpoclaw__Visit *visit,
              struct error *err)
{
	unsigned int lane = 0;
	int r = check_sandbox(supervisor, err);

	if (r < 0)
		return r;
	while (lane < LANES && execs.lanes[lane].taken)
		lane++;
	if (lane == LANES)
		return error_set(err, EBUSY, "%d further commands run in this sandbox already",
		                 LANES);
	if (execs.poll_fd < 0)
		execs.poll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (execs.poll_fd < 0)
		return error_errno(err, errno, "cannot watch the command");
	execs.lanes[lane] = (struct exec){
		.taken = true,
		.waiting = message_copy(&visit->base),
		.client = { .fd = TAKE_FD(caller->fd), .receive_max = CLIENT_REQUEST_MAX },
		.control = -1,
	};
	watch(execs.lanes[lane].client.fd, lane);
	execs_start_waiting(supervisor);
	return 0;
}

int execs_poll_fd(void)
{
	return execs.poll_fd;
}

static void hear_client(struct exec *exec)
{
	struct init_message message = { .version = INIT_PROTOCOL_VERSION };
	_cleanup_message_ Corpoclaw__Request *request = NULL;
	int r = channel_receive(&exec->client, &corpoclaw__request__descriptor, 0,
	                        (void *)&request);

	if (r == -EAGAIN)
		return;
	if (r < 0 && exec->waiting)
		return release(exec);
	if (r < 0) {
		/* Not left to init, which the workload may hold up. */
		tell_end(exec, STATUS_KILLED, "hangup", "");
		return drop_client(exec);
	}
	if (request->type_case == CORPOCLAW__REQUEST__TYPE_SIGNAL && request->signal < NSIG) {
		message.type = INIT_SIGNAL;
		message.value = request->signal;
	} else if (request->type_case == CORPOCLAW__REQUEST__TYPE_RESIZE) {
		message.type = INIT_RESIZE;
		message.value = request->resize->rows;
		message.detail = request->resize->columns;
	}
	if (message.type)
		(void)!write(exec->control, &message, sizeof(message));
}

static void hear_relay(const struct supervisor *supervisor)
{
	struct exec_packet packet;
	int r = packet_receive(execs.line.requests, &packet, sizeof(packet), NULL, MSG_DONTWAIT);

	/* After a violation its status is that of the kill, however it ended. */
	if (r == -EAGAIN || enforcer_violation(supervisor->slot.enforcer))
		return;
	if (!r && packet.lane < LANES && packet.value <= UINT8_MAX)
		return answer(&execs.lanes[packet.lane], (int)packet.value, "exit", "");
	/* Usually init has gone, and the end of the sandbox is next. */
	epoll_ctl(execs.poll_fd, EPOLL_CTL_DEL, execs.line.requests, NULL);
	execs.broken = true;
	if (WEXITSTATUS(confine_end_child(&execs.line.relay)) == EPIPE)
		return;
	for (size_t i = 0; i < LANES; i++)
		answer(&execs.lanes[i], STATUS_OWN_FAILURE, "error",
		       "the line to the sandbox's init has broken");
}

void execs_serve(struct supervisor *supervisor)
{
	struct epoll_event event;

	if (epoll_wait(execs.poll_fd, &event, 1, 0) != 1)
		return;
	if (event.data.u32 == FROM_RELAY)
		hear_relay(supervisor);
	else
		hear_client(&execs.lanes[event.data.u32]);
}

void execs_tell(const Corpoclaw__Reply *notice)
{
	for (struct exec *exec = execs.lanes; exec < execs.lanes + LANES; exec++)
		if (exec->taken && !exec->waiting && exec->client.out.size < NOTICES_QUEUED_MAX)
			channel_send(&exec->client, &notice->base);
}

void execs_end(struct supervisor *supervisor, const Corpoclaw__RunEnded *ended)
{
	bool failed = supervisor->ending == ENDING_ERROR;
	_cleanup_free_ char *report =
		xasprintf("sandbox %s has ended (%s), and this command with it",
	                  supervisor->info.sandbox, ended->reason);
	struct exec_packet packet;

	/* Those that ended just before it. */
	for (size_t i = 0; i < LANES && supervisor->ending == ENDING_EXIT; i++)
		if (!packet_receive(execs.line.requests, &packet, sizeof(packet), NULL,
		                    MSG_DONTWAIT) &&
		    packet.lane < LANES && packet.value <= UINT8_MAX)
			answer(&execs.lanes[packet.lane], (int)packet.value, "exit", "");
	for (size_t i = 0; i < LANES; i++)
		answer(&execs.lanes[i], failed ? STATUS_OWN_FAILURE : STATUS_KILLED, ended->reason,
		       report);
	exec_line_close(&execs.line);
}
