/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/author/replay.h"

#include <pwd.h>

#include "agent/audit/event_line.h"
#include "agent/author/replay_event.h"
#include "base/alloc.h"
#include "base/json_text.h"
#include "base/message.h"
#include "evidence/decision.h"
#include "evidence/event_json.h"
#include "evidence/event_time.h"
#include "policy-compiler/phases.h"

struct replayed_run {
	struct replay_scene scene;
	bool phase_is_unknown;
	bool was_killed;
	json_t *first[REPLAY_CHANGES];
};

static json_t *describe(const Corpoclaw__Event *event, enum ruling was, enum ruling now,
                        const char *rule)
{
	_cleanup_buffer_ struct buffer line = {};

	event_to_line(&line, event);
	return json_pack(
		"{so so so ss ss sI ss? ss ss so}", "sandbox", json_escaped(event->sandbox), "task",
		json_escaped(event->task), "user", json_escaped(event->user), "time",
		event_time_format(event->time_ns, 9).text, "type", event_type_name(event),
		"sandbox_sequence", (json_int_t)event->sandbox_sequence, "event", line.data, "was",
		ruling_name(was), "verdict", ruling_name(now), "rule", json_escaped(rule));
}

/* Where the candidate lacks the run's phase, the rules of all its phases count. */
static void enter_phase(const struct replay *replay, struct replayed_run *run, const char *phase)
{
	const struct policy *whole = replay->candidate;
	int index = whole->phase_count ? policy_find_phase(whole, phase, NULL) : 0;

	run->phase_is_unknown = index < 0;
	run->scene.policy = index < 0 ? whole : policy_stage(whole, index);
}

static enum ruling recorded_ruling(const Corpoclaw__Event *event)
{
	switch (event_decision(event)->verdict) {
	case CORPOCLAW__VERDICT__VERDICT_KILL:
		return RULING_KILL;
	case CORPOCLAW__VERDICT__VERDICT_DENY:
		return RULING_DENY;
	case CORPOCLAW__VERDICT__VERDICT_AUDIT:
		return RULING_AUDIT;
	default:
		return RULING_ALLOW;
	}
}

static enum replay_change change_of(enum ruling was, enum ruling now)
{
	if (now == RULING_KILL)
		return REPLAY_KILLED;
	if (was == RULING_KILL)
		return REPLAY_SPARED;
	if ((was == RULING_DENY) == (now == RULING_DENY))
		return REPLAY_CHANGES;
	return now == RULING_DENY ? REPLAY_DENIED : REPLAY_ALLOWED;
}

static void see_event(void *context, void *state, const Corpoclaw__Event *event)
{
	enum ruling was = recorded_ruling(event), now = was;
	_cleanup_buffer_ struct buffer rule = {};
	struct replayed_run *run = state;
	struct replay *replay = context;
	enum replay_change change;
	enum replay_sight sight;

	if (event->type_case == CORPOCLAW__EVENT__TYPE_LOSS)
		replay->lost_events += event->loss->count;
	else if (event->type_case == CORPOCLAW__EVENT__TYPE_POLICY)
		enter_phase(replay, run, event->policy->phase);
	else if (event->type_case == CORPOCLAW__EVENT__TYPE_STOP)
		run->was_killed |= !strcmp(event->stop->reason, "violation");
	sight = replay_judge(&run->scene, event, &now, &rule);
	if (sight == SIGHT_NONE)
		return;
	replay->unjudged_events +=
		sight == SIGHT_PARTIAL ||
		(run->phase_is_unknown && event->type_case == CORPOCLAW__EVENT__TYPE_CONNECTION);
	run->was_killed |= was == RULING_KILL;
	change = change_of(was, now);
	if (change != REPLAY_CHANGES && !run->first[change])
		run->first[change] = describe(event, was, now, rule.data ?: "");
}

static void *open_run(void *context, const Corpoclaw__Event *start)
{
	struct replay *replay = context;
	const struct passwd *user;
	struct replayed_run *run;

	if (replay->policy_name && strcmp(start->start->policy_name, replay->policy_name) != 0)
		return NULL;
	replay->runs++;
	user = getpwnam(start->user);
	run = xcalloc(1, sizeof(*run));
	run->scene.home = xstrdup(user && *user->pw_dir == '/' ? user->pw_dir : "");
	run->scene.workspace = message_text(start->start->workspace);
	enter_phase(replay, run, start->start->phase);
	return run;
}

static void close_run(void *context, void *state, bool stopped)
{
	_cleanup_free_ struct replayed_run *run = state;
	enum replay_change change = REPLAY_KILLED;
	struct replay *replay = context;

	replay->unfinished_runs += !stopped;
	replay->killed_runs += run->was_killed;
	while (change < REPLAY_CHANGES && !run->first[change])
		change++;
	/* One that dies either way is no change. */
	if (change < REPLAY_CHANGES && !(change == REPLAY_KILLED && run->was_killed) &&
	    replay->changed[change]++ < REPLAY_LISTED_MAX)
		json_array_append(replay->listed[change], run->first[change]);
	for (change = 0; change < REPLAY_CHANGES; change++)
		json_decref(run->first[change]);
	trail_free(&run->scene.trail);
	free(run->scene.home);
	free(run->scene.workspace);
}

struct run_reader replay_reader(struct replay *replay)
{
	for (size_t i = 0; i < REPLAY_CHANGES; i++)
		replay->listed[i] = json_array();
	return (struct run_reader){ open_run, see_event, close_run, replay };
}

void replay_free(struct replay *replay)
{
	for (size_t i = 0; i < REPLAY_CHANGES; i++)
		json_decref(replay->listed[i]);
}
