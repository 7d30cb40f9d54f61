/* SPDX-License-Identifier: Apache-2.0 */
/* Rules around a broker, budgets, and what may change once egress is narrowed. */
#include "policy-compiler/change.h"
#include "policy-compiler/narrowed.h"
#include "tests/unit/policy/sample.h"

#define BROKERED(keys) "{name: m.example, broker: {requests: [GET /]}" keys "}"
#define BESIDE(keys, other) V1 "egress:\n allow:\n - " BROKERED(keys) "\n - " other "\n"
#define PROXY "\n - {cidr: 10.0.0.3, ports: 3128, proxy: true}"
#define UNREAD "checks no server name"

Test(policy_detours, are_refused_with_the_reason)
{
	static const char *const cases[][3] = {
		{ BESIDE("", "{name: m.example, ports: 8443}"), "5:4", "would lead around it" },
		{ BESIDE("", "{name: m.example, tls: false}"), "5:4", "would lead around it" },
		{ BESIDE("", "{cidr: 192.0.2.7}"), "5:4", UNREAD },
		{ BESIDE("", "{cidr: '::/0', ports: 443, protocol: udp}"), "5:4", UNREAD },
		{ BESIDE("", "{name: a.example, tls: false}"), "5:4", UNREAD },
		{ BESIDE(", cidr: 10.0.0.0/8", "{cidr: 10.1.0.0/16}"), "5:4", UNREAD },
		{ BESIDE("", "{name: a.example, cidr: 10.1.2.3, tls: false}" PROXY), "5:4",
		  UNREAD },
		{ BESIDE("", "{name: a.example}") " on_violation: audit", "4:4", "use 'deny'" },
		{ BESIDE("", "{name: a.example}") "permit: {any_public_name: {tls: false}}", "4:4",
		  "permit other ports" },
		{ BESIDE(", ports: 1-33", "{name: a.example}"), "4:4", "the limit is 32" },
		{ BESIDE("", "{name: a.example, upload: {response: alert}}"),
		  "5:", "needs 'limit'" },
		{ BESIDE("", "{name: a.example, upload: 0}"), "5:", "not a size" },
		{ BESIDE("", "{cidr: 10.0.0.3, ports: 1, proxy: true, stays_open: true}"), "5:4",
		  "move 'stays_open'" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char place[32];

		snprintf(place, sizeof(place), "p.yaml:%s", cases[i][1]);
		sample_expect_error(FILES("p.yaml", cases[i][0]), place, cases[i][2]);
	}
}

Test(policy_detours, that_cannot_be_closed_are_named)
{
	static const char *const cases[][2] = {
		{ BESIDE("", "{cidr: 10.0.0.0/8}"), NULL },
		{ BESIDE("", "{cidr: 169.254.169.254}"), NULL },
		{ BESIDE("", "{name: m.example}"), NULL },
		{ BESIDE(", cidr: 192.0.2.0/24", "{cidr: 198.51.100.0/24}"), NULL },
		{ BESIDE(", cidr: 10.0.0.0/8", "{name: a.example}"), NULL },
		{ BESIDE(", cidr: 10.0.0.0/8", "{name: a.example}" PROXY), "under another name" },
		{ BESIDE("", "{name: a.example}"), "under another name" },
		{ BESIDE("", "{cidr: 0.0.0.0/0, ports: 80}"), "on another port" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_policy_ struct policy *policy = sample_compile(cases[i][0]);
		_cleanup_buffer_ struct buffer text = {};

		policy_describe_detours(policy, &text);
		cr_expect(cases[i][1] ? text.size && strstr(text.data, cases[i][1]) : !text.size,
		          "case %zu: %s", i, text.data);
	}
}

Test(policy_budgets, one_destination_has_one_budget)
{
	static const char *const texts[] = {
		ALLOW("{name: a, upload: 2MiB}, {name: a, upload: {limit: 1024k, response: "
		      "alert}}"),
		ALLOW("{name: a, stays_open: false}, {name: a, upload: {limit: 1MiB, response: "
		      "kill}}"),
		ALLOW("{name: a, upload: {limit: 1MiB, response: freeze}}"),
		ALLOW("{name: a, upload: 2MiB}"),
		ALLOW("{name: a, stays_open: true}"),
		ALLOW("{name: a}"),
	};
	_cleanup_policy_ struct policy *plain = sample_compile(ALLOW("{name: a, upload: 1MiB}"));

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		_cleanup_policy_ struct policy *policy = sample_compile(texts[i]);

		cr_expect_eq(!strcmp(policy->digest_text, plain->digest_text), i < 2, "%s",
		             texts[i]);
		cr_expect_null(policy_fixed_difference(plain, policy));
	}
}

Test(policy_budgets, are_limited_in_number)
{
	_cleanup_buffer_ struct buffer text = {};

	buffer_printf(&text, V1 "egress:\n allow:\n");
	for (int i = 0; i < METERS_MAX; i++)
		buffer_printf(&text, " - {name: a%d.example, upload: 1k}\n", i);
	policy_free(sample_compile(text.data));
	buffer_printf(&text, " - {name: b.example, upload: 1k}\n");
	sample_expect_error(FILES("p.yaml", text.data), "p.yaml:36:4", "the limit is 32");
}

Test(policy_narrowed, no_later_policy_keeps_more_open)
{
	static const struct {
		const char *text;
		bool reopens;
	} cases[] = {
		{ ALLOW("{name: a, stays_open: true}, {name: c}, {cidr: 0.0.0.0/0}"), false },
		{ ALLOW("{cidr: 10.1.0.0/16, ports: 22, stays_open: true}"), false },
		{ ALLOW("{name: b, stays_open: true}"), true },
		{ ALLOW("{name: a, ports: 444, stays_open: true}"), true },
		{ ALLOW("{name: a, tls: false, stays_open: true}"), true },
		{ ALLOW("{name: a, cidr: 10.0.0.0/8, stays_open: true}"), true },
		{ ALLOW("{cidr: 10.1.2.3, stays_open: true}"), true },
		{ ALLOW("{cidr: 10.0.0.0/7, stays_open: true}"), true },
		{ ALLOW("{name: m.example, stays_open: true}"), true },
		{ ALLOW("{name: a, stays_open: true}, {cidr: 192.0.2.7, ports: 1, proxy: true}"),
		  true },
	};
	_cleanup_policy_ struct policy *old = sample_compile(
		ALLOW("{name: a, ports: [443, 8443], stays_open: true}, {name: b},"
	              "{cidr: 10.0.0.0/8, stays_open: true}," BROKERED(", stays_open: true")));

	cr_expect_null(policy_reopening_rule(old, old));
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_policy_ struct policy *new = sample_compile(cases[i].text);

		cr_expect_eq(!!policy_reopening_rule(old, new), cases[i].reopens, "%s",
		             cases[i].text);
	}
}
