/* SPDX-License-Identifier: Apache-2.0 */
/* What a supervisor does with its broker's reports. */
#include "agent/api/channel.h"
#include "agent/approval/approval.h"
#include "agent/broker/broker.h"
#include "agent/broker/envelope.h"
#include "agent/broker/report_check.h"
#include "agent/enclave/link.h"
#include "agent/sandbox/supervisor.h"
#include "base/alloc.h"
#include "base/clock.h"

#define READY_PATIENCE_MS 30000

static void answer(struct supervisor *supervisor, uint64_t number, Broker__Fate fate,
                   const char *approval_id)
{
	Broker__Answer message = BROKER__ANSWER__INIT;

	message.number = number;
	message.fate = fate;
	message.approval_id = (char *)approval_id ?: "";
	supervisor_order_broker(supervisor, BROKER_ORDER(ANSWER, .answer = &message), -1);
}

/* Forgets the question, and returns its approval's id, or NULL if it was not open. */
static const char *take_question(struct broker_link *broker, uint64_t number)
{
	for (size_t i = 0; broker && i < broker->question_count; i++) {
		struct broker_question found = broker->questions[i];

		if (found.number == number) {
			broker->questions[i] = broker->questions[--broker->question_count];
			return found.approval_id;
		}
	}
	return NULL;
}

static void on_settled(struct supervisor *supervisor, uint64_t number, Broker__Fate fate,
                       const char *id)
{
	take_question(supervisor->broker, number);
	answer(supervisor, number, fate, id);
}

static void withdraw(struct supervisor *supervisor, uint64_t number)
{
	const char *id = take_question(supervisor->broker, number);

	if (id)
		approval_withdraw(supervisor, id);
}

static void ask(struct supervisor *supervisor, const Broker__Question *question)
{
	_cleanup_free_ char *subject = message_text(question->subject),
			    *detail = message_text(question->detail);
	const struct approval_request request = { .kind = question->kind,
		                                  .subject = subject,
		                                  .detail = detail,
		                                  .settled = on_settled,
		                                  .cookie = question->number };
	struct broker_link *broker = supervisor->broker;
	const char *id;

	withdraw(supervisor, question->number); /* so that no number is there twice */
	id = broker->finishing ? NULL : approval_ask(supervisor, &request);
	if (id)
		*ARRAY_PUSH(broker->questions, broker->question_count) =
			(struct broker_question){ question->number, id };
	answer(supervisor, question->number,
	       id ? BROKER__FATE__FATE_PENDING : BROKER__FATE__FATE_REFUSED, id);
}

static void take_labels(struct supervisor *supervisor, const Broker__Question *question)
{
	_cleanup_free_ char *server = message_text(question->subject),
			    *what = message_text(question->detail);

	taint_note_call(supervisor, server, what);
	answer(supervisor, question->number,
	       enforcer_violation(supervisor->slot.enforcer) ? BROKER__FATE__FATE_REFUSED
	                                                     : BROKER__FATE__FATE_APPROVED,
	       NULL);
}

static int take_ready(struct supervisor *supervisor, const Broker__Ready *ready, struct error *err)
{
	if (!supervisor->broker->plans_unanswered)
		return error_set(err, EPROTO, "the sandbox's broker has answered a plan twice");
	supervisor->broker->plans_unanswered--;
	if (*ready->failure)
		return error_set(err, EINVAL, "the broker cannot follow the policy: %.1000s",
		                 ready->failure);
	if (!supervisor->started && ready->authority.len)
		supervisor_add_authority(supervisor, message_text(ready->authority));
	return 0;
}

static void take_sighting(struct supervisor *supervisor, const Broker__Sighting *sighting)
{
	const struct policy *policy = supervisor->policy;
	const char *host = "a brokered host";

	for (size_t i = 0, route = 0; i < policy->egress_count; i++)
		if (policy->egress[i].broker && route++ == sighting->route)
			host = policy->egress[i].name;
	honeytoken_sighted(supervisor, sighting->honeytoken, host);
}

static void log_event(struct supervisor *supervisor, Corpoclaw__Event *event,
                      const Corpoclaw__Decision *decision)
{
	if (!decision || decision->verdict != CORPOCLAW__VERDICT__VERDICT_DENY ||
	    supervisor_may_log_refusal(supervisor))
		supervisor_log(supervisor, event);
}

static int take_report(struct supervisor *supervisor, const Broker__Report *report,
                       struct error *err)
{
	Corpoclaw__Event event = record_event(&supervisor->info);

	switch (report->type_case) {
	case BROKER__REPORT__TYPE_READY:
		return take_ready(supervisor, report->ready, err);
	case BROKER__REPORT__TYPE_REQUEST:
		event.type_case = CORPOCLAW__EVENT__TYPE_REQUEST;
		event.request = report->request;
		log_event(supervisor, &event, report->request->decision);
		break;
	case BROKER__REPORT__TYPE_TOOL:
		event.type_case = CORPOCLAW__EVENT__TYPE_TOOL;
		event.tool = report->tool;
		log_event(supervisor, &event, report->tool->decision);
		break;
	case BROKER__REPORT__TYPE_CREDENTIAL:
		event.type_case = CORPOCLAW__EVENT__TYPE_CREDENTIAL;
		event.credential = report->credential;
		log_event(supervisor, &event, report->credential->decision);
		break;
	case BROKER__REPORT__TYPE_QUESTION:
		(strcmp(report->question->kind, "labels") ? ask : take_labels)(supervisor,
		                                                               report->question);
		break;
	case BROKER__REPORT__TYPE_WITHDRAWN:
		withdraw(supervisor, report->withdrawn);
		break;
	case BROKER__REPORT__TYPE_STALE_SECRET:
		custody_doubt(&supervisor->broker->custody, report->stale_secret);
		break;
	case BROKER__REPORT__TYPE_SIGHTING:
		take_sighting(supervisor, report->sighting);
		break;
	case BROKER__REPORT__TYPE_REPLY:
	case BROKER__REPORT__TYPE_LOST:
	case BROKER__REPORT__TYPE_CUSTODY:
		return enclave_take_report(supervisor, report, err);
	default:
		break;
	}
	return 0;
}

static int hear_one(struct supervisor *supervisor, int timeout_ms, struct error *err)
{
	_cleanup_message_ Broker__Report *report = NULL;
	int r = channel_receive(&supervisor->broker->channel, &broker__report__descriptor,
	                        timeout_ms, (void *)&report);

	if (r == -EAGAIN)
		return r;
	if (r == -EPIPE)
		return error_set(err, r, "the sandbox's broker has died");
	if (r < 0 || !broker_report_tame(report))
		return error_set(err, EPROTO, "the sandbox's broker has sent a malformed report");
	return take_report(supervisor, report, err);
}

static int hear_batch(struct supervisor *supervisor, int timeout_ms, struct error *err)
{
	int r;

	do
		r = hear_one(supervisor, timeout_ms, err);
	while (!r && channel_has_message(&supervisor->broker->channel));
	return r;
}

int supervisor_hear_broker(struct supervisor *supervisor, uint64_t deadline_ns, struct error *err)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (now_ns >= deadline_ns)
		return -EAGAIN;
	return hear_batch(supervisor, (int)((deadline_ns - now_ns) / NS_PER_MS) + 1, err);
}

int supervisor_await_plans(struct supervisor *supervisor, struct error *err)
{
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + READY_PATIENCE_MS * NS_PER_MS;
	int r = 0;

	while (!r && supervisor->broker->plans_unanswered)
		r = supervisor_hear_broker(supervisor, deadline, err);
	if (r == -EAGAIN)
		return error_set(err, ETIMEDOUT, "the sandbox's broker was not ready in %d s",
		                 READY_PATIENCE_MS / 1000);
	return r;
}

int supervisor_broker_fd(const struct supervisor *supervisor)
{
	return supervisor->broker && !supervisor->broker->finishing ? supervisor->broker->poll_fd
	                                                            : -1;
}

int supervisor_serve_broker(struct supervisor *supervisor, struct error *err)
{
	int r = hear_batch(supervisor, 0, err);

	custody_serve(&supervisor->broker->custody);
	return r == -EAGAIN ? 0 : r;
}
