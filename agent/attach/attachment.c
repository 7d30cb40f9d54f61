/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/attach/attachment.h"

#include <poll.h>
#include <sys/ioctl.h>

#include "agent/api/replies.h"
#include "agent/attach/backlog.h"
#include "agent/attach/ended.h"
#include "agent/attach/execs.h"
#include "agent/audit/notes.h"
#include "agent/sandbox/supervisor.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/text.h"

#define WAITERS_MAX 32
#define FAREWELL_PATIENCE_MS 1000

/* A supervisor has one sandbox in its life. */
static struct {
	bool detached;
	bool was_detached;
	char *actor; /* of the attached client, unless that is the first */
	struct backlog backlog;
	struct channel waiters[WAITERS_MAX];
	size_t waiter_count;
} attachment;

static int log_action(struct supervisor *supervisor, const char *action, const char *actor,
                      const char *detail, bool refused, struct error *err)
{
	Corpoclaw__Event event = record_event(&supervisor->info);
	int r;

	event.type_case = CORPOCLAW__EVENT__TYPE_ADMIN;
	event.admin = ADMIN_ACTION(.action = (char *)action, .actor = (char *)actor,
	                           .subject = supervisor->info.sandbox, .detail = (char *)detail,
	                           .refused = refused);
	supervisor_log(supervisor, &event);
	r = supervisor_flush_log(supervisor, err);
	supervisor_await_log(supervisor);
	return r;
}

int attachment_log(struct supervisor *supervisor, const char *action, const char *actor,
                   const char *detail, struct error *err)
{
	return log_action(supervisor, action, actor, detail, false, err);
}

void attachment_refuse(struct supervisor *supervisor, struct channel *caller, const char *action,
                       const char *actor, const struct error *why)
{
	_cleanup_buffer_ struct buffer message = {};

	text_escape_message(&message, why->message);
	log_action(supervisor, action, actor, message.data, true, NULL);
	channel_send(caller, &REPLY_FAILURE(message.data)->base);
}

static const char *attached_actor(const struct supervisor *supervisor)
{
	return attachment.actor ?: supervisor->assignment->assign->actor;
}

static void set_detached(struct supervisor *supervisor, bool detached)
{
	attachment.detached = detached;
	attachment.was_detached |= detached;
	supervisor->info.client = detached ? "detached" : "attached";
	supervisor_announce(supervisor, NULL);
}

/* A stream that has ended keeps its place among the descriptors. */
static int hand_over(struct supervisor *supervisor, Corpoclaw__RunStarted *started)
{
	size_t count = supervisor->request->merge_output ? STDERR_FILENO : STDERR_FILENO + 1;
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;
	int streams[STDERR_FILENO + 1];

	if (attachment.detached)
		count = 0;
	started->terminal = supervisor->spec.terminal;
	started->detachable = supervisor->request->detachable;
	for (size_t i = 0; i < count; i++) {
		int *kept = &supervisor->client_stdio[i];

		if (*kept < 0)
			streams[i] = open("/dev/null", O_RDWR | O_CLOEXEC);
		else if (started->detachable)
			streams[i] = fcntl(*kept, F_DUPFD_CLOEXEC, 0);
		else
			streams[i] = TAKE_FD(*kept);
	}
	reply.type_case = CORPOCLAW__REPLY__TYPE_STARTED;
	reply.started = started;
	return channel_send_fds(&supervisor->client, &reply.base, streams, count);
}

int attachment_begin(struct supervisor *supervisor, Corpoclaw__RunStarted *started)
{
	const Corpoclaw__RunRequest *request = supervisor->request;
	int r;

	if (request->detachable && request->detach)
		set_detached(supervisor, true);
	r = hand_over(supervisor, started);
	if (r < 0 || !attachment.detached)
		return r;
	r = channel_flush(&supervisor->client, FAREWELL_PATIENCE_MS);
	channel_close(&supervisor->client);
	return r;
}

static void dismiss_client(struct supervisor *supervisor, const char *taken_by)
{
	Corpoclaw__Detached detached = CORPOCLAW__DETACHED__INIT;
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;

	detached.taken_by = (char *)taken_by;
	reply.type_case = CORPOCLAW__REPLY__TYPE_DETACHED;
	reply.detached = &detached;
	supervisor_reply(supervisor, &reply);
	channel_close(&supervisor->client);
}

bool attachment_hear(struct supervisor *supervisor, const Corpoclaw__Request *request)
{
	if (request->type_case == CORPOCLAW__REQUEST__TYPE_CLOSED) {
		/* A terminal's keyboard has no end, and the next client needs it. */
		if (request->closed <= STDERR_FILENO &&
		    (request->closed != STDIN_FILENO || !supervisor->spec.terminal))
			closep(&supervisor->client_stdio[request->closed]);
		return true;
	}
	if (request->type_case != CORPOCLAW__REQUEST__TYPE_DETACH ||
	    !supervisor->request->detachable)
		return false;
	set_detached(supervisor, true);
	attachment_log(supervisor, "detach", attached_actor(supervisor), "", NULL);
	dismiss_client(supervisor, "");
	return true;
}

static int attach(struct supervisor *supervisor, struct channel *caller,
                  const Corpoclaw__Visit *visit, struct error *err)
{
	Corpoclaw__RunStarted started = CORPOCLAW__RUN_STARTED__INIT;
	Corpoclaw__Backlog backlog;
	int r;

	if (supervisor_is_sealed(supervisor))
		return error_set(err, EPERM,
		                 "a confidential guest shows its host no streams; `corpoclaw wait` "
		                 "gives its end");
	if (!supervisor->request->detachable)
		return error_set(err, EPERM,
		                 "the program that started sandbox %s keeps its streams to itself",
		                 supervisor->info.sandbox);
	if (!attachment.detached && !visit->attach->take_over)
		return error_set(
			err, EBUSY,
			"another client is attached to sandbox %s; --take-over detaches it",
			supervisor->info.sandbox);
	r = attachment_log(supervisor, "attach", visit->actor,
	                   attachment.detached ? "" : "taking over", err);
	if (r < 0)
		return r;
	dismiss_client(supervisor, visit->actor);
	supervisor->client.fd = TAKE_FD(caller->fd);
	free(attachment.actor);
	attachment.actor = xstrdup(visit->actor);
	set_detached(supervisor, false);

	backlog = backlog_message(&attachment.backlog);
	started.sandbox = supervisor->info.sandbox;
	started.runtime = supervisor->info.runtime;
	started.backlog = &backlog;
	/* A caller who gave up waiting was never attached, so that is no hang-up. */
	if (hand_over(supervisor, &started) < 0) {
		channel_close(&supervisor->client);
		set_detached(supervisor, true);
	} else {
		backlog_free(&attachment.backlog);
	}
	return 0;
}

static int add_waiter(struct channel *caller, struct error *err)
{
	for (size_t i = attachment.waiter_count; i--;) {
		struct channel *waiter = &attachment.waiters[i];

		if (poll(&(struct pollfd){ .fd = waiter->fd }, 1, 0) > 0) {
			channel_close(waiter);
			*waiter = attachment.waiters[--attachment.waiter_count];
		}
	}
	if (attachment.waiter_count == WAITERS_MAX)
		return error_set(err, EBUSY, "%d others wait for this sandbox already",
		                 WAITERS_MAX);
	attachment.waiters[attachment.waiter_count++] =
		(struct channel){ .fd = TAKE_FD(caller->fd) };
	return 0;
}

void attachment_visit(struct supervisor *supervisor, const Corpoclaw__Visit *visit)
{
	_cleanup_caller_ struct channel caller = supervisor_take_caller(supervisor);
	struct error err;

	if (visit->exec && execs_add(supervisor, &caller, visit, &err) < 0)
		attachment_refuse(supervisor, &caller, "exec", visit->actor, &err);
	else if (visit->attach && attach(supervisor, &caller, visit, &err) < 0)
		attachment_refuse(supervisor, &caller, "attach", visit->actor, &err);
	else if (visit->wait && add_waiter(&caller, &err) < 0)
		attachment_refuse(supervisor, &caller, "wait", visit->actor, &err);
}

int attachment_output_fd(const struct supervisor *supervisor, int stream)
{
	return attachment.detached ? supervisor->client_stdio[stream] : -1;
}

/* Returns how much it took. A client may share the pipe, and have made it block again. */
static size_t collect(struct supervisor *supervisor, int stream)
{
	static char chunk[64 << 10];
	int *pipe = &supervisor->client_stdio[stream];
	struct iovec space = { chunk, sizeof(chunk) };
	ssize_t got;

	if (attachment_output_fd(supervisor, stream) < 0)
		return 0;
	got = vmsplice(*pipe, &space, 1, SPLICE_F_NONBLOCK);
	if (got > 0)
		backlog_add(&attachment.backlog, stream, chunk, got);
	else if (!got || errno != EAGAIN)
		closep(pipe);
	return MAX(got, 0);
}

void attachment_collect(struct supervisor *supervisor)
{
	collect(supervisor, STDOUT_FILENO);
	collect(supervisor, STDERR_FILENO);
}

void attachment_tell(const Corpoclaw__Reply *notice)
{
	if (attachment.detached || notice->notice->final)
		backlog_add_notice(&attachment.backlog, notice->notice->text);
	for (size_t i = 0; notice->notice->final && i < attachment.waiter_count; i++)
		channel_send(&attachment.waiters[i], &notice->base);
	execs_tell(notice);
}

void attachment_end(struct supervisor *supervisor, const Corpoclaw__Reply *ended)
{
	Corpoclaw__EndedRun run = CORPOCLAW__ENDED_RUN__INIT;
	Corpoclaw__Backlog backlog;

	for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
		int waiting = 0;

		ioctl(attachment_output_fd(supervisor, stream), FIONREAD, &waiting);
		for (size_t got = 1; got && waiting > 0; waiting -= (int)got)
			got = collect(supervisor, stream);
	}
	backlog = backlog_message(&attachment.backlog);
	run.sandbox = supervisor->info.sandbox;
	run.owner_uid = supervisor->info.owner_uid;
	run.terminal = supervisor->spec.terminal;
	run.backlog = &backlog;
	run.ended = ended->ended;
	if (attachment.was_detached)
		ended_write(supervisor->slot.plan->state_dir, &run);
	while (attachment.waiter_count) {
		struct channel *waiter = &attachment.waiters[--attachment.waiter_count];

		channel_send(waiter, &ended->base);
		channel_close(waiter);
	}
	execs_end(supervisor, ended->ended);
}
