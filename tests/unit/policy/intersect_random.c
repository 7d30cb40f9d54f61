/* SPDX-License-Identifier: Apache-2.0 */
/* Seeded pairs of policies, and their intersection, against the reference evaluator. */
#include "policy-compiler/intersect.h"
#include "policy-compiler/narrowed.h"
#include "policy-compiler/range.h"
#include "policy-compiler/review/gains.h"
#include "schemas/address_text.h"
#include "tests/unit/policy/sample.h"

#define PAIRS 200
#define FLOWS 300

static const char *const names[] = { "a.example", "b.example", "c.example", NULL };

struct flavour {
	bool proxies;
	bool bound;
};

static void add_rule(uint64_t *seed, bool proxies, struct buffer *out)
{
	static const char *const ranges[] = { "0.0.0.0/0", "192.0.2.0/24",  "192.0.2.0/29",
		                              "192.0.2.7", "10.0.0.0/8",    "10.1.2.3",
		                              "::/0",      "2001:db8::/32", "169.254.169.254" };
	static const char *const ports[] = { "443",    "22, 443",  "440-450",
		                             "1-1023", "443-8443", "1-65535" };
	const char *name = SAMPLE_PICK(seed, names);
	bool proxy = proxies && !sample_random(seed, 5);
	bool tls = name && !proxy && sample_random(seed, 2);

	buffer_printf(out, "  - {tls: %s, proxy: %s, ports: [%s]", tls ? "true" : "false",
	              proxy ? "true" : "false", SAMPLE_PICK(seed, ports));
	if (name)
		buffer_printf(out, ", name: %s", name);
	if (!proxy && !sample_random(seed, 3))
		buffer_printf(out, ", stays_open: true");
	if (!sample_random(seed, 6))
		buffer_printf(out, ", upload: %uKiB", 1 + sample_random(seed, 3));
	/* The last range is one that no name may have. */
	if (!name || sample_random(seed, 2))
		buffer_printf(out, ", cidr: '%s'",
		              ranges[sample_random(seed, ARRAY_SIZE(ranges) - !!name)]);
	buffer_printf(out, ", protocol: %s}\n",
	              tls || proxy || sample_random(seed, 4) ? "tcp" : "udp");
}

static char *make_text(uint64_t *seed, struct flavour flavour)
{
	static const char *const actions[] = { "kill", "kill", "deny", "deny", "audit" };
	static const char *const permits[] = { "false", "false", "true",
		                               "{ports: [22-443], tls: false}" };
	struct buffer text = {};

	buffer_printf(
		&text, V1 "permit: {any_public_name: %s}\negress:\n on_violation: %s\n allow:\n",
		flavour.bound ? SAMPLE_PICK(seed, permits) : "false", SAMPLE_PICK(seed, actions));
	for (size_t i = sample_random(seed, 10); i; i--)
		add_rule(seed, flavour.proxies, &text);
	return buffer_take(&text);
}

static struct flow_query make_flow(uint64_t *seed, bool tunnels, struct address *address)
{
	static const char *const addresses[] = { "192.0.2.7",   "192.0.2.6",       "192.0.2.8",
		                                 "203.0.113.1", "10.1.2.3",        "10.9.9.9",
		                                 "2001:db8::7", "169.254.169.254", "fd12::1" };
	static const uint16_t ports[] = { 22, 439, 443, 443, 443, 450, 1024, 8443, 65535 };
	struct flow_query query = { .address = address };

	address_parse(SAMPLE_PICK(seed, addresses), address);
	query.port = SAMPLE_PICK(seed, ports);
	query.udp = !sample_random(seed, 6);
	query.resolved_from = SAMPLE_PICK(seed, names);
	if (query.udp)
		return query;
	if (tunnels && sample_random(seed, 2)) {
		query.target = SAMPLE_PICK(seed, names);
		query.target_port = SAMPLE_PICK(seed, ports);
	}
	query.server_name = sample_random(seed, 3) ? query.target ?: query.resolved_from
	                                           : SAMPLE_PICK(seed, names);
	return query;
}

static bool is_audit(const struct policy *policy)
{
	return policy->settings.egress_action == ACTION_AUDIT;
}

static bool permit_covers(const struct policy *bound, uint16_t port, bool udp, bool checked)
{
	for (size_t i = 0; i < bound->permit.name_count; i++) {
		const struct egress_rule *rule = &bound->permit.names[i];

		for (size_t j = 0; j < rule->port_count; j++)
			if (rule->udp == udp && (checked || !rule->tls) &&
			    port >= rule->ports[j].first && port <= rule->ports[j].last)
				return true;
	}
	return false;
}

static bool same(const char *a, const char *b)
{
	return a && b && !strcmp(a, b);
}

static bool may_look_up(const struct policy *policy, const char *name)
{
	return policy_name_status(policy, name) == NAME_ALLOWED || is_audit(policy) ||
	       policy->permit.name_count;
}

/* The evaluator's verdict, with what `permit` adds. A CONNECT is no hello, so only a proxy sees
 * one. */
static bool passes(const struct policy *policy, const struct flow_query *given)
{
	bool public = address_classify(given->address) == ADDRESS_PUBLIC;
	struct flow_query query = *given;

	if (policy_proxy_rule(policy, &query))
		return policy_evaluate_flow(policy, &query).action <= ACTION_AUDIT ||
		       (is_audit(policy) && public) ||
		       (query.target && permit_covers(policy, query.target_port, false,
		                                      same(query.server_name, query.target)));
	if (query.target)
		query.server_name = NULL;
	return policy_evaluate_flow(policy, &query).action <= ACTION_AUDIT ||
	       (is_audit(policy) && public) ||
	       (public && query.resolved_from &&
	        permit_covers(policy, query.port, query.udp,
	                      same(query.server_name, query.resolved_from)));
}

/* The policy with only those of its rules that have a cidr, or only the others. */
static bool passes_by(const struct policy *policy, const struct flow_query *query, bool ranges)
{
	struct egress_rule rules[16];
	struct policy part = *policy;

	part.egress = rules;
	part.egress_count = 0;
	part.settings.egress_action = ACTION_KILL;
	if (ranges)
		part.permit.name_count = 0;
	for (size_t i = 0; i < policy->egress_count; i++)
		if (policy->egress[i].has_cidr == ranges)
			rules[part.egress_count++] = policy->egress[i];
	return passes(&part, query);
}

static bool passes_narrowed(const struct policy *policy, struct flow_query query)
{
	if (query.target && !policy_proxy_rule(policy, &query))
		query.server_name = NULL;
	return policy_evaluate_narrowed(policy, &query).action == ACTION_ALLOW;
}

static bool passes_without_name(const struct policy *policy, struct flow_query query)
{
	query.server_name = NULL;
	return passes_by(policy, &query, true);
}

/*
 * No rule says "what this name resolves to, within this range", and none has a name without the
 * right to look it up. All else that both allow must be left.
 */
static bool can_be_said(const struct policy *asked, const struct policy *bound,
                        const struct flow_query *query)
{
	struct policy rule_alone = *asked;

	if (passes_by(asked, query, false) &&
	    (passes_by(bound, query, false) || (is_audit(bound) && passes(bound, query))))
		return true;
	if (passes_without_name(asked, *query) && passes_without_name(bound, *query))
		return true;
	if (!query->server_name || !may_look_up(bound, query->server_name) ||
	    !passes_by(bound, query, true))
		return false;
	for (size_t i = 0; i < asked->egress_count; i++) {
		rule_alone.egress = &asked->egress[i];
		rule_alone.egress_count = 1;
		if (same(rule_alone.egress->name, query->server_name) &&
		    passes_by(&rule_alone, query, true))
			return true;
	}
	return false;
}

static bool reaches_host(const struct policy *policy, const struct egress_rule *exact)
{
	for (size_t i = 0; i < policy->egress_count; i++)
		if (range_is_exact(&policy->egress[i]) &&
		    address_equal(&policy->egress[i].network, &exact->network))
			return true;
	return false;
}

static void check_rules(const struct policy *both, const char *texts)
{
	const struct policy *asked = both->bounding->asked, *bound = both->bounding->bound;

	for (size_t i = 0; i < both->egress_count; i++) {
		const struct egress_rule *rule = &both->egress[i];

		if ((rule->name && (policy_name_status(asked, rule->name) != NAME_ALLOWED ||
		                    !may_look_up(bound, rule->name))) ||
		    (range_is_exact(rule) &&
		     !(reaches_host(asked, rule) && reaches_host(bound, rule))) ||
		    rule->place.file != asked->path)
			cr_assert_fail("rule %zu of the intersection of\n%s", i, texts);
	}
	cr_assert_eq(both->settings.egress_action,
	             MAX(asked->settings.egress_action, bound->settings.egress_action));
}

static void fail_flow(const char *what, const struct flow_query *query, const char *texts)
{
	cr_assert_fail("%s: %s port %u udp %d from %s hello %s target %s:%u\n%s", what,
	               address_format(query->address).text, query->port, query->udp,
	               query->resolved_from ?: "-", query->server_name ?: "-", query->target ?: "-",
	               query->target_port, texts);
}

/* Returns how many flows both sides allowed and the result was held to. */
static size_t check_pair(uint64_t seed, bool proxies)
{
	_cleanup_free_ char *first = make_text(&seed, (struct flavour){ proxies, false });
	_cleanup_free_ char *second = make_text(&seed, (struct flavour){ proxies, true });
	_cleanup_policy_ struct policy *both = sample_compile(first);
	_cleanup_buffer_ struct buffer texts = {};
	const struct policy *asked = both, *bound;
	size_t common = 0;

	buffer_printf(&texts, "%s---\n%s", first, second);
	cr_assert_eq(policy_intersect(&both, sample_compile(second), "the bound", NULL), 0);
	bound = both->bounding->bound;
	check_rules(both, texts.data);
	for (size_t i = 0; i < FLOWS; i++) {
		struct address address;
		struct flow_query query = make_flow(&seed, proxies, &address);
		bool got = passes(both, &query);

		/* Audit lets a proxy be asked for anything, wherever the policy says that one is.
		 */
		if (proxies && is_audit(both))
			continue;
		if (got && !(passes(asked, &query) && passes(bound, &query)))
			fail_flow("more than one side allows", &query, texts.data);
		if (passes_narrowed(both, query) &&
		    !(passes_narrowed(asked, query) && passes_narrowed(bound, query)))
			fail_flow("more stays open than on one side", &query, texts.data);
		if (proxies) {
			common += got;
		} else if (can_be_said(asked, bound, &query)) {
			common++;
			if (!got)
				fail_flow("less than both allow", &query, texts.data);
		}
	}
	return common;
}

Test(policy_intersect, allows_what_both_allow_and_no_more)
{
	size_t common = 0;

	for (uint64_t seed = 1; seed <= PAIRS; seed++)
		common += check_pair(seed, false);
	cr_assert_gt(common, PAIRS * FLOWS / 20);
}

Test(policy_intersect, allows_no_more_through_proxies)
{
	size_t common = 0;

	for (uint64_t seed = 1; seed <= PAIRS; seed++)
		common += check_pair(seed, true);
	cr_assert_gt(common, PAIRS * FLOWS / 50);
}

Test(policy_intersect, a_policy_under_itself_loses_nothing)
{
	for (uint64_t i = 1; i <= PAIRS; i++) {
		uint64_t seed = i;
		_cleanup_free_ char *text = make_text(&seed, (struct flavour){ .proxies = true });
		_cleanup_policy_ struct policy *both = sample_compile(text);

		cr_assert_eq(policy_intersect(&both, sample_compile(text), "the bound", NULL), 0);
		cr_assert_eq(both->bounding->cut_count, 0, "%s\n%s", both->bounding->cuts[0], text);
		cr_assert_str_eq(both->digest_text, both->bounding->asked->digest_text, "%s", text);
	}
}

/* With no gain, no flow may pass that the base stops. Returns whether there was none. */
static bool check_gains(uint64_t seed, const char *base_text, const char *text)
{
	_cleanup_policy_ struct policy *base = sample_compile(base_text),
				       *own = sample_compile(text);
	_cleanup_remarks_ struct remarks gains = {};

	policy_list_gains(base, own, &gains);
	for (int i = 0; i < FLOWS && !gains.count; i++) {
		struct address address;
		struct flow_query query = make_flow(&seed, true, &address);

		if (passes(own, &query) && !passes(base, &query))
			cr_assert_fail("%s port %u, from %s, to %s\n%s\n%s",
			               address_format(&address).text, query.port,
			               query.resolved_from, query.target, base_text, text);
	}
	return !gains.count;
}

Test(policy_gains, none_is_missed_when_a_rule_comes_or_goes)
{
	size_t harmless = 0;

	for (uint64_t i = 1; i <= UINT64_C(3) * PAIRS; i++) {
		uint64_t seed = i;
		_cleanup_free_ char *text = make_text(&seed, (struct flavour){ .proxies = true });
		_cleanup_buffer_ struct buffer more = {};

		buffer_printf(&more, "%s", text);
		add_rule(&seed, true, &more);
		cr_assert(check_gains(seed, text, text), "%s", text);
		harmless += check_gains(seed, text, more.data) + check_gains(seed, more.data, text);
	}
	cr_assert_gt(harmless, 2 * PAIRS);
}
