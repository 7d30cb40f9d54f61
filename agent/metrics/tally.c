/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/metrics/tally.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "evidence/wire.h"

enum subject {
	DNS,
	CONNECTION,
	FILE_ACCESS,
	MODULE,
	REQUEST,
	TOOL,
};

static const char *const verdicts[] = { NULL, "allow", "audit", "deny", "kill" };
static const char *const subjects[] = { "dns", "connection", "file", "module", "request", "tool" };
static const char *const responses[] = { "alert", "narrow", "freeze", "kill" };
static const char *const approval_states[] = { "pending", "approved", "refused", "expired",
	                                       "abandoned" };
/* In these two, the last word stands for all others. */
static const char *const kill_causes[] = { "operator", "time_limit", "violation" };
static const char *const loss_sources[] = { "kernel", "sensor",     "rate",
	                                    "spool",  "supervisor", "other" };
static const unsigned int latency_bounds_ms[] = { 1, 2, 5, 10, 20, 50, 100, 250, 500, 1000, 5000 };

/* Fields of event.proto. Unpacking each event would cost more than logging it does. */
enum {
	DECISION = 1,
	DECISION_VERDICT = 1,
	DECISION_REASON = 2,
	CONNECTION_STATE = 2,
	KILL_LATENCY = 6,
	LOSS_COUNT = 1,
	LOSS_SOURCE = 2,
	APPROVAL_STATE = 2,
	DETECTION_RESPONSE = 2,
};

static bool says(struct wire_field field, const char *word)
{
	return field.bytes.len && field.bytes.len == strlen(word) &&
	       !memcmp(field.bytes.data, word, field.bytes.len);
}

static size_t find_word(struct wire_field field, const char *const *words, size_t count)
{
	size_t i = 0;

	while (i < count - 1 && !says(field, words[i]))
		i++;
	return i;
}

static void count_verdict(struct tally *tally, enum subject subject, ProtobufCBinaryData body)
{
	uint64_t verdict = wire_find(wire_find(body, DECISION).bytes, DECISION_VERDICT).number;

	if (verdict < ARRAY_SIZE(verdicts))
		tally->verdicts[subject][verdict]++;
}

static void count_kill(struct tally *tally, ProtobufCBinaryData body)
{
	struct wire_field reason = wire_find(wire_find(body, DECISION).bytes, DECISION_REASON);
	uint64_t latency_ns = wire_find(body, KILL_LATENCY).number;
	size_t bucket = 0;

	tally->kills[find_word(reason, kill_causes, ARRAY_SIZE(kill_causes))]++;
	if (!latency_ns)
		return;
	while (bucket < ARRAY_SIZE(latency_bounds_ms) &&
	       latency_ns > latency_bounds_ms[bucket] * NS_PER_MS)
		bucket++;
	tally->latencies[bucket]++;
	tally->latency_sum_ns += latency_ns;
}

static void count_loss(struct tally *tally, ProtobufCBinaryData body)
{
	size_t source =
		find_word(wire_find(body, LOSS_SOURCE), loss_sources, ARRAY_SIZE(loss_sources));

	tally->losses[source] += wire_find(body, LOSS_COUNT).number;
}

void tally_event(void *context, const struct event_outline *event)
{
	struct tally *tally = context;
	ProtobufCBinaryData body;

	if (event->type == CORPOCLAW__EVENT__TYPE_EXEC)
		return;
	body = wire_find(event->packed, event->type).bytes;
	switch (event->type) {
	case CORPOCLAW__EVENT__TYPE_DNS:
		return count_verdict(tally, DNS, body);
	case CORPOCLAW__EVENT__TYPE_CONNECTION:
		if (!says(wire_find(body, CONNECTION_STATE), "closed"))
			count_verdict(tally, CONNECTION, body);
		return;
	case CORPOCLAW__EVENT__TYPE_FILE:
		return count_verdict(tally, FILE_ACCESS, body);
	case CORPOCLAW__EVENT__TYPE_MODULE:
		return count_verdict(tally, MODULE, body);
	case CORPOCLAW__EVENT__TYPE_REQUEST:
		return count_verdict(tally, REQUEST, body);
	case CORPOCLAW__EVENT__TYPE_TOOL:
		return count_verdict(tally, TOOL, body);
	case CORPOCLAW__EVENT__TYPE_APPROVAL:
		tally->approvals[find_word(wire_find(body, APPROVAL_STATE), approval_states,
		                           ARRAY_SIZE(approval_states))]++;
		return;
	case CORPOCLAW__EVENT__TYPE_DETECTION:
		tally->detections[find_word(wire_find(body, DETECTION_RESPONSE), responses,
		                            ARRAY_SIZE(responses))]++;
		return;
	case CORPOCLAW__EVENT__TYPE_KILL:
		return count_kill(tally, body);
	case CORPOCLAW__EVENT__TYPE_LOSS:
		return count_loss(tally, body);
	default:
		tally->starts += event->type == CORPOCLAW__EVENT__TYPE_START;
	}
}

void metric_declare(struct buffer *out, const char *name, const char *type, const char *help)
{
	buffer_printf(out, "# HELP corpoclaw_%s %s\n# TYPE corpoclaw_%s %s\n", name, help, name,
	              type);
}

void metric_print(struct buffer *out, const char *name, const char *label, const char *text,
                  double value)
{
	buffer_printf(out, "corpoclaw_%s", name);
	if (label)
		buffer_printf(out, "{%s=\"%s\"}", label, text);
	buffer_printf(out, " %.15g\n", value);
}

static void print_latencies(const struct tally *tally, struct buffer *out)
{
	double count = 0;

	metric_declare(out, "kill_latency_seconds", "histogram",
	               "From a violation until the sandbox's last process was gone.");
	for (size_t i = 0; i <= ARRAY_SIZE(latency_bounds_ms); i++) {
		char bound[16] = "+Inf";

		if (i < ARRAY_SIZE(latency_bounds_ms))
			snprintf(bound, sizeof(bound), "%g", latency_bounds_ms[i] / 1000.0);
		count += (double)tally->latencies[i];
		metric_print(out, "kill_latency_seconds_bucket", "le", bound, count);
	}
	metric_print(out, "kill_latency_seconds_sum", NULL, NULL,
	             (double)tally->latency_sum_ns / NS_PER_SECOND);
	metric_print(out, "kill_latency_seconds_count", NULL, NULL, count);
}

void tally_print(const struct tally *tally, struct buffer *out)
{
	metric_declare(out, "verdicts_total", "counter", "Decisions that were logged.");
	for (size_t i = 0; i < ARRAY_SIZE(subjects); i++)
		for (size_t j = 1; j < ARRAY_SIZE(verdicts); j++)
			buffer_printf(
				out,
				"corpoclaw_verdicts_total{type=\"%s\",verdict=\"%s\"} %" PRIu64
				"\n",
				subjects[i], verdicts[j], tally->verdicts[i][j]);
	metric_declare(out, "kills_total", "counter", "Sandboxes that were killed.");
	for (size_t i = 0; i < ARRAY_SIZE(kill_causes); i++)
		metric_print(out, "kills_total", "cause", kill_causes[i], (double)tally->kills[i]);
	print_latencies(tally, out);
	metric_declare(out, "approvals_total", "counter", "Questions to a person, and their ends.");
	for (size_t i = 0; i < ARRAY_SIZE(approval_states); i++)
		metric_print(out, "approvals_total", "state", approval_states[i],
		             (double)tally->approvals[i]);
	metric_declare(out, "detections_total", "counter", "Behavioural rules that fired.");
	for (size_t i = 0; i < ARRAY_SIZE(responses); i++)
		metric_print(out, "detections_total", "response", responses[i],
		             (double)tally->detections[i]);
	metric_declare(out, "events_lost_total", "counter",
	               "Events that were counted, not logged.");
	for (size_t i = 0; i < ARRAY_SIZE(loss_sources); i++)
		metric_print(out, "events_lost_total", "source", loss_sources[i],
		             (double)tally->losses[i]);
	metric_declare(out, "sandboxes_started_total", "counter", "Sandboxes that were started.");
	metric_print(out, "sandboxes_started_total", NULL, NULL, (double)tally->starts);
}
