/* SPDX-License-Identifier: Apache-2.0 */
/* Which rules lead to which door. */
#include "policy-compiler/evaluate.h"

/* A name's brokered rules sort before its others. */
const struct egress_rule *policy_name_brokered(const struct policy *policy, const char *name)
{
	const struct egress_rule *first = policy_name_rules(policy, name).rules;

	return first && policy_rule_is_brokered(first) ? first : NULL;
}

bool policy_name_goes_direct(const struct policy *policy, const char *name)
{
	struct egress_rules named = policy_name_rules(policy, name);

	return named.rules && !policy_rule_is_brokered(&named.rules[named.count - 1]);
}

bool policy_rule_uses_door(const struct egress_rule *rule, enum door_kind kind)
{
	if (kind == DOOR_HTTPS || !rule->broker)
		return policy_rule_is_brokered(rule);
	return kind == DOOR_SSH_AGENT ? rule->broker->ssh != NULL : rule->broker->mcp != NULL;
}

const struct egress_rule *policy_door_rule(const struct policy *policy, enum door_kind kind)
{
	for (size_t i = 0; i < policy->egress_count; i++)
		if (policy_rule_uses_door(&policy->egress[i], kind))
			return &policy->egress[i];
	return NULL;
}
