/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/detect/respond.h"

#include "agent/approval/approval.h"
#include "agent/broker/broker.h"
#include "agent/detect/signs.h"
#include "agent/sandbox/supervisor.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/message.h"
#include "base/text.h"
#include "schemas/labels.h"

/* Also after the command has ended: the latch is what stops the write-back. */
static void kill_for(struct supervisor *supervisor, const Corpoclaw__Detection *detection)
{
	struct kernel_report cause = { .event = { .time_ns = clock_ns(CLOCK_MONOTONIC),
		                                  .type = EVENT_DETECTION,
		                                  .action = ACTION_KILL,
		                                  .reason = REASON_DETECTION } };

	if (enforcer_violation(supervisor->slot.enforcer))
		return;
	supervisor->responses.fatal = redact_message(&supervisor->redactor, &detection->base)
	                                      ?: message_copy(&detection->base);
	enforcer_blame(supervisor->slot.enforcer, &cause);
	supervisor_end(supervisor, ENDING_VIOLATION);
}

/* The freezer stops processes, but not what they have left in a socket or in the broker. */
static int hold(struct supervisor *supervisor, bool held)
{
	struct sandbox *state = supervisor->slot.enforcer->state;
	/* The kernel holds a tainted sandbox before we hear of it, and that is not ours to undo. */
	bool unheard = state->taint_holds && state->labels == LABELS_BOTH;

	__atomic_store_n(&state->held, held || unheard, __ATOMIC_SEQ_CST);
	supervisor_hold_broker(supervisor, held || unheard);
	return supervisor_freeze(supervisor, FROZEN_FOR_ANSWER, held);
}

static void take_answer(struct supervisor *supervisor, uint64_t place, Broker__Fate fate,
                        const char *id)
{
	struct responses *responses = &supervisor->responses;
	_cleanup_message_ Corpoclaw__Detection *finding = TAKE_PTR(responses->asked[place]);
	_cleanup_free_ char *seen = message_text(finding->explanation), *story = NULL;
	Corpoclaw__Detection fatal = *finding;
	const char *failure = fate == BROKER__FATE__FATE_EXPIRED ? "expired" : "was refused";

	responses->asked_count--;
	if (fate == BROKER__FATE__FATE_APPROVED) {
		if (responses->asked_count || hold(supervisor, false) == 0)
			return;
		failure = "was approved, but the thaw failed";
	}
	fatal.explanation = message_bytes(story = xasprintf("%s; %s %s", seen, id, failure));
	kill_for(supervisor, &fatal);
}

static const char *ask(struct supervisor *supervisor, const Corpoclaw__Detection *detection)
{
	struct responses *responses = &supervisor->responses;
	struct approval_request request = { .kind = "detection", .settled = take_answer };
	_cleanup_free_ char *subject = xasprintf("go on after %s", detection->detector);
	_cleanup_buffer_ struct buffer detail = {};
	const char *id;

	if (responses->asked_count == OPEN_FREEZES_MAX)
		return NULL;
	while (responses->asked[request.cookie])
		request.cookie++;
	buffer_printf(&detail, "%s\n", detection->rule);
	buffer_append(&detail, detection->explanation.data, detection->explanation.len);
	for (size_t i = 0; i < detection->n_evidence; i++) {
		buffer_printf(&detail, "\n- ");
		text_escape(&detail, detection->evidence[i].data, detection->evidence[i].len);
	}
	request.subject = subject;
	request.detail = detail.data;
	id = approval_ask(supervisor, &request);
	if (id) {
		responses->asked[request.cookie] = message_copy(&detection->base);
		responses->asked_count++;
	}
	return id;
}

static bool is_doomed(const struct supervisor *supervisor)
{
	return (supervisor->ending && (supervisor->ending != ENDING_EXIT || supervisor->pod)) ||
	       enforcer_violation(supervisor->slot.enforcer);
}

static void tell(struct supervisor *supervisor, enum response response,
                 const Corpoclaw__Detection *detection)
{
	static const char *const consequences[] = {
		[RESPONSE_ALERT] = "alert",
		[RESPONSE_NARROW] = "egress is narrowed",
		[RESPONSE_FREEZE] = "the sandbox is frozen",
		[RESPONSE_NARROW_AND_FREEZE] = "egress is narrowed, and the sandbox is frozen",
	};
	_cleanup_buffer_ struct buffer seen = {};

	text_escape(&seen, detection->explanation.data, detection->explanation.len);
	supervisor_notice(supervisor, "%s: %s: %s", consequences[response], detection->detector,
	                  seen.data ?: "");
}

void detect_respond(struct supervisor *supervisor, enum response response,
                    Corpoclaw__Detection *detection)
{
	Corpoclaw__Event event = record_event(&supervisor->info);
	Corpoclaw__Detection logged = *detection;
	bool doomed = is_doomed(supervisor), goes_on = !doomed && response != RESPONSE_KILL;
	const char *id = NULL;

	if (goes_on && response_covers(response, RESPONSE_NARROW))
		supervisor_narrow(supervisor);
	/* Where nobody can be asked, the answer is no. */
	if (goes_on && response_covers(response, RESPONSE_FREEZE)) {
		id = hold(supervisor, true) == 0 ? ask(supervisor, detection) : NULL;
		response = id ? response : RESPONSE_KILL;
	}
	if (response == RESPONSE_KILL)
		kill_for(supervisor, detection);
	else if (!doomed)
		tell(supervisor, response, detection);
	logged.response = (char *)response_name(response);
	logged.approval_id = (char *)(id ?: "");
	event.type_case = CORPOCLAW__EVENT__TYPE_DETECTION;
	event.detection = &logged;
	supervisor_log(supervisor, &event);
}
