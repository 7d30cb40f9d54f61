/* SPDX-License-Identifier: Apache-2.0 */
/* A sandbox whose policy, or a bound of it, is from the fleet's bundle and follows that. */
#include "agent/sandbox/shadow.h"
#include "agent/sandbox/supervisor.h"
#include "base/alloc.h"
#include "base/text.h"
#include "policy-compiler/change.h"

/* As `policy apply` has it by default. */
#define GRACE_MS 30000

/* Where the assignment keeps the sandbox's own policy, for 0, and each bound's; then NULL. */
static Corpoclaw__PolicyInput **term(const struct supervisor *supervisor, size_t index)
{
	Corpoclaw__Assign *assign = supervisor->assignment->assign;

	if (!index)
		return &assign->request->policy;
	return index <= assign->n_bounds ? &assign->bounds[index - 1]->policy : NULL;
}

static void replace_term(Corpoclaw__PolicyInput **place, const Corpoclaw__PolicyInput *input)
{
	message_free(*place);
	*place = message_copy(&input->base);
}

/* Puts each candidate in its policy's place, or back again. False if there is none. */
static bool exchange_candidates(struct supervisor *supervisor)
{
	bool any = false;

	for (size_t i = 0; term(supervisor, i); i++) {
		Corpoclaw__PolicyInput *input = *term(supervisor, i);
		Corpoclaw__CandidatePolicy *candidate = input->candidate, kept;

		if (!candidate)
			continue;
		kept = *candidate;
		candidate->path = input->path;
		candidate->sources = input->sources;
		candidate->n_sources = input->n_sources;
		input->path = kept.path;
		input->sources = kept.sources;
		input->n_sources = kept.n_sources;
		any = true;
	}
	return any;
}

static void note(struct supervisor *supervisor, const char *action, const char *why,
                 const char *actor)
{
	_cleanup_free_ char *detail = text_escaped(why);

	supervisor_note(supervisor, action, detail, actor);
}

void supervisor_cast_shadow(struct supervisor *supervisor)
{
	struct error err;
	int r = 0;

	policy_free(TAKE_PTR(supervisor->shadow));
	if (exchange_candidates(supervisor)) {
		r = supervisor_compile(supervisor, *term(supervisor, 0), &supervisor->shadow, &err);
		exchange_candidates(supervisor);
	}
	if (r < 0) {
		error_prepend(&err, "the candidate would refuse this sandbox");
		note(supervisor, "shadow", err.message, "");
	}
}

void supervisor_log_with_shadow(struct supervisor *supervisor, Corpoclaw__Event *event)
{
	_cleanup_(decision_free) struct decision decision = {};
	Corpoclaw__Shadow shadow = CORPOCLAW__SHADOW__INIT;
	Corpoclaw__Event copy = *event;

	if (supervisor->shadow &&
	    shadow_judge(&(struct shadow_trial){ supervisor->policy, supervisor->shadow,
	                                         &supervisor->lookups, supervisor->account->home,
	                                         supervisor->request->workspace, NULL },
	                 event, &decision)) {
		shadow.policy_digest = (char *)policy_whole(supervisor->shadow)->digest_text;
		shadow.verdict = decision.message.verdict;
		shadow.rule = decision.message.rule;
		copy.shadow = &shadow;
	}
	supervisor_log(supervisor, &copy);
}

void supervisor_keep_own_policy(struct supervisor *supervisor, const Corpoclaw__PolicyInput *input)
{
	replace_term(term(supervisor, 0), input);
	supervisor_cast_shadow(supervisor);
}

/* False if none of its policies is from the bundle. */
static bool take_terms(struct supervisor *supervisor, const Corpoclaw__BundleUpdate *update)
{
	bool any = false;

	for (size_t i = 0; term(supervisor, i); i++) {
		Corpoclaw__PolicyInput **place = term(supervisor, i);
		_cleanup_free_ char *gone = NULL;
		size_t found = 0;

		if (!*(*place)->bundled)
			continue;
		any = true;
		while (found < update->n_policies &&
		       strcmp(update->policies[found]->bundled, (*place)->bundled) != 0)
			found++;
		if (found < update->n_policies) {
			replace_term(place, update->policies[found]);
			continue;
		}
		message_free(TAKE_PTR((*place)->candidate));
		gone = xasprintf(
			"the bundle has no policy '%s' any more; the sandbox keeps its own",
			(*place)->bundled);
		note(supervisor, "outdated", gone, update->actor);
	}
	return any;
}

static int enforce(struct supervisor *supervisor, const char *actor, struct error *err)
{
	_cleanup_(policy_freep) struct policy *policy = NULL;
	int r = supervisor_compile(supervisor, *term(supervisor, 0), &policy, err);
	const char *fixed;

	if (r < 0)
		return error_wrap(err, r, "the sandbox keeps its policy");
	if (!policy_same_phases(supervisor->policy, policy))
		return error_set(err, EOPNOTSUPP,
		                 "the bundle's policy has other phases; the sandbox keeps its own");
	fixed = policy_fixed_difference(supervisor->first_policy, policy);
	if (fixed)
		policy_keep_fixed(policy, supervisor->first_policy);
	if (strcmp(policy_whole(policy)->digest_text, supervisor->info.policy_digest) != 0)
		r = supervisor_change_policy(supervisor, TAKE_PTR(policy), actor, GRACE_MS, NULL,
		                             err);
	if (!r && fixed)
		return error_set(
			err, EOPNOTSUPP,
			"the bundle's policy differs in %s; the sandbox has its egress and "
			"limits.time, and gets the rest when it is started again",
			fixed);
	return r;
}

void supervisor_follow_bundle(struct supervisor *supervisor, const Corpoclaw__BundleUpdate *update)
{
	struct error err;

	if (!take_terms(supervisor, update))
		return;
	if (enforce(supervisor, update->actor, &err) < 0)
		note(supervisor, "outdated", err.message, update->actor);
	supervisor_cast_shadow(supervisor);
}
