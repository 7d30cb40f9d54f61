/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/detect/engine.h"

#include "agent/detect/gauge.h"
#include "base/alloc.h"
#include "base/message.h"
#include "base/text.h"

struct engine {
	char *workspace;
	uint64_t time_ns;
	bool killed;
	struct totals totals;
	size_t gauge_count;
	struct gauge gauges[];
};

struct engine *engine_new(const struct policy_detect *detect)
{
	struct engine *engine =
		xcalloc(1, sizeof(*engine) + detect->rule_count * sizeof(struct gauge));

	engine->gauge_count = detect->rule_count;
	for (size_t i = 0; i < detect->rule_count; i++) {
		engine->gauges[i].rule = &detect->rules[i];
		engine->gauges[i].number = i;
		engine->gauges[i].limit = detect->rules[i].threshold;
	}
	return engine;
}

static Corpoclaw__Process *process_of(const Corpoclaw__Event *event)
{
	if (event->type_case == CORPOCLAW__EVENT__TYPE_EXEC)
		return event->exec->process;
	return event->type_case == CORPOCLAW__EVENT__TYPE_FILE ? event->file->process : NULL;
}

static void report(const struct gauge *gauge, const Corpoclaw__Event *event, const char *why,
                   finding_fn *found, void *context)
{
	Corpoclaw__Detection detection = CORPOCLAW__DETECTION__INIT;
	uint64_t count = MIN(gauge->evidence_count, (uint64_t)GAUGE_EVIDENCE);
	ProtobufCBinaryData evidence[GAUGE_EVIDENCE];
	_cleanup_buffer_ struct buffer rule = {};
	_cleanup_free_ char *rule_text = NULL;

	for (uint64_t i = gauge->evidence_count - count; i < gauge->evidence_count; i++)
		evidence[detection.n_evidence++] =
			message_bytes(gauge->evidence[i % GAUGE_EVIDENCE].text);
	detect_rule_describe(gauge->rule, &rule);
	detection.detector = (char *)detector_name(gauge->rule->detector);
	detection.response = (char *)response_name(gauge->rule->response);
	detection.rule = rule_text = text_escaped(rule.data);
	detection.explanation = message_bytes(why);
	detection.evidence = evidence;
	detection.process = process_of(event);
	found(context, gauge->rule->response, &detection);
}

void engine_see(struct engine *engine, const Corpoclaw__Event *event, finding_fn *found,
                void *context)
{
	struct sighting sighting = { .event = event };

	if (event->type_case == CORPOCLAW__EVENT__TYPE_START && !engine->workspace)
		engine->workspace = message_text(event->start->workspace);
	/* The kernel's and a sensor's events come a little out of order, and clocks get set back.
	 */
	sighting.time_ns = engine->time_ns = MAX(engine->time_ns, event->time_ns);
	sighting.workspace = engine->workspace ?: "";
	sighting.total = totals_see(&engine->totals, event, &sighting.growth);
	for (size_t i = 0; i < engine->gauge_count && !engine->killed; i++) {
		_cleanup_buffer_ struct buffer why = {};
		struct gauge *gauge = &engine->gauges[i];

		if (!detector_see(gauge, &sighting, &why))
			continue;
		engine->killed = gauge->rule->response == RESPONSE_KILL;
		report(gauge, event, why.data, found, context);
	}
}

struct totals *engine_totals(struct engine *engine)
{
	return &engine->totals;
}

void engine_free(struct engine *engine)
{
	if (!engine)
		return;
	for (size_t i = 0; i < engine->gauge_count; i++)
		json_decref(engine->gauges[i].distinct);
	totals_free(&engine->totals);
	free(engine->workspace);
	free(engine);
}
