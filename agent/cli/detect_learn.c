/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cli/detect.h"
#include "agent/detect/learn.h"
#include "base/alloc.h"
#include "policy-compiler/baseline.h"

#define RUNS_FEW 5

static const char usage[] =
	"Usage: corpoclaw detect learn [OPTION]... NAME >BASELINE\n"
	"\n"
	"Prints a baseline of the runs whose profile or policy has that name: what they sent\n"
	"where, and which program started which. It leaves out runs that were killed or flagged.\n"
	"\n"
	"  --json         the baseline as JSON, which a policy can name too\n" DETECT_USAGE;

struct school {
	const char *name;
	struct learning learning;
	json_t *left_out; /* a reason to how many runs */
	bool too_big;
};

static void school_free(struct school *school)
{
	learning_free(&school->learning);
	json_decref(school->left_out);
}

static void *open_run(void *context, const Corpoclaw__Event *start)
{
	const struct school *school = context;

	if (school->too_big || strcmp(start->start->policy_name, school->name) != 0)
		return NULL;
	return xcalloc(1, sizeof(struct lesson));
}

static void see_event(_unused_ void *context, void *run, const Corpoclaw__Event *event)
{
	lesson_see(run, event);
}

static void close_run(void *context, void *run, bool stopped)
{
	_cleanup_free_ struct lesson *lesson = run;
	const char *flaw = lesson->flaw ?: (stopped ? NULL : "unfinished");
	struct school *school = context;

	if (flaw)
		json_object_set_new(
			school->left_out, flaw,
			json_integer(json_integer_value(json_object_get(school->left_out, flaw)) +
		                     1));
	else if (learning_add(&school->learning, lesson) < 0)
		school->too_big = true;
	lesson_free(lesson);
}

int command_detect_learn(int argc, char **argv)
{
	_cleanup_(school_free) struct school school = { .left_out = json_object() };
	const struct run_reader reader = { open_run, see_event, close_run, &school };
	_cleanup_buffer_ struct buffer text = {};
	struct detect_options options = {};
	const char *flaw;
	json_t *count;
	int status = detect_parse_options(usage, "the name of a profile or a policy", argc, argv,
	                                  &options);

	school.name = options.operand;
	status = status ?: detect_read_runs(&options, &reader);
	if (status)
		return status;
	json_object_foreach(school.left_out, flaw, count) {
		cli_fail(0, "runs left out, %s: %lld", flaw, json_integer_value(count));
	}
	if (school.too_big)
		return cli_fail(EXIT_CHECK_FAILED,
		                "these runs have over %d launches or destinations; pick fewer",
		                BASELINE_ENTRIES_MAX);
	if (!school.learning.runs)
		return cli_fail(
			EXIT_CHECK_FAILED,
			"no run of '%s' to learn from; `corpoclaw events --type start` shows "
			"the policies' names",
			school.name);
	if (school.learning.runs < RUNS_FEW)
		cli_fail(0, "with fewer than %d runs to learn from, expect false alarms", RUNS_FEW);
	if (options.json) {
		cli_print_json(learning_to_json(&school.learning));
	} else {
		learning_to_yaml(&school.learning, &text);
		fputs(text.data, stdout);
	}
	return EXIT_SUCCESS;
}
