/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/narrowed.h"

#include <string.h>

#include "base/alloc.h"
#include "policy-compiler/port_set.h"
#include "policy-compiler/range.h"
#include "policy-compiler/terms.h"

static const struct flow_verdict closed = { .action = ACTION_DENY };

bool policy_name_stays_open(const struct policy *policy, const char *name)
{
	struct egress_rules named = policy_name_rules(policy, name);

	for (size_t i = 0; named.rules && i < named.count; i++)
		if (named.rules[i].stays_open)
			return true;
	return false;
}

/* A signature goes back to the sandbox. A tool call goes out, to whichever server it names. */
bool policy_door_stays_open(const struct policy *policy, enum door_kind kind)
{
	bool any = false, all = true;

	for (size_t i = 0; i < policy->egress_count; i++) {
		if (policy_rule_uses_door(&policy->egress[i], kind)) {
			any |= policy->egress[i].stays_open;
			all &= policy->egress[i].stays_open;
		}
	}
	return any && (all || kind == DOOR_SSH_AGENT);
}

/* The policy with only the rules that stay open. It borrows all but those. */
static struct policy remainder_of(const struct policy *policy)
{
	struct egress_rule *rules = xcalloc(policy->egress_count + 1, sizeof(*rules));
	struct policy rest = *policy;

	rest.egress = rules;
	rest.egress_count = 0;
	rest.settings.egress_action = ACTION_DENY;
	for (size_t i = 0; i < policy->egress_count; i++)
		if (policy->egress[i].stays_open)
			rules[rest.egress_count++] = policy->egress[i];
	return rest;
}

static void remainder_free(struct policy *rest)
{
	free((void *)rest->egress);
}

/* What is denied before its fault can show is no violation. */
struct flow_verdict policy_evaluate_narrowed_tunnel(const struct policy *policy,
                                                    const struct flow_query *query)
{
	_cleanup_(remainder_free) struct policy rest = remainder_of(policy);
	struct flow_verdict wide = policy_evaluate_tunnel(policy, query);
	struct flow_query honest = *query;
	const struct egress_rule *asked;

	if (!policy_has_proxy(&rest) || wide.action == ACTION_AUDIT)
		return closed;
	honest.server_name = query->target;
	asked = policy_evaluate_tunnel(policy, &honest).rule;
	if (asked && !asked->tls)
		honest.server_name = NULL;
	return asked && !policy_evaluate_tunnel(&rest, &honest).rule ? closed : wide;
}

struct flow_verdict policy_evaluate_narrowed(const struct policy *policy,
                                             const struct flow_query *query)
{
	_cleanup_(remainder_free) struct policy rest = remainder_of(policy);
	struct flow_verdict wide = policy_evaluate_flow(policy, query);
	const struct address tools = address_of_door(DOOR_TOOLS);
	const struct egress_rule *kept = policy_evaluate_flow(&rest, query).rule;

	if (!query->address && query->resolved_from &&
	    policy_name_status(policy, query->resolved_from) == NAME_ALLOWED &&
	    !policy_name_stays_open(policy, query->resolved_from))
		return closed;
	if (policy_proxy_rule(policy, query))
		return policy_proxy_rule(&rest, query)
		               ? policy_evaluate_narrowed_tunnel(policy, query)
		               : closed;
	if (wide.action > ACTION_AUDIT)
		return policy_reads_hello(policy, query) && !policy_reads_hello(&rest, query)
		               ? closed
		               : wide;
	if (query->address && address_equal(query->address, &tools) &&
	    !policy_door_stays_open(policy, DOOR_TOOLS))
		return closed;
	for (size_t i = 0, at = 0; kept && i < policy->egress_count; i++)
		if (policy->egress[i].stays_open && &rest.egress[at++] == kept)
			return (struct flow_verdict){ ACTION_ALLOW, &policy->egress[i] };
	return closed;
}

static bool covers_but_for_ports(const struct egress_rule *old, const struct egress_rule *new)
{
	if (old->has_cidr != new->has_cidr || old->udp != new->udp || old->proxy != new->proxy ||
	    old->tls > new->tls || range_is_exact(old) < range_is_exact(new) ||
	    terms_compare(old->broker, new->broker))
		return false;
	return !old->has_cidr || range_covers(old, new);
}

static bool was_open(const struct policy *old, const struct egress_rule *rule)
{
	_cleanup_(arena_free) struct arena arena = {};
	struct egress_rules earlier = { old->egress, old->egress_count };
	struct port_set left = ports_of(rule);

	if (rule->name)
		earlier = policy_name_rules(old, rule->name);
	for (size_t i = 0; earlier.rules && i < earlier.count && left.count; i++) {
		const struct egress_rule *other = &earlier.rules[i];

		if (!other->name == !rule->name && other->stays_open &&
		    covers_but_for_ports(other, rule))
			left = ports_without(&arena, left, ports_of(other));
	}
	return !left.count;
}

const struct egress_rule *policy_reopening_rule(const struct policy *old, const struct policy *new)
{
	for (size_t i = 0; i < new->egress_count; i++)
		if (new->egress[i].stays_open && !was_open(old, &new->egress[i]))
			return &new->egress[i];
	return NULL;
}
