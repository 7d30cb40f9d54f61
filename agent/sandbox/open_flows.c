/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sandbox/open_flows.h"

#include "agent/enforce/flows.h"
#include "agent/sandbox/decision.h"
#include "agent/sandbox/far_end.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "schemas/address_text.h"

#define FLOWS_SHOWN 16

struct flow_sample {
	struct flow_key key;
	uint64_t sent, received;
};

struct ranked_flow {
	struct kernel_report report;
	uint64_t sent, received; /* since the last look */
};

struct flow_survey {
	const struct flow_history *before;
	struct flow_history now;
	struct ranked_flow fastest[FLOWS_SHOWN];
	size_t fastest_count;
};

static int compare_keys(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct flow_key));
}

static void rank(struct flow_survey *survey, const struct ranked_flow *flow)
{
	struct ranked_flow *all = survey->fastest;
	size_t at = 0;

	while (at < survey->fastest_count &&
	       all[at].sent + all[at].received >= flow->sent + flow->received)
		at++;
	if (at == FLOWS_SHOWN)
		return;
	survey->fastest_count += survey->fastest_count < FLOWS_SHOWN;
	memmove(all + at + 1, all + at, (survey->fastest_count - at - 1) * sizeof(*all));
	all[at] = *flow;
}

static void add_flow(void *context, const struct kernel_report *report)
{
	struct flow_sample sample = { report->event.flow.key, report->event.flow.bytes_sent,
		                      report->event.flow.bytes_received };
	struct ranked_flow flow = { *report, sample.sent, sample.received };
	const struct flow_sample *earlier = NULL;
	struct flow_survey *survey = context;

	if (report->event.action == ACTION_DENY || report->event.action == ACTION_KILL)
		return;
	if (survey->before->count)
		earlier = bsearch(&sample, survey->before->samples, survey->before->count,
		                  sizeof(sample), compare_keys);
	/* With less than before, it is another flow between the same ports. */
	if (earlier && earlier->sent <= sample.sent && earlier->received <= sample.received) {
		flow.sent -= earlier->sent;
		flow.received -= earlier->received;
	}
	*ARRAY_PUSH(survey->now.samples, survey->now.count) = sample;
	rank(survey, &flow);
}

static uint64_t per_second(uint64_t bytes, uint64_t elapsed_ns)
{
	return (uint64_t)((double)bytes * NS_PER_SECOND / (double)elapsed_ns);
}

static Corpoclaw__OpenFlow *describe(const struct supervisor *supervisor,
                                     const struct ranked_flow *ranked, uint64_t elapsed_ns)
{
	const struct kernel_report *report = &ranked->report;
	struct address_text address = address_format(&report->event.flow.key.remote);
	Corpoclaw__Connection connection = CORPOCLAW__CONNECTION__INIT;
	Corpoclaw__OpenFlow flow = CORPOCLAW__OPEN_FLOW__INIT;
	_cleanup_buffer_ struct buffer target = {};

	connection.address = address.text;
	connection.port = report->event.flow.key.remote_port;
	connection.source_port = report->event.flow.key.local_port;
	connection.name = (char *)(report_host_name(supervisor, report) ?: "");
	connection.bytes_sent = report->event.flow.bytes_sent;
	connection.bytes_received = report->event.flow.bytes_received;
	if (report->event.flow.via)
		far_end_fill_event(supervisor, report, &connection, &target);

	flow.name = *connection.name ? connection.name : connection.address;
	flow.protocol = (char *)report_protocol(report);
	flow.port = connection.port;
	flow.source_port = connection.source_port;
	flow.inbound = connection.inbound;
	flow.bytes_sent = connection.bytes_sent;
	flow.bytes_received = connection.bytes_received;
	flow.sent_per_second = per_second(ranked->sent, elapsed_ns);
	flow.received_per_second = per_second(ranked->received, elapsed_ns);
	return redact_message(&supervisor->redactor, &flow.base) ?: message_copy(&flow.base);
}

void open_flows_list(const struct supervisor *supervisor, uint64_t elapsed_ns,
                     struct flow_history *history, Corpoclaw__Activity *activity)
{
	struct flow_survey survey = { .before = history };

	flows_survey(supervisor->slot.enforcer, add_flow, &survey);
	if (survey.now.count)
		qsort(survey.now.samples, survey.now.count, sizeof(*survey.now.samples),
		      compare_keys);
	free(history->samples);
	*history = survey.now;
	activity->open_flows = survey.now.count;
	for (size_t i = 0; i < survey.fastest_count; i++)
		*ARRAY_PUSH(activity->flows, activity->n_flows) =
			describe(supervisor, &survey.fastest[i], elapsed_ns);
}

void open_flows_free(Corpoclaw__Activity *activity)
{
	for (size_t i = 0; i < activity->n_flows; i++)
		message_free(activity->flows[i]);
	free((void *)activity->flows);
}
