/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/report/topics.h"

static bool is(const char *word, const char *other)
{
	return !strcmp(word, other);
}

static uint64_t when(bool condition, uint64_t topics)
{
	return condition ? topics : 0;
}

bool connection_is_attempt(const Corpoclaw__Event *event)
{
	return event->observer != CORPOCLAW__OBSERVER__OBSERVER_HOST ||
	       is(event->connection->state, "attempt");
}

/* Honest programs try these all the time and carry on without them. */
static bool is_routine(const char *reason)
{
	return is(reason, "ignored") || is(reason, "quic") || is(reason, "multicast") ||
	       is(reason, "autoload");
}

static uint64_t of_decision(const Corpoclaw__Event *event, uint64_t if_denied)
{
	const Corpoclaw__Decision *decision = event_decision(event);

	if (decision->verdict == CORPOCLAW__VERDICT__VERDICT_AUDIT)
		return TOPIC(LET_THROUGH);
	if (decision->verdict == CORPOCLAW__VERDICT__VERDICT_DENY && is_routine(decision->reason))
		return TOPIC(ROUTINE_DENIAL);
	return when(decision->verdict >= CORPOCLAW__VERDICT__VERDICT_DENY, if_denied);
}

static uint64_t of_connection(const Corpoclaw__Event *event)
{
	const Corpoclaw__Connection *connection = event->connection;
	bool allowed = event_decision(event)->verdict == CORPOCLAW__VERDICT__VERDICT_ALLOW;

	if (connection_is_attempt(event) || is(connection->state, "closed"))
		return 0;
	return of_decision(event, TOPIC(DENIED_CONNECTION)) |
	       when(connection->inbound, TOPIC(INBOUND_CONNECTION)) |
	       when(allowed && !connection->inbound, TOPIC(ALLOWED_CONNECTION));
}

static uint64_t of_start(const Corpoclaw__SandboxStart *start)
{
	uint64_t topics = TOPIC(START) | when(is(start->workspace_mode, "live"), TOPIC(LIVE_START));

	for (size_t i = 0; i < start->n_mechanisms; i++) {
		const char *limitation = start->mechanisms[i]->limitation;

		topics |= when(*limitation, TOPIC(WEAKER_START)) |
		          when(strstr(limitation, "audit mode"), TOPIC(AUDIT_START));
	}
	return topics;
}

static uint64_t of_stop(const Corpoclaw__SandboxStop *stop)
{
	const Corpoclaw__WorkspaceOutcome *workspace = stop->workspace;

	return when(is(stop->reason, "time") || is(stop->reason, "memory"), TOPIC(LIMIT_STOP)) |
	       when(is(stop->reason, "error") || is(stop->reason, "orphaned"), TOPIC(FAILED_STOP)) |
	       when(workspace && workspace->written, TOPIC(WRITE_BACK)) |
	       when(workspace && workspace->held, TOPIC(HOLD)) |
	       when(workspace && is(workspace->result, "quarantined"), TOPIC(QUARANTINE));
}

static uint64_t of_attestation(const Corpoclaw__Event *event)
{
	if (event_decision(event)->verdict != CORPOCLAW__VERDICT__VERDICT_ALLOW)
		return TOPIC(REFUSED_ATTESTATION);
	return event->attestation->test_root || event->attestation->debug ? TOPIC(WEAK_ATTESTATION)
	                                                                  : TOPIC(ATTESTATION);
}

static uint64_t of_type(const Corpoclaw__Event *event)
{
	const char *reason = event_decision(event)->reason;

	switch (event->type_case) {
	case CORPOCLAW__EVENT__TYPE_START:
		return of_start(event->start);
	case CORPOCLAW__EVENT__TYPE_STOP:
		return of_stop(event->stop);
	case CORPOCLAW__EVENT__TYPE_EXEC:
		return TOPIC(PROGRAM);
	case CORPOCLAW__EVENT__TYPE_DNS:
		return of_decision(event, TOPIC(DENIED_LOOKUP));
	case CORPOCLAW__EVENT__TYPE_CONNECTION:
		return of_connection(event);
	case CORPOCLAW__EVENT__TYPE_FILE:
		if (is(event->file->operation, "exec") || is(event->file->operation, "load"))
			return of_decision(event, TOPIC(DENIED_PROGRAM));
		return of_decision(event, TOPIC(DENIED_FILE));
	case CORPOCLAW__EVENT__TYPE_MODULE:
		return of_decision(event, TOPIC(DENIED_PROGRAM));
	case CORPOCLAW__EVENT__TYPE_REQUEST:
		return of_decision(event, TOPIC(DENIED_REQUEST)) ?: TOPIC(BROKERED_REQUEST);
	case CORPOCLAW__EVENT__TYPE_TOOL:
		return of_decision(event, TOPIC(DENIED_REQUEST)) |
		       when(is(event->tool->state, "allow"), TOPIC(TOOL_CALL));
	case CORPOCLAW__EVENT__TYPE_CREDENTIAL:
		return of_decision(event, TOPIC(DENIED_REQUEST)) ?: TOPIC(CREDENTIAL);
	case CORPOCLAW__EVENT__TYPE_APPROVAL:
		return when(is(event->approval->state, "approved") ||
		                    is(event->approval->state, "refused"),
		            TOPIC(APPROVAL)) |
		       when(event->approval->dead_letter, TOPIC(DEAD_LETTER));
	case CORPOCLAW__EVENT__TYPE_DETECTION:
		return TOPIC(DETECTION);
	case CORPOCLAW__EVENT__TYPE_ATTESTATION:
		return of_attestation(event);
	case CORPOCLAW__EVENT__TYPE_DEVICE:
		return TOPIC(DEVICE);
	case CORPOCLAW__EVENT__TYPE_KILL:
		if (is(reason, "operator"))
			return TOPIC(OPERATOR_KILL);
		return when(!is(reason, "time_limit"), TOPIC(VIOLATION_KILL));
	case CORPOCLAW__EVENT__TYPE_POLICY:
		return TOPIC(POLICY_CHANGE);
	case CORPOCLAW__EVENT__TYPE_LOSS:
		return TOPIC(LOSS);
	case CORPOCLAW__EVENT__TYPE_AGENT:
		return when(is(event->agent->action, "refuse"), TOPIC(REFUSED_START));
	case CORPOCLAW__EVENT__TYPE_ADMIN:
		return when(!is(event->admin->action, "bundle_report"), TOPIC(ADMIN));
	case CORPOCLAW__EVENT__TYPE_TRAFFIC:
	case CORPOCLAW__EVENT__TYPE_CHECKPOINT:
		return 0;
	default:
		return TOPIC(UNKNOWN);
	}
}

uint64_t topics_of(const struct log_record *record, const Corpoclaw__Event *event)
{
	return TOPIC(RECORD) | of_type(event) |
	       when(event->observer != CORPOCLAW__OBSERVER__OBSERVER_HOST, TOPIC(GUEST)) |
	       when(log_record_lacks_personal(record), TOPIC(ERASED));
}

void topics_count(struct topic_counts *counts, uint64_t topics, uint64_t sequence)
{
	for (; topics; topics &= topics - 1) {
		int topic = __builtin_ctzll(topics);

		if (counts->counts[topic] < TOPIC_EXAMPLES_MAX)
			counts->examples[topic][counts->counts[topic]] = sequence;
		counts->counts[topic]++;
	}
}

json_t *topics_to_json(const struct topic_counts *counts)
{
	static const char *const words[] = {
#define X(constant, word) word,
		TOPICS(X)
#undef X
	};
	json_t *all = json_object();

	for (enum topic topic = 0; topic < TOPIC_COUNT; topic++) {
		json_t *examples = json_array();

		for (size_t i = 0; i < MIN(counts->counts[topic], TOPIC_EXAMPLES_MAX); i++)
			json_array_append_new(examples, fact_number(counts->examples[topic][i]));
		fact_set(all, words[topic],
		         json_pack("{so so}", "count", fact_number(counts->counts[topic]),
		                   "first_records", examples));
	}
	return all;
}
