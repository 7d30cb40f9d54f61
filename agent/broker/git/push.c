/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/git/push.h"

#include "agent/approval/approval.h"
#include "agent/broker/git/inquiry.h"
#include "agent/broker/git/trial.h"
#include "agent/broker/proxy/monitor.h"
#include "base/alloc.h"

#define RESULT_TYPE "application/x-git-receive-pack-result"
#define UNDECIDED_MAX 8
#define INQUIRIES_MAX 32
#define LOGGED_DETAIL_MAX 4000

enum push_stage {
	PUSH_UNDECIDED,
	PUSH_PASSING,
	PUSH_DRAINING, /* git reads no answer before it has sent all */
};

struct push {
	struct exchange *exchange;
	struct git_target target;
	enum push_stage stage;
	struct trial trial;
	struct buffer held;
	struct buffer *data; /* of the hook's latest call, which may be waiting */
	bool last;

	struct inquiry *inquiry;
	size_t inquired, inquiries; /* about which update, and how many so far */
	struct question question;
	const char *reason; /* for the log */
	char *why;          /* for an update without a refusal of its own */
};

static unsigned int undecided;

static bool token_allows(void *context, const char *ref)
{
	const struct push *push = context;
	struct deed deed = exchange_deed(push->exchange);

	deed.repository = push->target.repository;
	deed.ref = ref;
	return !token_objection(push->exchange->token, &deed);
}

static void forget_history(struct push *push)
{
	history_freep(&push->trial.history);
	push->trial.history = NULL;
}

static void decide(struct push *push, enum push_stage stage)
{
	_cleanup_buffer_ struct buffer detail = {};

	trial_describe(&push->trial, false, &detail);
	if (detail.size > LOGGED_DETAIL_MAX) {
		buffer_truncate(&detail, LOGGED_DETAIL_MAX);
		buffer_printf(&detail, "[cut]");
	}
	exchange_note(push->exchange, detail.data, NULL);
	forget_history(push);
	push->stage = stage;
	undecided--;
}

static enum step drain(struct push *push)
{
	_cleanup_buffer_ struct buffer report = {};

	buffer_truncate(push->data, 0);
	if (!push->last)
		return STEP_GO;
	updates_write_refusal(&push->trial.updates, push->why, &report);
	if (push->trial.updates.wants_report)
		exchange_answer(push->exchange, 200, push->reason, RESULT_TYPE, report.data,
		                report.size);
	else
		exchange_refuse(push->exchange, 403, push->reason, "the push is not allowed");
	return STEP_DONE;
}

/* Takes `why`. */
static enum step refuse(struct push *push, const char *reason, char *why)
{
	decide(push, PUSH_DRAINING);
	buffer_free(&push->held);
	push->reason = reason;
	push->why = why;
	return drain(push);
}

static enum step refuse_refs(struct push *push)
{
	return refuse(push, "git_ref", xstrdup("another ref of this push is not allowed"));
}

static enum step release(struct push *push)
{
	trial_check_rights(&push->trial);
	if (push->trial.is_refused)
		return refuse_refs(push);
	decide(push, PUSH_PASSING);
	buffer_free(push->data);
	*push->data = push->held;
	push->held = (struct buffer){};
	return STEP_GO;
}

static void go_on(struct push *push, enum step step)
{
	if (step == STEP_GO)
		exchange_resume(push->exchange);
}

static void take_answer(void *context, Broker__Fate fate, const char *id)
{
	struct push *push = context;
	char *why;

	exchange_note(push->exchange, NULL, id);
	if (fate == BROKER__FATE__FATE_PENDING)
		return;
	if (fate == BROKER__FATE__FATE_APPROVED)
		return go_on(push, release(push));
	if (!*id)
		why = xstrdup("this push needs approval, and that cannot be asked for");
	else if (fate == BROKER__FATE__FATE_EXPIRED)
		why = xasprintf("this push needs approval, and %s got no answer in time", id);
	else
		why = xasprintf("this push needs approval, and %s was refused", id);
	go_on(push, refuse(push, "not_approved", why));
}

static enum step ask_person(struct push *push)
{
	_cleanup_free_ char *subject =
		xasprintf("%s/%s", push->exchange->route->name, push->target.repository);
	_cleanup_buffer_ struct buffer detail = {};

	forget_history(push);
	trial_describe(&push->trial, true, &detail);
	if (detail.size > APPROVAL_DETAIL_MAX)
		return refuse(
			push, "not_approved",
			xstrdup("too much of this push needs approval; push fewer refs at once"));
	push->question = (struct question){ .answered = take_answer, .context = push };
	monitor_ask(&push->question, "push", subject, detail.data);
	return STEP_WAIT;
}

static enum step inquire(struct push *push);

static void take_finding(void *context, bool proven)
{
	struct push *push = context;

	inquiry_free(TAKE_PTR(push->inquiry));
	if (proven)
		push->trial.updates.items[push->inquired].change = CHANGE_FORWARD;
	push->inquired++;
	go_on(push, inquire(push));
}

/* What the pack leaves unproven may run through commits that the server has already. */
static enum step inquire(struct push *push)
{
	const struct updates *updates = &push->trial.updates;

	for (; push->trial.history && push->inquired < updates->count; push->inquired++) {
		const struct ref_update *update = &updates->items[push->inquired];
		_cleanup_buffer_ struct buffer question = {};
		_cleanup_free_ char *path = NULL;
		struct edge edge;

		if (update->change != CHANGE_UNPROVEN ||
		    history_descends(push->trial.history, &update->new, &update->old, &edge) ||
		    !edge.count || push->inquiries++ >= INQUIRIES_MAX)
			continue;
		descent_write_question(&update->old, &edge, updates->id_size, &question);
		path = xasprintf("%.*s/git-upload-pack", (int)push->target.base_length,
		                 push->exchange->path);
		push->inquiry = inquiry_start(push->exchange, path, &question, take_finding, push);
		return STEP_WAIT;
	}
	return trial_needs_approval(&push->trial) ? ask_person(push) : release(push);
}

enum step push_begin(struct exchange *exchange, const struct git_target *target)
{
	const char *coding = headers_get(exchange->request, "content-encoding");
	struct push *push;

	if (coding && strcmp(coding, "gzip") != 0) {
		exchange_refuse(exchange, 415, "git_protocol", "a push is plain, or in gzip");
		return STEP_DONE;
	}
	if (undecided == UNDECIDED_MAX) {
		exchange_refuse(exchange, 429, "too_many", "%d pushes are undecided already",
		                UNDECIDED_MAX);
		return STEP_DONE;
	}
	undecided++;
	exchange->inspection = push = xcalloc(1, sizeof(*push));
	push->exchange = exchange;
	push->target = *target;
	push->trial = (struct trial){
		.entry = git_terms_find(exchange->route->terms->git, target->repository),
		.token_allows = token_allows,
		.context = push,
		.is_gzip = coding,
	};
	return STEP_GO;
}

enum step push_take_body(struct exchange *exchange, struct buffer *data, bool last)
{
	struct push *push = exchange->inspection;

	push->data = data;
	push->last = last;
	if (push->stage != PUSH_UNDECIDED)
		return push->stage == PUSH_PASSING ? STEP_GO : drain(push);
	trial_feed(&push->trial, data->data, data->size, last);
	buffer_append(&push->held, data->data, data->size);
	buffer_truncate(data, 0);
	if (!push->trial.is_over)
		return STEP_GO;
	if (push->trial.fault) {
		exchange_refuse(exchange, 400, "git_protocol", "the push cannot be read: %s",
		                push->trial.fault);
		return STEP_DONE;
	}
	/* Git sends one without commands before a large push, to see whether it is let in. */
	if (!push->trial.updates.count) {
		exchange_answer(exchange, 200, NULL, RESULT_TYPE, "", 0);
		return STEP_DONE;
	}
	return push->trial.is_refused ? refuse_refs(push) : inquire(push);
}

void push_end(struct exchange *exchange)
{
	struct push *push = exchange->inspection;

	if (!push)
		return;
	undecided -= push->stage == PUSH_UNDECIDED;
	monitor_withdraw(&push->question);
	inquiry_freep(&push->inquiry);
	trial_free(&push->trial);
	buffer_free(&push->held);
	free(push->why);
	free(push);
}
