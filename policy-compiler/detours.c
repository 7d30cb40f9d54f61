/* SPDX-License-Identifier: Apache-2.0 */
/* Rules that would lead around a broker. */
#include <string.h>

#include "policy-compiler/draft.h"
#include "policy-compiler/evaluate.h"
#include "policy-compiler/port_set.h"
#include "policy-compiler/range.h"

/* So that a policy can broker a name which the profile that it extends merely allows. */
static bool is_superseded(struct draft *draft, const struct egress_rule *rule,
                          struct egress_rules brokered)
{
	struct port_set left = ports_of(rule);

	for (size_t i = 0; i < brokered.count; i++)
		left = ports_without(&draft->scratch, left, ports_of(&brokered.rules[i]));
	return rule->tls && !left.count;
}

size_t draft_drop_superseded(struct draft *draft, struct egress_rule *rules, size_t count)
{
	struct egress_rules brokered = {};
	size_t kept = 0;

	for (size_t i = 0; i < count; i++) {
		if (brokered.count && strcmp(brokered.rules->name, rules[i].name) != 0)
			brokered.count = 0;
		if (policy_rule_is_brokered(&rules[i])) {
			if (!brokered.count++)
				brokered.rules = &rules[kept];
		} else if (brokered.count && brokered.count <= POLICY_BROKERED_RULES_MAX &&
		           is_superseded(draft, &rules[i], brokered)) {
			continue;
		}
		rules[kept++] = rules[i];
	}
	return kept;
}

static void check_same_name(struct draft *draft, const struct egress_rule *brokered)
{
	struct egress_rules named = policy_name_rules(draft->policy, brokered->name);

	for (size_t i = 0; i < named.count && !draft->failed; i++) {
		const struct egress_rule *rule = &named.rules[i];

		/* One that only has its signing brokered is for another service, SSH. */
		if (!rule->broker)
			draft_fail(
				draft, &rule->place,
				"'%s' goes through the broker at %s:%u, and this rule would lead "
				"around it; remove this one, or add its ports to that",
				rule->name, brokered->place.file, brokered->place.line);
	}
}

/* A tool server that is a program has none. */
static bool has_host(const struct egress_rule *brokered)
{
	return !brokered->broker->mcp || !brokered->broker->mcp->program;
}

/* A proxy picks the address itself. */
static bool may_lead_to_host(const struct egress_rule *rule, const struct egress_rule *brokered,
                             bool proxied)
{
	return (proxied && policy_rule_allows_tunnels(rule)) ||
	       rules_may_share_address(rule, brokered);
}

/* Whether a rule that reads no server name could pass a flow to the brokered name's port. */
static bool may_cover(const struct egress_rule *rule, const struct egress_rule *brokered,
                      bool proxied)
{
	return !rule->tls && !rule->proxy && ports_overlap(ports_of(rule), ports_of(brokered)) &&
	       may_lead_to_host(rule, brokered, proxied);
}

static void check_unread_flows(struct draft *draft, const struct egress_rule *brokered,
                               bool proxied)
{
	const struct policy *policy = draft->policy;

	for (size_t i = 0; i < policy->egress_count && !draft->failed; i++)
		if (may_cover(&policy->egress[i], brokered, proxied))
			draft_fail(
				draft, &policy->egress[i].place,
				"this rule checks no server name, and could reach '%s' around its "
				"broker (%s:%u); give it other 'ports', or give the two rules "
				"ranges ('cidr') that do not overlap",
				brokered->name, brokered->place.file, brokered->place.line);
	for (size_t i = 0; i < policy->permit.name_count; i++) {
		const struct egress_rule *permit = &policy->permit.names[i];

		if (!permit->tls && ports_overlap(ports_of(permit), ports_of(brokered)) &&
		    (proxied || !brokered->has_cidr || !range_is_private(brokered)))
			draft_fail(
				draft, &brokered->place,
				"permit.any_public_name allows this port without TLS, which would "
				"lead around the broker for '%s'; permit other ports there",
				brokered->name);
	}
}

static void count_ports(struct draft *draft, const struct egress_rule *brokered,
                        uint16_t seen[static POLICY_BROKERED_PORTS_MAX], size_t *count)
{
	for (size_t i = 0; i < brokered->port_count; i++) {
		for (uint32_t port = brokered->ports[i].first; port <= brokered->ports[i].last;
		     port++) {
			size_t at = 0;

			while (at < *count && seen[at] != port)
				at++;
			if (at == POLICY_BROKERED_PORTS_MAX)
				return draft_fail(draft, &brokered->place,
				                  "too many ports go through the broker: the limit "
				                  "is %d, over all rules",
				                  POLICY_BROKERED_PORTS_MAX);
			seen[at] = port;
			*count += at == *count;
		}
	}
}

void draft_refuse_detours(struct draft *draft)
{
	const struct policy *policy = draft->policy;
	bool proxied = policy_has_proxy(policy);
	uint16_t ports[POLICY_BROKERED_PORTS_MAX];
	size_t rules = 0, port_count = 0;

	for (size_t i = 0; i < policy->egress_count && !draft->failed; i++) {
		const struct egress_rule *rule = &policy->egress[i];

		if (!policy_rule_is_brokered(rule))
			continue;
		if (++rules > POLICY_BROKERED_RULES_MAX)
			draft_fail(draft, &rule->place,
			           "too many rules go through the broker: the limit is %d",
			           POLICY_BROKERED_RULES_MAX);
		if (has_host(rule) && policy->settings.egress_action == ACTION_AUDIT)
			draft_fail(
				draft, &rule->place,
				"'on_violation: audit' passes every public address, and so would "
				"lead around the broker for '%s'; use 'deny'",
				rule->name);
		count_ports(draft, rule, ports, &port_count);
		check_same_name(draft, rule);
		if (has_host(rule))
			check_unread_flows(draft, rule, proxied);
	}
}

bool policy_advise_on_brokered(const struct policy *policy, const struct flow_query *query,
                               struct buffer *out)
{
	const char *name = query->server_name && *query->server_name ? query->server_name
	                                                             : query->resolved_from;
	const struct egress_rule *rule = name ? policy_name_brokered(policy, name) : NULL;

	if (!rule)
		return false;
	buffer_printf(out,
	              "reach %s through the broker: with TLS, without a proxy, at the address that "
	              "the name resolves to, on a port of the rule at %s:%u",
	              name, rule->place.file, rule->place.line);
	return true;
}

/* The first rule of that sort that may lead to the host of the brokered name. */
static const struct egress_rule *find_neighbour(const struct policy *policy,
                                                const struct egress_rule *brokered, bool tls)
{
	bool proxied = policy_has_proxy(policy);

	for (size_t i = 0; i < policy->egress_count; i++) {
		const struct egress_rule *rule = &policy->egress[i];

		if (rule->tls == tls && !rule->proxy && !policy_rule_is_brokered(rule) &&
		    may_lead_to_host(rule, brokered, proxied))
			return rule;
	}
	return NULL;
}

void policy_describe_detours(const struct policy *policy, struct buffer *out)
{
	static const char *const ways[] = { "on another port", "under another name" };

	for (int tls = 1; tls >= 0; tls--) {
		for (size_t i = 0; i < policy->egress_count; i++) {
			const struct egress_rule *brokered = &policy->egress[i], *other;

			other = policy_rule_is_brokered(brokered) && has_host(brokered)
			                ? find_neighbour(policy, brokered, tls)
			                : NULL;
			if (!other)
				continue;
			buffer_printf(out,
			              "%sa server of %s can be reached %s if it also answers for a "
			              "rule such as the one at %s:%u",
			              out->size ? "; " : "", brokered->name, ways[tls],
			              other->place.file, other->place.line);
			break;
		}
	}
}
