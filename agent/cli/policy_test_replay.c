/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw policy test --replay`. */
#include <inttypes.h>

#include "agent/author/replay.h"
#include "agent/cli/policy_test.h"
#include "base/json.h"
#include "policy-compiler/intersect.h"

#define RUNS_SHOWN 20

static const struct {
	const char *key, *deed;
} changes[] = {
	[REPLAY_KILLED] = { "killed", "killed" },
	[REPLAY_SPARED] = { "spared", "spared from their kill" },
	[REPLAY_DENIED] = { "denied", "denied something new to" },
	[REPLAY_ALLOWED] = { "allowed", "allowed something that was denied to" },
};

static void print_change(const struct replay *replay, enum replay_change change)
{
	uint64_t count = replay->changed[change];

	if (!count && change != REPLAY_KILLED)
		return;
	printf("%s would have %s %" PRIu64 " of %" PRIu64 " run%s%s\n",
	       change == REPLAY_KILLED ? "This policy" : "\nIt", changes[change].deed, count,
	       replay->runs, replay->runs == 1 ? "" : "s", count ? ":" : ".");
	for (size_t i = 0; i < MIN(count, RUNS_SHOWN); i++) {
		const json_t *run = json_array_get(replay->listed[change], i);

		printf("  %s%s%s\n    %s\n    now: %s, by %s\n", json_member_text(run, "sandbox"),
		       *json_member_text(run, "task") ? ", task " : "",
		       json_member_text(run, "task"), json_member_text(run, "event"),
		       json_member_text(run, "verdict"), json_member_text(run, "rule"));
	}
	if (count > RUNS_SHOWN)
		printf("  and %" PRIu64 " more; see --json\n", count - RUNS_SHOWN);
}

static void print_unknown(uint64_t count, const char *what)
{
	if (count)
		printf("  %s: %" PRIu64 "\n", what, count);
}

static void print_text(const struct replay *replay)
{
	for (enum replay_change change = 0; change < REPLAY_CHANGES; change++)
		print_change(replay, change);
	printf("\nWhat a replay cannot know:\n"
	       "  files that were opened or written without a refusal are not in the log\n"
	       "  limits, budgets, rates, published ports and detectors are not judged\n");
	print_unknown(replay->killed_runs, "runs that were killed, and might have done more");
	print_unknown(replay->unfinished_runs, "runs that had not ended");
	print_unknown(replay->lost_events, "events that the log lost");
	print_unknown(replay->unjudged_events, "events that say too little for a sure verdict");
}

static void print_json(const struct replay *replay)
{
	json_t *answer = json_pack("{ss sI s{sI sI sI sI}}", "digest",
	                           replay->candidate->digest_text, "runs", (json_int_t)replay->runs,
	                           "unknown", "killed_runs", (json_int_t)replay->killed_runs,
	                           "unfinished_runs", (json_int_t)replay->unfinished_runs,
	                           "lost_events", (json_int_t)replay->lost_events,
	                           "unjudged_events", (json_int_t)replay->unjudged_events);

	for (enum replay_change change = 0; change < REPLAY_CHANGES; change++)
		json_object_set_new(answer, changes[change].key,
		                    json_pack("{sI sO}", "count",
		                              (json_int_t)replay->changed[change], "runs",
		                              replay->listed[change]));
	cli_print_json(answer);
}

int policy_test_replay(const struct policy *policy, const struct test_options *options)
{
	_cleanup_(replay_free) struct replay replay = { .candidate = policy,
		                                        .policy_name = options->policy_name };
	const struct run_reader reader = replay_reader(&replay);
	const char *own_name = policy_asked(policy)->name;

	if (!options->policy_name && !options->any_policy && *own_name)
		replay.policy_name = own_name;
	/* A damaged log is no verdict on the policy, and neither is an empty one. */
	if (detect_read_runs(&options->source, &reader))
		return EXIT_BAD_INPUT;
	if (!replay.runs && replay.policy_name)
		return cli_fail(EXIT_BAD_INPUT,
		                "no run of a policy named '%s' matches; see --policy-name and "
		                "--any-policy",
		                replay.policy_name);
	if (!replay.runs)
		return cli_fail(EXIT_BAD_INPUT, "no run matches, so there is nothing to replay");
	(options->json ? print_json : print_text)(&replay);
	return replay.changed[REPLAY_KILLED] || replay.changed[REPLAY_DENIED] ? EXIT_CHECK_FAILED
	                                                                      : EXIT_SUCCESS;
}
