/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/report/timeline.h"

#include "agent/report/accesses.h"
#include "agent/report/topics.h"
#include "evidence/event_json.h"

static enum timeline_kind kind_of(uint64_t topics, const Corpoclaw__Event *event)
{
	if (topics & (TOPICS_DENIED | TOPIC(LET_THROUGH) | TOPIC(REFUSED_ATTESTATION)))
		return TIMELINE_VIOLATION;
	switch (event->type_case) {
	case CORPOCLAW__EVENT__TYPE_START:
	case CORPOCLAW__EVENT__TYPE_STOP:
	case CORPOCLAW__EVENT__TYPE_ATTESTATION:
	case CORPOCLAW__EVENT__TYPE_DEVICE:
		return TIMELINE_START_OR_STOP;
	case CORPOCLAW__EVENT__TYPE_KILL:
	case CORPOCLAW__EVENT__TYPE_LOSS:
	case CORPOCLAW__EVENT__TYPE_POLICY:
	case CORPOCLAW__EVENT__TYPE_AGENT:
	case CORPOCLAW__EVENT__TYPE_APPROVAL:
	case CORPOCLAW__EVENT__TYPE_DETECTION:
		return TIMELINE_TURNING_POINT;
	case CORPOCLAW__EVENT__TYPE_ADMIN:
		return topics & TOPIC(ADMIN) ? TIMELINE_TURNING_POINT : TIMELINE_ROUTINE;
	default:
		return TIMELINE_ROUTINE;
	}
}

/* `what` is in our words, and `subject` and `detail` in the record's. Takes the last two. */
static json_t *entry(const char *what, json_t *subject, json_t *detail)
{
	return json_pack("{ss so* so*}", "what", what, "subject", subject, "detail", detail);
}

static json_t *describe_connection(const Corpoclaw__Event *event)
{
	const Corpoclaw__Connection *connection = event->connection;
	const char *protocol = connection->protocol;
	_cleanup_buffer_ struct buffer detail = {};
	const char *what = connection->inbound ? "Connection from" : "Connection to";

	buffer_printf(&detail, "%s%sport %u", protocol, *protocol ? " " : "", connection->port);
	if (connection_is_attempt(event)) {
		what = "Call to connect to";
	} else if (!strcmp(connection->state, "closed")) {
		what = connection->inbound ? "End of connection from" : "End of connection to";
		buffer_printf(&detail, ", %s sent, %s received",
		              number_as_size(connection->bytes_sent).text,
		              number_as_size(connection->bytes_received).text);
	}
	if (*connection->peer_sandbox)
		buffer_printf(&detail, ", with the sandbox %s of the tenant %s",
		              connection->peer_sandbox, connection->peer_tenant);
	return entry(what, connection_host(connection), fact_text(detail.data));
}

static json_t *describe_access(const char *what, ProtobufCBinaryData object, const char *operation,
                               const Corpoclaw__Process *process)
{
	json_auto_t *name = process ? fact_bytes(process->name) : json_string("?");
	json_auto_t *verb = fact_text(operation);

	return entry(what, fact_bytes(object),
	             json_sprintf("%s, by %s, pid %u", json_string_value(verb),
	                          json_string_value(name), process ? process->pid : 0));
}

static json_t *by(const char *actor)
{
	json_auto_t *name = fact_text(actor);

	return *actor ? json_sprintf("by %s", json_string_value(name)) : NULL;
}

static json_t *describe_action(const Corpoclaw__AdminAction *action)
{
	_cleanup_buffer_ struct buffer words = {};

	buffer_printf(&words, "%s %s%s%s", action->action, action->subject,
	              *action->detail ? ": " : "", action->detail);
	return entry(action->refused ? "Refused to an operator:" : "Operator:",
	             fact_text(words.data), by(action->actor));
}

/* Takes both. */
static json_t *joined(json_t *first, json_t *second)
{
	json_t *both = json_sprintf("%s %s", json_string_value(first), json_string_value(second));

	json_decref(first);
	json_decref(second);
	return both;
}

static json_t *describe_request(const Corpoclaw__BrokeredRequest *request)
{
	return entry("Request",
	             joined(joined(fact_bytes(request->method), fact_text(request->name)),
	                    fact_bytes(request->path)),
	             json_sprintf("status %u, %s sent, %s received", request->status,
	                          number_as_size(request->bytes_sent).text,
	                          number_as_size(request->bytes_received).text));
}

static json_t *describe(const Corpoclaw__Event *event)
{
	switch (event->type_case) {
	case CORPOCLAW__EVENT__TYPE_START:
		return entry("Started", fact_command(event->start->argv, event->start->n_argv),
		             by(event->start->actor));
	case CORPOCLAW__EVENT__TYPE_STOP:
		return entry("Stopped:", fact_text(event->stop->reason),
		             json_sprintf("status %d", event->stop->exit_status));
	case CORPOCLAW__EVENT__TYPE_EXEC:
		return entry("Ran", fact_command(event->exec->argv, event->exec->n_argv),
		             json_sprintf("pid %u",
		                          event->exec->process ? event->exec->process->pid : 0));
	case CORPOCLAW__EVENT__TYPE_DNS:
		return entry("Lookup of", fact_text(event->dns->name),
		             fact_text(event->dns->query_type));
	case CORPOCLAW__EVENT__TYPE_CONNECTION:
		return describe_connection(event);
	case CORPOCLAW__EVENT__TYPE_FILE:
		return describe_access("Access to", event->file->path, event->file->operation,
		                       event->file->process);
	case CORPOCLAW__EVENT__TYPE_MODULE:
		return describe_access("Kernel module call", event->module->subject,
		                       event->module->operation, event->module->process);
	case CORPOCLAW__EVENT__TYPE_KILL:
		return entry(*event->kill->attempt ? "Killed for trying to" : "Killed",
		             fact_text(event->kill->attempt), by(event->kill->actor));
	case CORPOCLAW__EVENT__TYPE_POLICY:
		if (*event->policy->previous_phase)
			return entry("Moved on to the phase", fact_text(event->policy->phase),
			             by(event->policy->actor));
		return entry("Policy changed to", fact_text(event->policy->policy_name),
		             by(event->policy->actor));
	case CORPOCLAW__EVENT__TYPE_LOSS:
		return entry("Events lost:", json_string(number_grouped(event->loss->count).text),
		             fact_text(event->loss->source));
	case CORPOCLAW__EVENT__TYPE_AGENT:
		return entry("Agent:", fact_text(event->agent->action),
		             fact_text(event->agent->detail));
	case CORPOCLAW__EVENT__TYPE_ADMIN:
		return describe_action(event->admin);
	case CORPOCLAW__EVENT__TYPE_REQUEST:
		return describe_request(event->request);
	case CORPOCLAW__EVENT__TYPE_TOOL:
		return entry("Tool call",
		             joined(fact_text(event->tool->server), fact_bytes(event->tool->tool)),
		             fact_text(*event->tool->outcome ? event->tool->outcome
		                                             : event->tool->state));
	case CORPOCLAW__EVENT__TYPE_APPROVAL:
		return entry("Approval:",
		             joined(fact_text(event->approval->state),
		                    fact_bytes(event->approval->subject)),
		             by(event->approval->actor));
	case CORPOCLAW__EVENT__TYPE_CREDENTIAL:
		return entry("Credential:",
		             joined(fact_text(event->credential->action),
		                    fact_text(event->credential->kind)),
		             fact_text(event->credential->subject));
	case CORPOCLAW__EVENT__TYPE_DETECTION:
		return entry("Detected:", fact_bytes(event->detection->explanation),
		             joined(fact_text(event->detection->detector),
		                    fact_text(event->detection->response)));
	case CORPOCLAW__EVENT__TYPE_ATTESTATION:
		return entry("Evidence for", fact_text(event->attestation->purpose),
		             fact_text(event->attestation->resource));
	case CORPOCLAW__EVENT__TYPE_DEVICE:
		return entry(
			"GPU:",
			joined(fact_text(event->device->action), fact_text(event->device->address)),
			fact_text(event->device->detail));
	default:
		return entry("A record that a report does not describe", NULL, NULL);
	}
}

void timeline_add(struct timeline *timeline, uint64_t topics, const struct log_record *record,
                  const Corpoclaw__Event *event)
{
	const Corpoclaw__Decision *decision = event_decision(event);
	enum timeline_kind kind = kind_of(topics, event);
	json_t *facts;

	if (timeline->counts[kind]++ >= TIMELINE_KIND_MAX)
		return;
	facts = fact_stamp(describe(event), record, event);
	fact_set(facts, "type", json_string(event_type_name(event)));
	fact_set(facts, "routine", json_boolean(kind == TIMELINE_ROUTINE));
	fact_set(facts, "verdict", fact_verdict(decision));
	if (decision->verdict != CORPOCLAW__VERDICT__VERDICT_ALLOW)
		fact_set(facts, "reason", fact_text(decision->reason));
	timeline->entries = timeline->entries ?: json_array();
	json_array_append_new(timeline->entries, facts);
}

json_t *timeline_to_json(const struct timeline *timeline)
{
	static const char *const names[TIMELINE_KINDS] = { "turning_points", "violations",
		                                           "starts_and_stops", "routine" };
	json_t *kinds = json_object(), *list;
	uint64_t total = 0;

	for (enum timeline_kind kind = 0; kind < TIMELINE_KINDS; kind++) {
		total += timeline->counts[kind];
		fact_add(kinds, names[kind],
		         MAX(timeline->counts[kind], TIMELINE_KIND_MAX) - TIMELINE_KIND_MAX);
	}
	list = fact_list(json_incref(timeline->entries) ?: json_array(), total, TIMELINE_KIND_MAX);
	fact_set(list, "left_out_by_kind", kinds);
	return list;
}

void timeline_free(struct timeline *timeline)
{
	json_decref(timeline->entries);
}
