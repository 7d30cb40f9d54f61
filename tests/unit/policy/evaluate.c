/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/evaluate.h"
#include "schemas/address_text.h"
#include "tests/unit/policy/sample.h"

#define RULES                                                   \
	V1 "egress:\n"                                          \
	   "  allow:\n"                                         \
	   "    - name: api\n"                                  \
	   "    - {name: git, cidr: 10.1.0.0/16}\n"             \
	   "    - {name: ssh, ports: [22], tls: false}\n"       \
	   "    - {cidr: 0.0.0.0/0, ports: [8000-8100]}\n"      \
	   "    - {cidr: 192.0.2.0/24, ports: [8000-8100]}\n"   \
	   "    - {cidr: 169.254.169.254, ports: [80]}\n"       \
	   "    - {cidr: '::/0', ports: [53], protocol: udp}\n" \
	   "  ignore: [noise]\n"

struct flow_case {
	const char *address;
	const char *resolved_from;
	const char *server_name;
	int port; /* negative for UDP */
	enum action action;
	unsigned int line;
	const char *suggestion;
};

static void check(const char *text, const struct flow_case *cases, size_t count)
{
	_cleanup_policy_ struct policy *policy = sample_compile(text);

	for (const struct flow_case *c = cases; c < cases + count; c++) {
		_cleanup_buffer_ struct buffer suggestion = {};
		struct address address;
		struct flow_query query = { c->address ? &address : NULL,
			                    c->resolved_from,
			                    c->server_name,
			                    abs(c->port),
			                    c->port < 0,
			                    NULL,
			                    0 };
		struct flow_verdict verdict;

		cr_assert(!c->address || address_parse(c->address, &address));
		verdict = policy_evaluate_flow(policy, &query);
		cr_expect_eq(verdict.action, c->action, "case %td", c - cases);
		cr_expect_eq(verdict.rule ? verdict.rule->place.line : 0, c->line, "case %td",
		             c - cases);
		if (!c->suggestion)
			continue;
		cr_expect_eq(policy_suggest_rule(&query, &suggestion), !!*c->suggestion);
		cr_expect_str_eq(suggestion.data ?: "", c->suggestion, "got %s",
		                 suggestion.data ?: "");
	}
}

Test(policy_evaluate, flows)
{
	static const struct flow_case cases[] = {
		{ "192.0.2.1", "api", "api", 443, ACTION_ALLOW, 4, NULL },
		{ NULL, "api", "api", 443, ACTION_ALLOW, 4, NULL },
		{ "192.0.2.1", "api", "git", 443, ACTION_KILL, 0,
		  "- {name: git, cidr: 192.0.2.1/32, ports: [443]}" },
		{ "192.0.2.1", "api", NULL, 443, ACTION_KILL, 0,
		  "- {name: api, ports: [443], tls: false}" },
		{ "192.0.2.1", "api", "api", 444, ACTION_KILL, 0, "- {name: api, ports: [444]}" },
		{ "192.0.2.1", NULL, "api", 443, ACTION_KILL, 0, NULL },
		{ "10.1.0.1", "api", "api", 443, ACTION_KILL, 0,
		  "- {name: api, cidr: 10.1.0.1/32, ports: [443]}" },
		{ "192.0.2.1", "api", NULL, -443, ACTION_DENY, 0, NULL },
		{ "192.0.2.1", "api", NULL, -444, ACTION_KILL, 0, NULL },
		{ "10.1.0.1", NULL, "git", 443, ACTION_ALLOW, 5, NULL },
		{ NULL, "git", "git", 443, ACTION_ALLOW, 5, NULL },
		{ "10.1.0.1", "git", NULL, 443, ACTION_KILL, 0, NULL },
		{ "192.0.2.1", "git", "git", 443, ACTION_KILL, 0, NULL },
		{ "192.0.2.1", "ssh", NULL, 22, ACTION_ALLOW, 6, NULL },
		{ "198.51.100.1", NULL, NULL, 8100, ACTION_ALLOW, 7, NULL },
		{ "198.51.100.1", NULL, NULL, 8101, ACTION_KILL, 0,
		  "- {cidr: 198.51.100.1/32, ports: [8101]}" },
		{ "192.0.2.1", NULL, NULL, 8000, ACTION_ALLOW, 8, NULL },
		{ "127.0.0.1", NULL, NULL, 8000, ACTION_KILL, 0, "" },
		{ "169.254.169.254", "api", NULL, 8000, ACTION_KILL, 0,
		  "- {cidr: 169.254.169.254/32, ports: [8000]}" },
		{ "169.254.169.254", NULL, NULL, 80, ACTION_ALLOW, 9, NULL },
		{ "2001:db8::1", NULL, NULL, -53, ACTION_ALLOW, 10, NULL },
		{ "192.0.2.1", NULL, NULL, -53, ACTION_KILL, 0, NULL },
		{ NULL, "noise", "noise", 443, ACTION_DENY, 0, NULL },
		{ NULL, "api", "api", 8000, ACTION_ALLOW, 7, NULL },
		{ NULL, "other", "other", 8000, ACTION_KILL, 0, NULL },
		{ "240.204.0.1", "other", NULL, 443, ACTION_KILL, 0, "- name: other" },
		{ "240.204.0.1", "a}, {cidr: 0.0.0.0/0", NULL, 443, ACTION_KILL, 0, "" },
	};

	check(RULES, cases, ARRAY_SIZE(cases));
}

Test(policy_evaluate, audit_passes_only_public_addresses)
{
	static const struct flow_case cases[] = {
		{ NULL, "other", "other", 443, ACTION_AUDIT, 0, NULL },
		{ "192.0.2.1", NULL, NULL, 25, ACTION_AUDIT, 0, NULL },
		{ "10.0.0.1", NULL, NULL, 25, ACTION_DENY, 0, NULL },
		{ "169.254.169.254", NULL, NULL, 25, ACTION_DENY, 0, NULL },
		{ "192.0.2.1", "api", NULL, -443, ACTION_DENY, 0, NULL },
		{ NULL, "noise", "noise", 443, ACTION_DENY, 0, NULL },
	};

	check(RULES "  on_violation: audit\n", cases, ARRAY_SIZE(cases));
}

Test(policy_evaluate, names)
{
	_cleanup_policy_ struct policy *policy = sample_compile(RULES);
	struct address public, private;

	cr_assert(address_parse("192.0.2.1", &public) && address_parse("10.1.2.3", &private));
	cr_expect_eq(policy_name_status(policy, "ssh"), NAME_ALLOWED);
	cr_expect_eq(policy_name_status(policy, "noise"), NAME_IGNORED);
	cr_expect_eq(policy_name_status(policy, "x.api"), NAME_UNLISTED);
	cr_expect_eq(policy_name_status(policy, ""), NAME_UNLISTED);
	cr_expect(policy_name_may_use(policy, "api", &public));
	cr_expect_not(policy_name_may_use(policy, "api", &private));
	cr_expect(policy_name_may_use(policy, "git", &private));
	cr_expect_not(policy_name_may_use(policy, "git", &public));
}
