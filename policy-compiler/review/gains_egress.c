/* SPDX-License-Identifier: Apache-2.0 */
/* The base is asked what it would leave of each rule, as if it were a ceiling. */
#include "base/alloc.h"
#include "policy-compiler/budgets.h"
#include "policy-compiler/destination.h"
#include "policy-compiler/draft.h"
#include "policy-compiler/evaluate.h"
#include "policy-compiler/labelled.h"
#include "policy-compiler/meet_rule.h"
#include "policy-compiler/port_set.h"
#include "policy-compiler/range.h"
#include "policy-compiler/review/gains.h"
#include "policy-compiler/taint.h"

#define SPLITS_MAX 4096 /* for each rule; past that it counts as a gain */

struct coverage {
	const struct rule_index *base;
	struct arena *arena;
	unsigned int splits;
};

static struct egress_rule with_ports(struct egress_rule rule, struct port_set ports)
{
	rule.ports = ports.ranges;
	rule.port_count = ports.count;
	return rule;
}

static struct egress_rule half_of(struct egress_rule rule, bool upper)
{
	rule.network.bytes[rule.prefix_bits / 8] |= upper << (7 - rule.prefix_bits % 8);
	rule.spares_host = ++rule.prefix_bits == ADDRESS_BITS && !rule.name;
	return rule;
}

/* The ports on which the base lacks some of the rule. Its ranges may cover one only together. */
/* NOLINTNEXTLINE(misc-no-recursion): each level has a longer prefix */
static struct port_set uncovered(struct coverage *coverage, const struct egress_rule *rule)
{
	struct rule_parts parts = { .arena = coverage->arena };
	struct port_set left = ports_of(rule);
	bool has_pieces = false;

	meet_rule(coverage->base, rule, &parts);
	for (size_t i = 0; i < parts.count; i++) {
		has_pieces |= parts.items[i].prefix_bits > rule->prefix_bits;
		if (rule_part_is_whole(&parts.items[i], rule))
			left = ports_without(coverage->arena, left, ports_of(&parts.items[i]));
	}
	free(parts.items);
	if (!left.count || !has_pieces || ++coverage->splits > SPLITS_MAX)
		return left;
	for (int upper = 0; upper < 2; upper++) {
		struct egress_rule half = half_of(with_ports(*rule, left), upper);

		if (uncovered(coverage, &half).count)
			return left;
	}
	return (struct port_set){};
}

static const Terms__Terms *terms_for(const struct policy *base, const struct egress_rule *rule)
{
	struct egress_rules named = policy_name_rules(base, rule->name);

	for (size_t i = 0; i < named.count; i++)
		if (named.rules[i].broker && named.rules[i].tls == rule->tls)
			return named.rules[i].broker;
	return NULL;
}

/* The way there is compared first, and then what a broker allows on it. */
static void compare_rule(struct coverage coverage, const struct egress_rule *rule,
                         struct remarks *out)
{
	const Terms__Terms *brokered = rule->name ? terms_for(coverage.base->policy, rule) : NULL;
	_cleanup_free_ char *destination = NULL;
	struct egress_rule way = *rule;
	struct port_set gained;

	way.broker = rule->broker || !rule->tls ? brokered : NULL;
	way.stays_open = false;
	gained = uncovered(&coverage, &way);
	if (gained.count) {
		way = with_ports(way, gained);
		destination = words_for_destination(&way);
		remarks_add(out, "egress.allow", &rule->place, "reach %s%s", destination,
		            brokered && rule->tls && !rule->broker ? ", without the broker" : "");
	} else if (rule->stays_open && !rule->proxy) {
		way.stays_open = true;
		destination = words_for_destination(rule);
		if (uncovered(&coverage, &way).count)
			remarks_add(out, "egress.allow", &rule->place,
			            "go on reaching %s after its egress is narrowed", destination);
	}
	if (rule->broker)
		gains_in_terms(rule, brokered, out);
}

static bool reaches_unchecked(const struct policy *policy, const struct egress_rule *proxy)
{
	for (size_t i = 0; i < policy->egress_count; i++) {
		const struct egress_rule *own = &policy->egress[i];

		if (!own->proxy && !own->udp && ports_overlap(ports_of(own), ports_of(proxy)) &&
		    rules_may_share_address(own, proxy))
			return true;
	}
	return policy->settings.egress_action == ACTION_AUDIT;
}

/* A proxy's rule also takes a right away, that of saying anything else to its address. */
static void gains_at_proxies(const struct comparison *both, struct arena *arena)
{
	for (size_t i = 0; i < both->base->egress_count; i++) {
		struct egress_rule proxy = both->base->egress[i];
		_cleanup_free_ char *destination = NULL;

		if (!proxy.proxy || policy_keeps_proxy(both->policy, &proxy, arena) ||
		    !reaches_unchecked(both->policy, &proxy))
			continue;
		proxy.proxy = false;
		proxy.tls = true;
		destination = words_for_destination(&proxy);
		remarks_add(both->gains, "egress.allow", &proxy.place,
		            "ask the proxy %s for any host, if another rule leads there",
		            destination);
	}
}

static bool covers_destination(const struct egress_rule *wide, const struct egress_rule *narrow)
{
	if (wide->name || narrow->name)
		return wide->name && narrow->name && !strcmp(wide->name, narrow->name);
	return range_covers(wide, narrow);
}

static bool may_go_to(const struct policy *policy, const struct egress_rule *destination)
{
	return !destination->name || policy->settings.egress_action == ACTION_AUDIT ||
	       policy->asks || policy_name_rules(policy, destination->name).count;
}

static void gains_in_budgets(const struct comparison *both)
{
	for (size_t i = 0; i < both->base->budget_count; i++) {
		const struct upload_budget *budget = &both->base->budgets[i];
		_cleanup_buffer_ struct buffer text = {};
		bool kept = !budget_is_first(both->base, budget) ||
		            !may_go_to(both->policy, &budget->destination);

		for (size_t j = 0; !kept && j < both->policy->budget_count; j++) {
			const struct upload_budget *own = &both->policy->budgets[j];

			kept = covers_destination(&own->destination, &budget->destination) &&
			       own->bytes <= budget->bytes &&
			       response_covers(own->response, budget->response);
		}
		destination_describe(&budget->destination, &text);
		if (!kept)
			remarks_add(both->gains, "egress.allow", &budget->destination.place,
			            "send more than %s to %s without meeting the response %s",
			            amount_of_bytes(budget->bytes).text, text.data,
			            response_name(budget->response));
	}
}

static void gains_in_labels(const struct comparison *both)
{
	for (size_t i = 0; i < both->base->labelled_count; i++) {
		const struct labelled *entry = &both->base->labelled[i];
		_cleanup_buffer_ struct buffer text = {};
		unsigned int lost =
			may_go_to(both->policy, &entry->destination) ? entry->labels : 0;

		lost &= ~policy_labels_over(both->policy, &entry->destination);
		labelled_describe(entry, &text);
		if (lost)
			remarks_add(both->gains, "egress.allow", NULL,
			            "receive data that no longer has its %s", text.data);
	}
}

static void gains_in_default(const struct comparison *both)
{
	const struct policy *base = both->base, *own = both->policy;
	const char *key = "egress.on_violation";

	if (own->settings.egress_action == ACTION_AUDIT &&
	    base->settings.egress_action != ACTION_AUDIT)
		return remarks_add(both->gains, key, NULL,
		                   "reach every public address, in audit mode");
	if (own->settings.egress_action < base->settings.egress_action)
		remarks_add(both->gains, key, NULL,
		            "try unlisted destinations without being killed");
	if (own->asks && !base->asks && base->settings.egress_action != ACTION_AUDIT)
		remarks_add(both->gains, key, NULL, "reach unlisted names that a person approves");
	for (size_t i = 0;
	     own->settings.egress_action == ACTION_AUDIT && i < base->storage->ignored_count; i++)
		if (policy_name_status(own, base->storage->ignored[i].name) == NAME_UNLISTED)
			remarks_add(both->gains, "egress.ignore", NULL, "reach %s, in audit mode",
			            base->storage->ignored[i].name);
}

static void gain_if_asked(const struct comparison *both, const char *name, const char *how)
{
	if (policy_name_status(both->policy, name) == NAME_UNLISTED)
		remarks_add(both->gains, "egress.on_violation", NULL,
		            "reach %s%s if a person approves", name, how);
}

/* Nobody is asked about an ignored name, and an approval adds a rule without any terms. */
static void gains_in_questions(const struct comparison *both)
{
	const struct policy *base = both->base;

	if (!base->asks || !both->policy->asks)
		return;
	for (size_t i = 0; i < base->storage->ignored_count; i++)
		gain_if_asked(both, base->storage->ignored[i].name, "");
	for (size_t i = 0; i < base->egress_count; i++)
		if (base->egress[i].broker)
			gain_if_asked(both, base->egress[i].name, ", without the broker,");
}

void gains_in_egress(const struct comparison *both)
{
	_cleanup_(arena_free) struct arena arena = {};
	struct policy base = *both->base;
	struct coverage coverage = { .arena = &arena };

	base.permit = (struct policy_permit){}; /* it gives a sandbox nothing */
	coverage.base = rule_index_make(&arena, &base);
	for (size_t i = 0; i < both->policy->egress_count; i++)
		compare_rule(coverage, &both->policy->egress[i], both->gains);
	gains_at_proxies(both, &arena);
	gains_in_default(both);
	gains_in_questions(both);
	gains_in_budgets(both);
	gains_in_labels(both);
}
