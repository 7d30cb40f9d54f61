/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/audit/event_line.h"
#include "agent/cli/detect.h"
#include "agent/detect/engine.h"
#include "agent/loader/policy_files.h"
#include "base/text.h"
#include "evidence/event_json.h"
#include "evidence/event_time.h"

static const char usage[] =
	"Usage: corpoclaw detect replay [OPTION]... POLICY\n"
	"\n"
	"Shows what the policy's sequence and baseline detectors would have found in past runs.\n"
	"What other detectors found at the time is shown as recorded. Exits with 1 if there is\n"
	"any finding.\n"
	"\n"
	"  --json         one JSON object a finding\n" DETECT_USAGE;

struct replay {
	struct detect_options options;
	const struct policy *policy;
	const Corpoclaw__Event *event; /* the one at hand */
	size_t runs, findings;
};

static void show(struct replay *replay, Corpoclaw__Detection *detection, bool recorded)
{
	Corpoclaw__Event event = *replay->event;
	_cleanup_buffer_ struct buffer line = {};

	replay->findings++;
	if (replay->options.json) {
		json_t *object = json_pack("{ss ss? ss? sb}", "time",
		                           event_time_format(event.time_ns, 9).text, "sandbox",
		                           event.sandbox, "task", event.task, "recorded", recorded);

		json_object_update_new(object, message_to_json(&detection->base));
		return cli_print_json(object);
	}
	event.type_case = CORPOCLAW__EVENT__TYPE_DETECTION;
	event.detection = detection;
	event.shadow = NULL;
	event_to_line(&line, &event);
	buffer_printf(&line, "%s", recorded ? " (recorded)" : "");
	for (size_t i = 0; i < detection->n_evidence; i++) {
		buffer_printf(&line, "\n    ");
		text_escape(&line, detection->evidence[i].data, detection->evidence[i].len);
	}
	puts(line.data);
}

static void show_finding(void *context, _unused_ enum response response,
                         Corpoclaw__Detection *detection)
{
	show(context, detection, false);
}

static bool is_replayed(const char *name)
{
	for (enum detector detector = 0; detector < DETECTOR_COUNT; detector++)
		if (!strcmp(name, detector_name(detector)))
			return true;
	return false;
}

static void *open_run(void *context, _unused_ const Corpoclaw__Event *start)
{
	struct replay *replay = context;

	replay->runs++;
	return engine_new(&replay->policy->detect);
}

static void see_event(void *context, void *run, const Corpoclaw__Event *event)
{
	struct replay *replay = context;

	replay->event = event;
	if (event->type_case == CORPOCLAW__EVENT__TYPE_DETECTION &&
	    !is_replayed(event->detection->detector))
		show(replay, event->detection, true);
	engine_see(run, event, show_finding, replay);
}

static void close_run(_unused_ void *context, void *run, _unused_ bool stopped)
{
	engine_free(run);
}

int command_detect_replay(int argc, char **argv)
{
	const struct policy_loader loader = policy_files_loader();
	_cleanup_(policy_freep) struct policy *policy = NULL;
	struct replay replay = {};
	const struct run_reader reader = { open_run, see_event, close_run, &replay };
	struct error err;
	int status = detect_parse_options(usage, "a policy's file", argc, argv, &replay.options);

	if (status)
		return status;
	if (policy_compile(&loader, replay.options.operand, NULL, &policy, &err) < 0)
		return cli_fail_in_file(EXIT_BAD_INPUT, &err);
	if (!policy->detect.rule_count)
		cli_fail(0, "the policy has no rule under 'detect' that can be replayed");
	replay.policy = policy;
	status = detect_read_runs(&replay.options, &reader);
	if (status)
		return status;
	if (!replay.options.json)
		printf("runs: %zu, findings: %zu\n", replay.runs, replay.findings);
	return replay.findings ? EXIT_CHECK_FAILED : EXIT_SUCCESS;
}
