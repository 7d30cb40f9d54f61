/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A name in a rule is three rights: to look it up, to reach its addresses, and to ask a proxy for
 * it. A range gives none of the first and third, so it stands in for no name.
 */
#include "policy-compiler/meet_rule.h"

#include "base/alloc.h"
#include "policy-compiler/draft.h"
#include "policy-compiler/intersect.h"
#include "policy-compiler/port_set.h"
#include "policy-compiler/range.h"
#include "policy-compiler/services.h"
#include "policy-compiler/terms.h"

#define TUNNEL_RULES_ASKED 64

struct search {
	const struct rule_index *bound;
	const struct egress_rule *rule;
	struct rule_parts *parts;
	struct port_set wanted; /* those on which nothing has covered all of the rule yet */
	bool whole_parts_only;
};

/* What `on_violation: audit` lets out. The first alone is what `permit.services` does. */
static const struct port_range every_port = { 0, UINT16_MAX };
static const struct egress_rule audited[] = {
	{ .ports = &every_port, .port_count = 1 },
	{ .ports = &every_port, .port_count = 1, .udp = true }
};

/* The bound's rules that hold for this name without naming it. */
static struct egress_rules unnamed_rules(const struct policy *bound, const char *name)
{
	struct egress_rules named = policy_name_rules(bound, name);

	/* Brokered rules sort first, and any other way to their name would lead around them. */
	if (policy_name_ignored_at(bound, name) || (named.rules && named.rules->broker))
		return (struct egress_rules){};
	if (policy_name_is_sandbox(name))
		return (struct egress_rules){ audited, policy_permits_service(bound, name) };
	if (bound->settings.egress_action == ACTION_AUDIT)
		return (struct egress_rules){ audited, ARRAY_SIZE(audited) };
	return (struct egress_rules){ bound->permit.names, bound->permit.name_count };
}

static bool tunnel_among(struct egress_rules rules, const struct egress_rule *part,
                         struct arena *arena)
{
	for (size_t i = 0; rules.rules && i < rules.count; i++) {
		const struct egress_rule *rule = &rules.rules[i];

		if (!rule->udp && !rule->proxy && !policy_rule_is_brokered(rule) &&
		    rule->tls <= part->tls &&
		    !ports_without(arena, ports_of(part), ports_of(rule)).count)
			return true;
	}
	return false;
}

/* For a part whose addresses come from a rule that does not have its name. */
static bool may_keep_name(const struct rule_index *bound, const struct egress_rule *part,
                          struct arena *arena)
{
	struct egress_rules named = policy_name_rules(bound->policy, part->name);
	struct egress_rules unnamed = unnamed_rules(bound->policy, part->name);

	if (!named.count && !unnamed.count)
		return false;
	/* Among very many rules for one name, only the first are asked. */
	named.count = MIN(named.count, TUNNEL_RULES_ASKED);
	return !bound->has_proxy || !policy_rule_allows_tunnels(part) ||
	       tunnel_among(named, part, arena) || tunnel_among(unnamed, part, arena);
}

bool meet_pair(const struct rule_index *bound, const struct egress_rule *rule,
               const struct egress_rule *other, struct arena *arena, struct egress_rule *out)
{
	bool same_name = rule->name && other->name && !strcmp(rule->name, other->name);
	struct port_set ports;

	*out = *rule;
	out->tls |= other->tls;
	out->proxy |= other->proxy;
	/* A name that stays open is still looked up, which a range does not vouch for. */
	out->stays_open &= other->stays_open && (same_name || !rule->name);
	if (rule->udp != other->udp || (out->tls && out->proxy) ||
	    !ports_overlap(ports_of(rule), ports_of(other)) ||
	    !meet_terms(rule->broker, other->broker, arena, &out->broker))
		return false;
	ports = ports_common(arena, ports_of(rule), ports_of(other));
	out->ports = ports.ranges;
	out->port_count = ports.count;
	if (!rule->has_cidr)
		return true;
	if (other->prefix_bits > rule->prefix_bits) {
		out->network = other->network;
		out->prefix_bits = other->prefix_bits;
	}
	if (out->name && !same_name && !may_keep_name(bound, out, arena))
		out->name = NULL;
	if (out->tls && !out->name)
		return false;
	if (range_is_exact(rule) && range_is_exact(other))
		return true;
	/* One side reaches neither the host nor a metadata service, and so neither may this. */
	out->spares_host = !out->name && out->prefix_bits == ADDRESS_BITS;
	return range_class(out) <= ADDRESS_PRIVATE;
}

bool rule_part_is_whole(const struct egress_rule *part, const struct egress_rule *rule)
{
	return !part->name == !rule->name && part->prefix_bits == rule->prefix_bits &&
	       part->tls == rule->tls && part->proxy == rule->proxy &&
	       part->stays_open == rule->stays_open && !terms_compare(part->broker, rule->broker);
}

bool policy_keeps_proxy(const struct policy *policy, const struct egress_rule *proxy,
                        struct arena *arena)
{
	for (size_t i = 0; i < policy->egress_count; i++) {
		const struct egress_rule *own = &policy->egress[i];

		if (own->proxy && own->has_cidr == proxy->has_cidr &&
		    (own->has_cidr ? range_covers(own, proxy) : !strcmp(own->name, proxy->name)) &&
		    !ports_without(arena, ports_of(proxy), ports_of(own)).count)
			return true;
	}
	return false;
}

bool meet_gave_up(const struct rule_index *bound, const struct rule_parts *parts)
{
	size_t rules = parts->rule_count + bound->policy->egress_count;

	return parts->steps > BOUND_STEPS_FREE + BOUND_STEPS_PER_RULE * rules ||
	       parts->count > POLICY_PORT_BLOCKS_MAX;
}

static bool visit(void *context, const struct egress_rule *other)
{
	struct search *search = context;
	struct rule_parts *parts = search->parts;
	struct egress_rule wanted = *search->rule, part;

	wanted.ports = search->wanted.ranges;
	wanted.port_count = search->wanted.count;
	parts->steps += wanted.port_count + other->port_count;
	if (meet_pair(search->bound, &wanted, other, parts->arena, &part) &&
	    rule_part_is_whole(&part, &wanted) == search->whole_parts_only) {
		*ARRAY_PUSH(parts->items, parts->count) = part;
		if (search->whole_parts_only)
			search->wanted =
				ports_without(parts->arena, search->wanted, ports_of(other));
	}
	return search->wanted.count && !meet_gave_up(search->bound, parts);
}

static bool visit_unnamed(struct search *search)
{
	const struct egress_rule *rule = search->rule;
	const struct policy *bound = search->bound->policy;
	struct egress_rules rules = {};

	if (!rule->has_cidr && !policy_name_is_service(rule->name))
		rules = unnamed_rules(bound, rule->name);
	if (rule->has_cidr && bound->settings.egress_action == ACTION_AUDIT &&
	    range_is_public(rule))
		rules = (struct egress_rules){ audited, ARRAY_SIZE(audited) };
	for (size_t i = 0; rules.rules && i < rules.count; i++)
		if (!visit(search, &rules.rules[i]))
			return false;
	return true;
}

static void visit_all(struct search *search)
{
	const struct egress_rule *rule = search->rule;

	if (rule->name && !rule_index_visit(search->bound, rule->name, rule, visit, search))
		return;
	if (!rule->has_cidr ||
	    rule_index_visit(search->bound, INDEX_ANY_PAYLOAD, rule, visit, search))
		visit_unnamed(search);
}

/* Smaller parts are sought only on the ports that are left, so a rule that fits stays as it is. */
bool meet_rule(const struct rule_index *bound, const struct egress_rule *rule,
               struct rule_parts *parts)
{
	struct search search = { bound, rule, parts, ports_of(rule), true };

	visit_all(&search);
	if (!search.wanted.count)
		return true;
	search.whole_parts_only = false;
	visit_all(&search);
	return false;
}
