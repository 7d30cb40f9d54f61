/* SPDX-License-Identifier: Apache-2.0 */
/* Judging a sandbox's events again, by a policy that is not enforced. */
#pragma once

#include "agent/sandbox/decision.h"

struct shadow_trial {
	const struct policy *enforced, *candidate;
	const struct lookups *lookups;
	const char *home, *workspace; /* in the sandbox; a pod has neither */
	const char *const *names;     /* in place of `lookups`: what gave this event's address */
};

/* These two leave the trial's own policies aside. ACTION_ALLOW for an event that is not judged. */
enum action shadow_verdict(const struct shadow_trial *trial, const struct policy *policy,
                           const Corpoclaw__Event *event, struct buffer *rule);
enum action shadow_verdict_on_open(const struct shadow_trial *trial, const struct policy *policy,
                                   const char *given, struct buffer *rule);
/* Whether the filter looked for a hello with a name, and found something else. */
bool shadow_flow_is_not_tls(const Corpoclaw__Connection *flow);

/*
 * True, with the candidate's decision, if the two differ on the event. Both go through
 * the same evaluator, so what only the kernel can know makes no difference between them.
 */
bool shadow_judge(const struct shadow_trial *trial, const Corpoclaw__Event *event,
                  struct decision *out);
