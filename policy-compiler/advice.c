/* SPDX-License-Identifier: Apache-2.0 */
/* Which of the policies behind an intersection someone would have to change. */
#include "policy-compiler/meet_rule.h"
#include "policy-compiler/meeting.h"

const struct policy *policy_asked(const struct policy *policy)
{
	while (policy->bounding)
		policy = policy->bounding->asked;
	return policy;
}

const struct bounding *policy_bound_against_rule(const struct policy *policy,
                                                 const struct egress_rule *rule)
{
	_cleanup_(arena_free) struct arena arena = {};
	struct rule_parts parts = { .arena = &arena };
	const struct bounding *bounding = policy->bounding;

	while (bounding && meet_rule(bounding->index, rule, &parts))
		bounding = bounding->asked->bounding;
	free(parts.items);
	return bounding;
}

const struct bounding *policy_bound_at(const struct policy *policy,
                                       const struct policy_place *place)
{
	const struct bounding *bounding = policy->bounding;

	/* By identity: two sides may both extend one file. */
	for (; bounding; bounding = bounding->asked->bounding) {
		const struct policy_storage *storage = bounding->bound->storage;

		for (size_t i = 0; i < storage->file_count; i++)
			if (storage->files[i] == place->file)
				return bounding;
	}
	return NULL;
}

const struct bounding *policy_bound_on_programs(const struct policy *policy, const char *path)
{
	const struct bounding *bounding = policy->bounding;

	for (; bounding; bounding = bounding->asked->bounding)
		if (bounding->bound->allowed_programs.count &&
		    !path_rules_covering(&bounding->bound->allowed_programs, path))
			break;
	return bounding;
}

const char *policy_source_of_trust(const struct policy *policy)
{
	for (const struct bounding *at = policy->bounding; at; at = at->asked->bounding)
		if (at->bound->trust == policy->trust)
			return at->role;
	return "the policy";
}

void policy_advise_asking(const struct bounding *bounding, struct buffer *out)
{
	buffer_printf(out, "ask the operator, as %s (%s) does not allow it", bounding->role,
	              bounding->bound->path);
}

void policy_advise_on_flow(const struct policy *policy, const struct flow_query *query,
                           struct buffer *out)
{
	_cleanup_buffer_ struct buffer entry = {};
	const struct bounding *against;
	struct suggested_rule suggested;

	if (policy_advise_on_brokered(policy, query, out) ||
	    !policy_rule_for_flow(query, &suggested))
		return;
	policy_suggest_rule(query, &entry);
	against = policy_bound_against_rule(policy, &suggested.rule);
	if (against) {
		policy_advise_asking(against, out);
		buffer_printf(out, "; the rule would be");
	} else {
		buffer_printf(out, "add under egress.allow");
	}
	buffer_printf(out, ":  %s", entry.data);
}
