/* SPDX-License-Identifier: Apache-2.0 */
/* Putting a sandbox under its policy, and under the next one. */
#include <string.h>

#include "agent/enforce/enforcer.h"
#include "agent/enforce/grants.h"
#include "agent/enforce/pins.h"
#include "agent/enforce/policy_maps.h"
#include "base/cleanup.h"
#include "base/clock.h"

static int install_policy(struct enforcer *enforcer, const struct policy *policy)
{
	/* First, so that the maps count as in use from the moment they are found. */
	memcpy(enforcer->state->next_policy, policy->digest, sizeof(policy->digest));
	return policy_maps_install(enforcer->pins, policy);
}

int enforcer_stage(struct enforcer *enforcer, const struct policy *policy)
{
	/* Each change leaves a policy behind, and no sandbox need end in between. */
	policy_maps_evict(enforcer->pins);
	return install_policy(enforcer, policy);
}

static void take_policy(struct enforcer *enforcer, const struct policy *policy)
{
	struct sandbox *state = enforcer->state;

	meters_set(&enforcer->meters, state, policy);
	memcpy(state->policy, policy->digest, sizeof(state->policy));
	state->settings = policy->settings;
	state->module_action = policy->modules_action;
}

int enforcer_arm(struct enforcer *enforcer, const struct policy *policy, struct error *err)
{
	int r = install_policy(enforcer, policy);

	if (r < 0)
		return error_errno(err, r, "cannot load the policy into the kernel");
	take_policy(enforcer, policy);
	enforcer->state->epoch += policy->budget_count > 0;
	__atomic_store_n(&enforcer->state->state, SANDBOX_RUNNING, __ATOMIC_RELEASE);
	return 0;
}

static int install_grants(const struct enforcer *enforcer)
{
	return pinned_map_set(enforcer->pins, "grants", &enforcer->state->slot,
	                      &enforcer->own[OWN_GRANTS]);
}

int enforcer_hold(struct enforcer *enforcer)
{
	__atomic_store_n(&enforcer->state->changing, 1, __ATOMIC_SEQ_CST);
	/* Changes nothing, but returns only when the programs that were running have finished. */
	return install_grants(enforcer);
}

int enforcer_swap(struct enforcer *enforcer, const struct policy *policy, int grants,
                  uint64_t grace_ns)
{
	struct sandbox *state = enforcer->state;
	int r;

	closep(&enforcer->own[OWN_GRANTS]);
	enforcer->own[OWN_GRANTS] = grants;
	r = install_grants(enforcer);
	if (r < 0)
		return r;
	take_policy(enforcer, policy);
	state->epoch++;
	/* The last tag would make NO_RULE of a rule. */
	state->policy_tag = ((state->policy_tag >> RULE_POLICY_SHIFT) + 1) % UINT8_MAX
	                    << RULE_POLICY_SHIFT;
	state->grace_ends_ns = clock_ns(CLOCK_MONOTONIC) + grace_ns;
	__atomic_store_n(&state->changing, 0, __ATOMIC_RELEASE);
	return 0;
}

int enforcer_grant(struct enforcer *enforcer, const struct policy *policy, const char *name,
                   const struct address *address)
{
	return grants_add(enforcer->own[OWN_GRANTS], policy, name, address);
}
