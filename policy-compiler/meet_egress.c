/* SPDX-License-Identifier: Apache-2.0 */
#include "base/alloc.h"
#include "policy-compiler/budgets.h"
#include "policy-compiler/labelled.h"
#include "policy-compiler/meet_rule.h"
#include "policy-compiler/meeting.h"
#include "policy-compiler/port_set.h"
#include "policy-compiler/range.h"
#include "policy-compiler/services.h"

#define PARTS_DESCRIBED 3

/*
 * A proxy's rule outranks the others: it also takes a right away, that of saying anything else to
 * its address. These are the ones of either side that the result may not have in full.
 */
struct proxies {
	const struct egress_rule *items[2 * BOUND_PROXIES_MAX];
	size_t count;
	size_t asked_count; /* those come first */
};

static bool may_lead_to(const struct egress_rule *rule, const struct egress_rule *proxy)
{
	const struct egress_rule *ranged = rule->has_cidr ? rule : proxy;
	const struct egress_rule *named = rule->has_cidr ? proxy : rule;

	if (policy_name_is_sandbox(rule->name))
		return false;
	if (rule->has_cidr && proxy->has_cidr)
		return ranges_overlap(rule, proxy);
	if (!ranged->has_cidr)
		return !strcmp(rule->name, proxy->name);
	return policy_name_is_service(named->name) || !range_is_private(ranged);
}

static bool survives(struct meeting *meeting, const struct policy *side,
                     const struct egress_rule *proxy)
{
	struct rule_parts parts = { .arena = &meeting->draft->scratch };
	bool whole;

	if (side != meeting->asked)
		return policy_keeps_proxy(meeting->asked, proxy, parts.arena);
	whole = meet_rule(meeting->bounding->index, proxy, &parts);
	free(parts.items);
	return whole;
}

static void find_proxies(struct meeting *meeting, const struct policy *side, struct proxies *out)
{
	for (size_t i = 0, seen = 0; i < side->egress_count; i++) {
		const struct egress_rule *rule = &side->egress[i];

		if (rule->proxy && ++seen > BOUND_PROXIES_MAX)
			return draft_fail(meeting->draft, &rule->place,
			                  "too many proxies: under a bound the limit is %d",
			                  BOUND_PROXIES_MAX);
		if (rule->proxy && !survives(meeting, side, rule))
			out->items[out->count++] = rule;
	}
}

/*
 * Where a part takes any payload and names its addresses as the proxy's rule does, the result gets
 * a proxy's rule over it. Otherwise it gives up the proxy's ports. False if that changes anything.
 */
static bool yield_to_proxies(struct meeting *meeting, const struct proxies *proxies,
                             struct rule_parts *parts, size_t at)
{
	bool untouched = true;

	for (size_t i = 0; i < proxies->count && !parts->items[at].proxy; i++) {
		const struct egress_rule *proxy = proxies->items[i];
		struct egress_rule *part = &parts->items[at], over;
		struct port_set rest;

		if (part->udp || !ports_overlap(ports_of(part), ports_of(proxy)) ||
		    !may_lead_to(part, proxy))
			continue;
		if (part->tls || part->has_cidr != proxy->has_cidr) {
			rest = ports_without(parts->arena, ports_of(part), ports_of(proxy));
			part->ports = rest.ranges;
			part->port_count = rest.count;
			untouched = false;
		} else if (meet_pair(meeting->bounding->index, part, proxy, parts->arena, &over)) {
			*ARRAY_PUSH(parts->items, parts->count) = over;
			untouched &= i < proxies->asked_count;
		}
	}
	return untouched;
}

static void report_cut(struct meeting *meeting, const struct egress_rule *rule,
                       const struct rule_parts *parts, size_t first)
{
	_cleanup_buffer_ struct buffer text = {};
	size_t shown = 0;

	policy_describe_egress_rule(rule, &text);
	for (size_t i = first; i < parts->count; i++) {
		struct egress_rule part = parts->items[i];

		if (!part.port_count)
			continue;
		if (shown++ == PARTS_DESCRIBED) {
			buffer_printf(&text, " and more");
			break;
		}
		part.place.file = NULL;
		buffer_printf(&text, shown == 1 ? " is narrowed to " : ", ");
		policy_describe_rule_in_full(&part, &text);
	}
	if (!shown)
		buffer_printf(&text, " is left out");
	if (!shown && rule->broker)
		buffer_printf(&text,
		              ": the bound needs a `broker` for that name too, with the same "
		              "credential and ca_file, and some request in common");
	meeting_cut(meeting, "egress.allow: %s", text.data);
}

static void meet_rules(struct meeting *meeting, const struct proxies *proxies)
{
	struct draft *draft = meeting->draft;
	struct rule_parts parts = { .arena = draft->kept,
		                    .rule_count = meeting->asked->egress_count };

	for (size_t i = 0; i < meeting->asked->egress_count && !draft->failed; i++) {
		const struct egress_rule *rule = &meeting->asked->egress[i];
		size_t first = parts.count;
		bool whole = meet_rule(meeting->bounding->index, rule, &parts);

		for (size_t at = first, end = parts.count; at < end; at++)
			whole &= yield_to_proxies(meeting, proxies, &parts, at);
		if (meet_gave_up(meeting->bounding->index, &parts))
			draft_fail(
				draft, &rule->place,
				"too many of these rules overlap too many of %s; list fewer, wider "
				"ranges",
				meeting->bounding->role);
		if (!whole)
			report_cut(meeting, rule, &parts, first);
	}
	draft->egress = parts.items;
	for (size_t i = 0; i < parts.count; i++)
		if (parts.items[i].port_count)
			draft->egress[draft->egress_count++] = parts.items[i];
}

/* An ignored name is one that fails quietly, so either side may ask for it. */
static void add_ignored(struct draft *draft, const struct policy *side)
{
	for (size_t i = 0; i < side->storage->ignored_count; i++)
		*ARRAY_PUSH(draft->ignored, draft->ignored_count) = side->storage->ignored[i];
}

void meet_egress(struct meeting *meeting)
{
	struct proxies proxies = {};

	meeting->bounding->index = rule_index_make(meeting->draft->kept, meeting->bound);
	find_proxies(meeting, meeting->asked, &proxies);
	proxies.asked_count = proxies.count;
	find_proxies(meeting, meeting->bound, &proxies);
	meet_rules(meeting, &proxies);
	meet_budgets(meeting);
	meet_labels(meeting);
	add_ignored(meeting->draft, meeting->asked);
	add_ignored(meeting->draft, meeting->bound);
}
