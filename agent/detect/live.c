/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/detect/live.h"

#include "agent/detect/engine.h"
#include "agent/enforce/flows.h"
#include "agent/pod/pod.h"
#include "agent/sandbox/decision.h"
#include "agent/sandbox/far_end.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "schemas/address_text.h"

#define SAMPLE_NS (250 * NS_PER_MS)
#define SAMPLE_STEP 4096 /* bytes; less growth is not worth an event */

static bool sees_programs(const struct supervisor *supervisor)
{
	for (size_t i = 0; i < supervisor->mechanism_count; i++)
		if (!strcmp(supervisor->mechanisms[i]->rule, "log.exec"))
			return strcmp(supervisor->mechanisms[i]->mechanism, "none") != 0;
	return false;
}

static const char *obstacle(const struct supervisor *supervisor, const struct detect_rule *rule)
{
	if (rule->response == RESPONSE_FREEZE && supervisor->pod &&
	    !supervisor->pod->record.shares_kernel)
		return "the host cannot freeze a pod of this runtime";
	if (rule->detector == DETECTOR_CREDENTIAL_SWEEP || rule->detector == DETECTOR_MASS_DELETION)
		return supervisor->pod ? "a pod's files are not watched" : NULL;
	if (rule->detector != DETECTOR_VOLUME && !sees_programs(supervisor))
		return "the programs that this sandbox runs are not seen";
	return NULL;
}

int detect_open(struct supervisor *supervisor, struct error *err)
{
	const struct policy_detect *detect = &supervisor->policy->detect;

	for (size_t i = 0; i < detect->rule_count; i++) {
		const struct detect_rule *rule = &detect->rules[i];
		const char *why = obstacle(supervisor, rule);

		if (why)
			return error_set(err, EOPNOTSUPP, "%s:%u:%u: detect.%s cannot be held: %s",
			                 rule->place.file, rule->place.line, rule->place.column,
			                 detector_name(rule->detector), why);
	}
	if (detect->rule_count) {
		supervisor->detection.engine = engine_new(detect);
		supervisor_add_mechanism(supervisor, "detect", "supervisor", NULL);
	}
	return 0;
}

static void enqueue(void *context, enum response response, Corpoclaw__Detection *detection)
{
	struct live_detection *live = context;

	*ARRAY_PUSH(live->queue, live->queued) =
		(struct queued_finding){ response, message_copy(&detection->base) };
}

void detect_see(struct supervisor *supervisor, const Corpoclaw__Event *event)
{
	if (supervisor->detection.engine)
		engine_see(supervisor->detection.engine, event, enqueue, &supervisor->detection);
}

static void respond_to_queue(struct supervisor *supervisor)
{
	struct live_detection *live = &supervisor->detection;

	/* A response may add to it. */
	for (size_t i = 0; i < live->queued; i++) {
		_cleanup_message_ Corpoclaw__Detection *detection = live->queue[i].detection;

		detect_respond(supervisor, live->queue[i].response, detection);
	}
	live->queued = 0;
	free(TAKE_PTR(live->queue));
}

struct survey {
	const struct supervisor *supervisor;
	struct totals open;
};

static void add_open_flow(void *context, const struct kernel_report *report)
{
	struct address_text address = address_format(&report->event.flow.key.remote);
	Corpoclaw__Connection connection = CORPOCLAW__CONNECTION__INIT;
	_cleanup_buffer_ struct buffer target = {};
	struct survey *survey = context;

	connection.address = address.text;
	connection.name = (char *)(report_host_name(survey->supervisor, report) ?: "");
	if (report->event.flow.via)
		far_end_fill_event(survey->supervisor, report, &connection, &target);
	totals_find(&survey->open, sign_destination(&connection).text)->bytes +=
		report->event.flow.bytes_sent;
}

/* A connection's bytes are otherwise logged only when it ends, which may be after the harm. */
static void sample(struct supervisor *supervisor)
{
	struct survey survey = { .supervisor = supervisor };

	flows_survey(supervisor->slot.enforcer, add_open_flow, &survey);
	for (size_t i = 0; i < survey.open.count; i++) {
		Corpoclaw__Event event = record_event(&supervisor->info);
		Corpoclaw__Traffic traffic = CORPOCLAW__TRAFFIC__INIT;
		const struct total *open = survey.open.all[i];
		struct total *known;

		if (open->bytes < SAMPLE_STEP)
			continue;
		known = totals_find(engine_totals(supervisor->detection.engine),
		                    open->destination.text);
		traffic.name = known->destination.text;
		traffic.bytes_sent = known->closed + open->bytes;
		event.type_case = CORPOCLAW__EVENT__TYPE_TRAFFIC;
		event.traffic = &traffic;
		if (traffic.bytes_sent >= known->bytes + SAMPLE_STEP)
			supervisor_log(supervisor, &event);
	}
	totals_free(&survey.open);
}

static bool counts_bytes(const struct supervisor *supervisor)
{
	const struct policy_detect *detect = &supervisor->policy->detect;

	return detect_wants(detect, DETECTOR_VOLUME) ||
	       detect_wants(detect, DETECTOR_ARCHIVE_UPLOAD);
}

uint64_t detect_attend(struct supervisor *supervisor)
{
	struct live_detection *live = &supervisor->detection;
	uint64_t now;

	if (!live->engine)
		return UINT64_MAX;
	now = clock_ns(CLOCK_MONOTONIC);
	if (!counts_bytes(supervisor)) {
		live->next_sample_ns = UINT64_MAX;
	} else if (now >= live->next_sample_ns) {
		supervisor_drain_ring(supervisor); /* the archiver's start comes first */
		sample(supervisor);
		live->next_sample_ns = now + SAMPLE_NS;
	}
	respond_to_queue(supervisor);
	return live->next_sample_ns - now;
}

void detect_conclude(struct supervisor *supervisor)
{
	if (supervisor->detection.engine && supervisor->started) {
		supervisor_drain_ring(supervisor);
		supervisor->detection.next_sample_ns = 0;
		detect_attend(supervisor);
	}
	supervisor_await_answers(supervisor);
}
