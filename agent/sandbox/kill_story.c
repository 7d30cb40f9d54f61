/* SPDX-License-Identifier: Apache-2.0 */
/* Why a sandbox was killed, for the log and for its user. */
#include "agent/sandbox/decision.h"
#include "policy-compiler/intersect.h"

struct kill_story {
	struct decision decision;
	struct buffer attempt;
	struct buffer suggestion;
	const char *why;
};

static void kill_story_free(struct kill_story *story)
{
	decision_free(&story->decision);
	buffer_free(&story->attempt);
	buffer_free(&story->suggestion);
}

static void tell_phase_limit(const struct policy_phase *phase, struct kill_story *story)
{
	buffer_printf(&story->decision.rule, "the time of the phase '%s' (%s:%u)", phase->name,
	              phase->place.file, phase->place.line);
	decision_set(&story->decision, ACTION_KILL, "time_limit");
	buffer_printf(&story->attempt, "stay in the phase '%s' for longer than %.15g s",
	              phase->name, (double)phase->time_ms / 1000);
	buffer_printf(&story->suggestion, "raise that phase's time");
	story->why = "its phase's time is up";
}

static void tell_time_limit(const struct policy *policy, struct kill_story *story)
{
	const struct policy_limits *limits = &policy->limits;
	const struct bounding *against = policy_bound_at(policy, &limits->time_place);

	buffer_printf(&story->decision.rule, "limits.time (%s:%u)", limits->time_place.file,
	              limits->time_place.line);
	decision_set(&story->decision, ACTION_KILL, "time_limit");
	buffer_printf(&story->attempt, "run for longer than %.15g s",
	              (double)limits->time_ms / 1000);
	if (against)
		policy_advise_asking(against, &story->suggestion);
	else
		buffer_printf(&story->suggestion, "raise limits.time");
	story->why = "its time is up";
}

/* Returns who did it, if the kernel or a sensor says so. */
static const struct process_info *tell_violation(struct supervisor *supervisor,
                                                 const struct kernel_report *cause,
                                                 struct kill_story *story)
{
	bool was_attempt =
		cause->event.type != EVENT_SILENCE && cause->event.type != EVENT_DETECTION;

	if (was_attempt)
		supervisor_record(supervisor, cause);
	decision_of_report(supervisor, cause, &story->decision);
	report_describe_attempt(supervisor, cause, &story->attempt);
	report_suggest_change(supervisor, cause, &story->suggestion);
	story->why = report_reason_words(cause);
	if (report_is_flow(cause))
		return attempts_blame(&supervisor->attempts, &cause->event.flow.key);
	return was_attempt ? &cause->event.process : NULL;
}

static void print_story(const struct supervisor *supervisor, const struct kill_story *story,
                        struct buffer *out)
{
	buffer_printf(out, "sandbox %s was killed", supervisor->info.sandbox);
	if (!story->why)
		return buffer_printf(out, " by %s\n", supervisor->killed_by);
	buffer_printf(out, ": %s\n  attempt:   %s\n  rule:      %s\n  to allow:  %s\n", story->why,
	              story->attempt.data, story->decision.rule.data,
	              story->suggestion.size ? story->suggestion.data : "no policy can allow this");
}

void supervisor_log_kill(struct supervisor *supervisor, struct buffer *report)
{
	const struct kernel_report *cause = enforcer_violation(supervisor->slot.enforcer);
	_cleanup_(kill_story_free) struct kill_story story = {};
	Corpoclaw__Kill kill = CORPOCLAW__KILL__INIT;
	Corpoclaw__Process process;
	Corpoclaw__Event event;

	if (cause) {
		const struct process_info *offender = tell_violation(supervisor, cause, &story);

		if (supervisor->emptied_ns > cause->event.time_ns)
			kill.latency_ns = supervisor->emptied_ns - cause->event.time_ns;
		if (offender) {
			process = process_message(offender);
			kill.process = &process;
		} else if (cause->event.type == EVENT_DETECTION) {
			kill.process = supervisor->responses.fatal->process;
		}
	} else if (supervisor->phases.out_of_time) {
		tell_phase_limit(policy_own_phase(supervisor->policy), &story);
	} else if (supervisor->ending == ENDING_TIME) {
		tell_time_limit(supervisor->policy, &story);
	} else {
		decision_set(&story.decision, ACTION_KILL, "operator");
		kill.actor = supervisor->killed_by;
	}
	print_story(supervisor, &story, report);
	if (cause)
		report_suggest_option(supervisor, cause, report);

	kill.decision = &story.decision.message;
	kill.attempt = story.attempt.data ?: "";
	kill.suggestion = story.suggestion.data ?: "";
	event = record_event(&supervisor->info);
	event.type_case = CORPOCLAW__EVENT__TYPE_KILL;
	event.kill = &kill;
	supervisor_log(supervisor, &event);
}
