/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/services.h"
#include "base/alloc.h"
#include "policy-compiler/change.h"
#include "policy-compiler/evaluate.h"
#include "policy-compiler/intersect.h"
#include "policy-compiler/review/gains.h"
#include "tests/unit/policy/sample.h"

#define SERVE(clients) V1 "ingress: {services: {name: llm, port: 80, clients: [" clients "]}}\n"
#define OWN "llm.sandbox.internal"
#define USE(name) ALLOW("{name: " name ", ports: 80}")
#define PERMIT(scope) V1 "permit: {services: " scope "}\n"

Test(policy_services, have_one_canonical_form)
{
	_cleanup_policy_ struct policy *policy = sample_compile(SERVE("{tenant: a}, same_tenant"));
	_cleanup_policy_ struct policy *other = sample_compile(SERVE("{user: a}, same_tenant"));

	cr_expect(sample_is(policy,
	                    V1 "ingress: {services: [{name: LLM, port: 80, clients: Same_Tenant}, "
	                       "{name: llm, port: 80, clients: [{tenant: a}, {tenant: a}]}]}"));
	cr_expect_not(sample_is(policy, SERVE("{tenant: A}, same_tenant")));
	cr_expect_str_eq(policy_fixed_difference(policy, other), "ingress.services");
}

Test(policy_services, mistakes_are_explained)
{
	static const char *const cases[][3] = {
		{ SERVE(""), "2:21", "needs all three" },
		{ SERVE("{}"), "2:53", "is empty" },
		{ SERVE("web"), "2:53", "same_tenant" },
		{ SERVE("{tenant: '*'}"), "2:62", "no wildcard" },
		{ SERVE("{digest: 12}"), "2:62", "64 hex digits" },
		{ V1 "ingress: {services: {name: a.b, port: 1, clients: same_tenant}}", "2:28",
		  "has a dot" },
		{ ALLOW("{name: " OWN "}"), "2:18", "needs its port" },
		{ ALLOW("{name: " OWN ", ports: 1, cidr: 10.0.0.0/8}"), "2:18", "plain TCP" },
		{ ALLOW("{name: " OWN ", ports: 1, proxy: true}"), "2:18", "plain TCP" },
		{ ALLOW("{name: " OWN ", ports: 1, tls: true}"), "2:18", "plain TCP" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_free_ char *place = xasprintf("p.yaml:%s", cases[i][1]);

		sample_expect_error(FILES("p.yaml", cases[i][0]), place, cases[i][2]);
	}
}

Test(policy_services, a_bound_has_to_list_or_permit_them)
{
	static const char *const cases[][3] = {
		{ USE(OWN), USE(OWN), USE(OWN) },
		{ USE(OWN), V1 "permit: {any_public_name: {tls: false, ports: 80}}", V1 },
		{ USE(OWN), V1 "egress: {on_violation: audit}", V1 },
		{ USE(OWN), ALLOW("{cidr: 0.0.0.0/0}"), V1 },
		{ USE(OWN), PERMIT("same_tenant"), USE(OWN) },
		{ USE(OWN), PERMIT("any_tenant") "egress: {ignore: " OWN "}",
		  V1 "egress: {ignore: " OWN "}" },
		{ USE("llm.b.sandbox.internal"), PERMIT("same_tenant"), V1 },
		{ USE("llm.b.sandbox.internal"), PERMIT("any_tenant"),
		  USE("llm.b.sandbox.internal") },
		{ USE("a.example"), PERMIT("any_tenant"), V1 },
		{ SERVE("same_tenant"), V1, V1 },
		{ SERVE("{task: t}, {tenant: b}"), PERMIT("same_tenant"), SERVE("{task: t}") },
		{ SERVE("{tenant: b}"), PERMIT("any_tenant"), SERVE("{tenant: b}") },
		{ SERVE("{task: t}"), SERVE("{user: u}, {tenant: b}"),
		  SERVE("{task: t, user: u}") },
		{ V1, SERVE("same_tenant"), V1 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_policy_ struct policy *got = sample_under(cases[i][0], cases[i][1]);

		cr_expect(sample_is(got, cases[i][2]), "case %zu", i);
		cr_expect_eq(!got->bounding->cut_count, !strcmp(cases[i][0], cases[i][2]),
		             "case %zu", i);
	}
}

Test(policy_services, a_rule_leads_to_its_door_alone)
{
	_cleanup_policy_ struct policy *policy =
		sample_compile(V1 "egress: {on_violation: audit, allow: [{name: " OWN
	                          ", ports: 80}, {cidr: 0.0.0.0/0}, "
	                          "{cidr: 10.0.0.1, ports: 3128, proxy: true}]}");
	const struct address door = service_name_address(OWN),
			     other = service_name_address("b" OWN);
	const struct address outside = address_from_ipv4(NET32(0xc0000201));

	cr_expect(policy_name_may_use(policy, OWN, &door));
	cr_expect_not(policy_name_may_use(policy, OWN, &other) ||
	              policy_name_may_use(policy, OWN, &outside));
	cr_expect_eq(policy_evaluate_flow(policy,
	                                  &(struct flow_query){ .resolved_from = OWN, .port = 80 })
	                     .action,
	             ACTION_ALLOW);
	cr_expect_eq(policy_evaluate_flow(policy,
	                                  &(struct flow_query){ .resolved_from = OWN, .port = 81 })
	                     .action,
	             ACTION_DENY);
	cr_expect_eq(policy_evaluate_flow(
			     policy, &(struct flow_query){ .resolved_from = "b" OWN, .port = 80 })
	                     .action,
	             ACTION_DENY);
	cr_expect_null(policy_evaluate_tunnel(
			       policy, &(struct flow_query){ .target = OWN, .target_port = 80 })
	                       .rule);
}

static char *random_services(uint64_t *seed)
{
	struct buffer text = {};

	buffer_printf(&text, V1 "ingress: {services: [");
	for (uint32_t count = sample_random(seed, 6); count--;) {
		size_t bare;

		buffer_printf(&text, "{name: llm, port: %u, clients: {",
		              80 + !sample_random(seed, 4));
		bare = text.size;
		for (enum client_trait trait = 0; trait < CLIENT_DIGEST; trait++)
			if (!sample_random(seed, 3))
				buffer_printf(&text, "%s: %c, ", client_trait_keys[trait],
				              'a' + sample_random(seed, 2));
		buffer_printf(&text, "%s}}, ", text.size == bare ? "tenant: a" : "");
	}
	buffer_printf(&text, "]}");
	return buffer_take(&text);
}

/* Bit N: whether the Nth of all clients is admitted, by a server of the tenant "c". */
static uint64_t admitted(const struct policy *policy)
{
	static const char *const values[] = { "a", "b", "c" };
	uint64_t set = 0;

	for (unsigned int n = 0; n < 48; n++) {
		const char *const client[CLIENT_TRAITS] = { values[n / 16], values[n & 1],
			                                    values[n >> 1 & 1], values[n >> 2 & 1],
			                                    "" };
		const struct service_entry *entry =
			policy_admit_client(policy, "c", "llm", 80 + (n >> 3 & 1), client);

		if (entry)
			cr_assert_str_eq(entry->client[CLIENT_TENANT] ?: "c",
			                 client[CLIENT_TENANT]);
		set |= (uint64_t)!!entry << n;
	}
	return set;
}

Test(policy_services, an_intersection_admits_whom_both_do_and_a_diff_misses_nobody)
{
	for (uint64_t round = 1; round <= 300; round++) {
		uint64_t seed = round;
		_cleanup_free_ char *first = random_services(&seed),
				    *second = random_services(&seed);
		_cleanup_policy_ struct policy *a = sample_compile(first),
					       *b = sample_compile(second);
		_cleanup_policy_ struct policy *both = sample_under(first, second);
		_cleanup_(remarks_free) struct remarks gains = {};

		cr_assert_eq(admitted(both), admitted(a) & admitted(b), "%s\n%s", first, second);
		policy_list_gains(a, b, &gains);
		cr_assert(gains.count || !(admitted(b) & ~admitted(a)), "%s\n%s", first, second);
	}
}
