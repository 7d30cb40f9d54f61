/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/approval/approval.h"

#include <sys/random.h>

#include "agent/approval/question_file.h"
#include "agent/sandbox/supervisor.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

/* Each for one kind, so that a workload's requests cannot crowd out a detection. */
#define OPEN_MAX 16
#define ASKS_AT_ONCE 60
#define ASK_COST_NS (10 * NS_PER_SECOND)

#define ID_PREFIX "ask-"
#define ID_BYTES 6

static const char *const kinds[] = { "request", "push", "tool", "detection", "destination" };

struct open_question {
	Corpoclaw__Event *event; /* as it was logged; NULL in a free place */
	char id[sizeof(ID_PREFIX) + 2 * ID_BYTES];
	uint64_t due_ns;
	void (*settled)(struct supervisor *, uint64_t, Broker__Fate, const char *);
	uint64_t cookie;
};

struct approvals {
	struct open_question questions[ARRAY_SIZE(kinds) * OPEN_MAX];
	uint64_t paid_until_ns[ARRAY_SIZE(kinds)];
	bool closed; /* the sandbox is gone */
};

#define FOR_EACH_OPEN(question, approvals)                                                     \
	for (struct open_question * (question) = (approvals) ? (approvals)->questions : NULL;  \
	     (question) && (question) < (approvals)->questions + ARRAY_SIZE(kinds) * OPEN_MAX; \
	     (question)++)                                                                     \
		if ((question)->event)

static struct approvals *approvals_of(struct supervisor *supervisor)
{
	supervisor->approvals = supervisor->approvals ?: xcalloc(1, sizeof(struct approvals));
	return supervisor->approvals;
}

static int publish(const struct supervisor *supervisor)
{
	Corpoclaw__Event *events[ARRAY_SIZE(kinds) * OPEN_MAX];
	size_t count = 0;

	FOR_EACH_OPEN(question, supervisor->approvals)
	events[count++] = question->event;
	return question_file_write(supervisor->slot.dir, events, count);
}

static struct open_question *take_place(struct approvals *approvals, size_t kind, uint64_t now)
{
	uint64_t paid_until = MAX(approvals->paid_until_ns[kind], now) + ASK_COST_NS;

	for (size_t i = 0; i < OPEN_MAX && paid_until - now <= ASKS_AT_ONCE * ASK_COST_NS; i++) {
		struct open_question *question = &approvals->questions[kind * OPEN_MAX + i];

		if (!question->event) {
			approvals->paid_until_ns[kind] = paid_until;
			return question;
		}
	}
	return NULL;
}

static Corpoclaw__Event *pending_event(const struct supervisor *supervisor, const char *id,
                                       const struct approval_request *request, uint64_t timeout_ns)
{
	Corpoclaw__Approval approval = CORPOCLAW__APPROVAL__INIT;
	Corpoclaw__Event event = record_event(&supervisor->info);

	approval.approval_id = (char *)id;
	approval.state = "pending";
	approval.kind = (char *)request->kind;
	approval.subject = message_bytes(request->subject ?: "");
	approval.detail = message_bytes(request->detail ?: "");
	approval.expires_ns = event.time_ns + timeout_ns;
	event.type_case = CORPOCLAW__EVENT__TYPE_APPROVAL;
	event.approval = &approval;
	return redact_message(&supervisor->redactor, &event.base) ?: message_copy(&event.base);
}

/* None of the workload's words are in it: it shares that terminal, and could write the same. */
static void tell_user(struct supervisor *supervisor, const char *kind, const char *id)
{
	_cleanup_free_ char *text = xasprintf(
		"a %s waits for approval as %s; `corpoclaw approve` shows it\n"
		"  to allow:   corpoclaw approve %s\n  to refuse:  corpoclaw approve --deny %s",
		strcmp(kind, "tool") ? kind : "tool call", id, id, id);

	supervisor_tell(supervisor, text, false);
}

static const char *decline(struct supervisor *supervisor, const char *why)
{
	supervisor_notice(supervisor, "something that needs approval was refused unasked: %s", why);
	return NULL;
}

const char *approval_ask(struct supervisor *supervisor, const struct approval_request *request)
{
	uint64_t timeout_ns = policy_approval_ms(supervisor->policy) * NS_PER_MS;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	struct open_question *question;
	uint8_t random[ID_BYTES];
	Corpoclaw__Event event;
	size_t kind = 0;

	while (kind < ARRAY_SIZE(kinds) && strcmp(kinds[kind], request->kind) != 0)
		kind++;
	if (approvals_of(supervisor)->closed || kind == ARRAY_SIZE(kinds) ||
	    getrandom(random, sizeof(random), 0) != sizeof(random))
		return NULL;
	if (strlen(request->subject ?: "") > APPROVAL_SUBJECT_MAX ||
	    strlen(request->detail ?: "") > APPROVAL_DETAIL_MAX)
		return decline(supervisor, "it is too long to be shown whole");
	question = take_place(supervisor->approvals, kind, now);
	if (!question)
		return decline(supervisor, "the sandbox asks too much, or too often");

	text_hex(stpcpy(question->id, ID_PREFIX), random, sizeof(random));
	question->event = pending_event(supervisor, question->id, request, timeout_ns);
	question->due_ns = now + timeout_ns;
	question->settled = request->settled;
	question->cookie = request->cookie;
	if (publish(supervisor) < 0) {
		message_free(TAKE_PTR(question->event));
		return decline(supervisor, "the question cannot be written to the state directory");
	}
	event = *question->event;
	supervisor_log(supervisor, &event);
	tell_user(supervisor, kinds[kind], question->id);
	return question->id;
}

/* Logs the question's end, and frees its place. The caller frees that event. */
static Corpoclaw__Event *close_question(struct supervisor *supervisor,
                                        struct open_question *question, const char *state,
                                        const char *actor)
{
	_cleanup_message_ Corpoclaw__Event *asked = TAKE_PTR(question->event);
	Corpoclaw__Event event = record_event(&supervisor->info);
	Corpoclaw__Approval approval = *asked->approval;

	approval.state = (char *)state;
	approval.actor = (char *)actor;
	approval.dead_letter = !strcmp(state, "expired");
	event.type_case = CORPOCLAW__EVENT__TYPE_APPROVAL;
	event.approval = &approval;
	supervisor_log(supervisor, &event);
	supervisor_flush_log(supervisor, NULL);
	publish(supervisor);
	return message_copy(&event.base);
}

static Corpoclaw__Event *settle(struct supervisor *supervisor, struct open_question *question,
                                Broker__Fate fate, const char *actor)
{
	static const char *const states[] = { [BROKER__FATE__FATE_APPROVED] = "approved",
		                              [BROKER__FATE__FATE_REFUSED] = "refused",
		                              [BROKER__FATE__FATE_EXPIRED] = "expired" };
	const struct open_question was = *question; /* `settled` may ask again */
	Corpoclaw__Event *event = close_question(supervisor, question, states[fate], actor);
	_cleanup_free_ char *text =
		*actor ? xasprintf("%s was %s by %s", was.id, states[fate], actor)
		       : xasprintf("%s was refused: nobody answered in time", was.id);

	supervisor_tell(supervisor, text, false);
	was.settled(supervisor, was.cookie, fate, was.id);
	return event;
}

static struct open_question *find(const struct supervisor *supervisor, const char *id)
{
	FOR_EACH_OPEN(question, supervisor->approvals)
	if (!strcmp(question->id, id))
		return question;
	return NULL;
}

void approval_withdraw(struct supervisor *supervisor, const char *id)
{
	struct open_question *question = id ? find(supervisor, id) : NULL;

	if (question)
		message_free(close_question(supervisor, question, "abandoned", ""));
}

void approvals_answer(struct supervisor *supervisor, const Corpoclaw__Ruling *ruling)
{
	_cleanup_caller_ struct channel caller = supervisor_take_caller(supervisor);
	Corpoclaw__ApprovalList list = CORPOCLAW__APPROVAL_LIST__INIT;
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;
	_cleanup_message_ Corpoclaw__Event *event = NULL;
	struct open_question *question;
	struct error err;

	approvals_expire(supervisor);
	question = find(supervisor, ruling->approval_id);
	if (question) {
		event = settle(supervisor, question,
		               ruling->approve ? BROKER__FATE__FATE_APPROVED
		                               : BROKER__FATE__FATE_REFUSED,
		               ruling->actor);
		supervisor_await_log(supervisor);
		list.events = &event;
		list.n_events = 1;
		reply.type_case = CORPOCLAW__REPLY__TYPE_APPROVALS;
		reply.approvals = &list;
		channel_send(&caller, &reply.base);
	} else {
		error_format(&err, 0, "%s no longer waits for an answer", ruling->approval_id);
		supervisor_refuse(supervisor, &caller, ruling->actor, &err);
	}
}

uint64_t approvals_expire(struct supervisor *supervisor)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC), soonest = UINT64_MAX;

	FOR_EACH_OPEN(question, supervisor->approvals)
	if (question->due_ns <= now)
		message_free(settle(supervisor, question, BROKER__FATE__FATE_EXPIRED, ""));
	FOR_EACH_OPEN(question, supervisor->approvals)
	soonest = MIN(soonest, question->due_ns - now);
	return soonest;
}

void approvals_abandon(struct supervisor *supervisor)
{
	approvals_of(supervisor)->closed = true;
	FOR_EACH_OPEN(question, supervisor->approvals)
	approval_withdraw(supervisor, question->id);
}
