/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/phases.h"
#include "policy-compiler/change.h"
#include "policy-compiler/intersect.h"
#include "tests/unit/policy/sample.h"

#define TWO "phases: [{name: setup, run: [npm, ci]}, agent]\n"

static void expect_same(const struct policy *policy, const char *text)
{
	_cleanup_policy_ struct policy *expected = sample_compile(text);

	cr_expect_str_eq(policy->digest_text, expected->digest_text, "%s", text);
}

Test(policy_phases, each_is_the_policy_with_only_its_rules)
{
	_cleanup_policy_ struct policy *policy = sample_compile_files(FILES(
		"p.yaml",
		V1 "phases: [{name: Setup, run: make, extends: [npm, both]}, {name: agent, "
		   "extends: both}, idle]\n"
		   "egress:\n  ignore: [npm]\n"
		   "  allow: [name: all, {name: late, upload: 1MiB, phases: [AGENT, idle]}]\n",
		"/profiles/npm.yaml", ALLOW("name: npm") "env: {set: {A: b}}\n",
		"/profiles/both.yaml",
		ALLOW("name: both, {name: part, phases: agent}") "env: {set: {B: c}}\n"));

#define REST "env: {set: {A: b, B: c}}\n"
	cr_assert_eq(policy->phase_count, 3);
	cr_expect_eq(policy_command_stage(policy), 1);
	cr_expect_str_eq(policy->phases[0].run[2], "make");
	expect_same(policy_stage(policy, 0), ALLOW("name: all, name: npm, name: both") REST);
	expect_same(policy_stage(policy, 1),
	            V1 "egress: {ignore: npm, allow: [name: all, name: both, name: part, {name: "
	               "late, upload: 1MiB}]}\n" REST);
	expect_same(policy_stage(policy, 2), V1
	            "egress: {ignore: npm, allow: [name: all, {name: late, upload: 1MiB}]}\n" REST);
}

Test(policy_phases, a_file_for_one_phase_and_for_all_is_for_all)
{
	_cleanup_policy_ struct policy *policy =
		sample_compile_files(FILES("p.yaml", V1 "extends: [q.yaml, npm]\n", "q.yaml",
	                                   V1 "phases: [{name: a, extends: npm}, b]\n",
	                                   "/profiles/npm.yaml", ALLOW("name: npm")));

	expect_same(policy_stage(policy, 1), ALLOW("name: npm"));
}

Test(policy_phases, a_later_file_adds_to_them_by_name)
{
	_cleanup_policy_ struct policy *policy = sample_compile_files(
		FILES("p.yaml", V1 "extends: q.yaml\nphases: [first, {name: b, time: 1m}, last]\n",
	              "q.yaml", V1 "phases: [{name: a, time: 1s}, {name: b, time: 2s}]\n"));

	expect_same(policy, V1 "phases: [{name: a, time: 1s}, first, {name: b, time: 1m}, last]\n");
}

Test(policy_phases, the_digest_covers_them)
{
	static const char *const texts[] = {
		ALLOW("name: a"),
		ALLOW("name: a") "phases: [setup, agent]\n",
		ALLOW("name: a") "phases: [agent, setup]\n",
		ALLOW("name: a") "phases: [{name: setup, time: 1s}, agent]\n",
		ALLOW("name: a") "phases: [{name: setup, ended_by: host}, agent]\n",
		ALLOW("name: a") "phases: [{name: setup, run: [npm ci]}, agent]\n",
		ALLOW("name: a") TWO,
		ALLOW("{name: a, phases: setup}") TWO,
		ALLOW("{name: a, phases: agent}") TWO,
		V1 "egress: {on_violation: deny}\n",
		V1 "egress: {on_violation: ask}\n",
	};

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		for (size_t j = 0; j < i; j++) {
			_cleanup_policy_ struct policy *a = sample_compile(texts[i]),
						       *b = sample_compile(texts[j]);

			cr_expect_str_neq(a->digest_text, b->digest_text, "%zu, %zu", i, j);
		}
	}
}

Test(policy_phases, a_bound_cuts_each_and_a_held_one_outlives_the_whole)
{
	struct policy *whole =
		sample_compile(ALLOW("{name: a, phases: setup}, {name: b, phases: setup}, {name: "
	                             "c, phases: agent}, {name: d, phases: agent}") TWO);
	_cleanup_policy_ struct policy *held = NULL;
	struct error err;

	cr_assert_eq(policy_intersect(&whole, sample_compile(ALLOW("name: a, name: c, name: d")),
	                              "one", &err),
	             0);
	cr_assert_eq(policy_intersect(&whole, sample_compile(ALLOW("name: a, name: b, name: c")),
	                              "two", &err),
	             0);
	held = policy_hold_phase(whole, 1);
	policy_free(whole);
	expect_same(policy_stage(held->whole, 0), ALLOW("name: a"));
	expect_same(held, ALLOW("name: c"));
	cr_expect_str_eq(policy_own_phase(held)->name, "agent");
}

Test(policy_phases, a_bound_has_none_and_decides_on_asking)
{
	struct policy *policy = sample_compile(V1 "egress: {on_violation: ask}\n");
	struct error err;

	cr_assert_eq(policy_intersect(&policy, sample_compile(V1 "egress: {on_violation: audit}\n"),
	                              "one", &err),
	             0);
	expect_same(policy, V1 "egress: {on_violation: ask}\n");
	cr_assert_eq(policy_intersect(&policy, sample_compile(V1), "two", &err), 0);
	expect_same(policy, V1);
	cr_expect_lt(policy_intersect(&policy, sample_compile(V1 TWO), "three", &err), 0);
	cr_expect(strstr(err.message, "cannot have phases"), "%s", err.message);
}

Test(policy_phases, a_running_sandbox_keeps_them)
{
	_cleanup_policy_ struct policy *old = sample_compile(ALLOW("{name: a, phases: setup}") TWO);
	_cleanup_policy_ struct policy *rules = sample_compile(ALLOW("name: b") TWO);
	_cleanup_policy_ struct policy *none = sample_compile(ALLOW("name: a"));

	cr_expect_null(policy_fixed_difference(policy_stage(old, 1), policy_stage(rules, 1)));
	cr_expect_str_eq(policy_fixed_difference(policy_stage(old, 1), none), "phases");
}

Test(policy_phases, a_label_in_a_later_one_has_taint_followed_from_the_start)
{
	_cleanup_policy_ struct policy *policy =
		sample_compile(ALLOW("{name: a, labels: untrusted, phases: agent}") TWO);

	cr_expect_not_null(policy_stage(policy, 0)->detect.taint);
	cr_expect_null(policy_fixed_difference(policy_stage(policy, 0), policy_stage(policy, 1)));
}

Test(policy_phases, errors)
{
	static const char other[] = V1 "phases: [z]";
	static const char *const cases[][3] = {
		{ ALLOW("{name: a, phases: setpu}") TWO,
		  "p.yaml:2:", "its phases are setup, agent" },
		{ ALLOW("{name: a, phases: a}"), "p.yaml:2:", "lists none" },
		{ ALLOW("{name: a, phases: []}") TWO, "p.yaml:2:", "is empty" },
		{ V1 "phases: [a, b, a]", "p.yaml:2:", "cannot follow" },
		{ V1 "phases: [a, a]", "p.yaml:2:", "cannot follow" },
		{ V1 "phases: [a b]", "p.yaml:2:", "cannot name a phase" },
		{ V1 "phases: [{run: a}]", "p.yaml:2:", "needs a 'name'" },
		{ V1 "phases: [{name: a, run: []}, b]", "p.yaml:2:", "takes a script" },
		{ V1 "phases: [{name: a, run: [[b]]}, b]", "p.yaml:2:", "a single value" },
		{ V1 "phases: [{name: a, run: b}]", "p.yaml:2:", "a phase after it" },
		{ V1 "phases: [a, {name: b, run: c}, d]", "p.yaml:2:", "has started in 'a'" },
		{ V1 "phases: [{name: a, run: b, ended_by: host}, c]", "p.yaml:2:", "ends when" },
		{ V1 "phases: [a, b, c, d, e, f, g, h, i]", "p.yaml:2:", "8 phases" },
		{ V1 "phases: [{name: a, extends: q.yaml}]", "q.yaml:2:", "cannot have phases" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		sample_expect_error(FILES("p.yaml", cases[i][0], "q.yaml", other), cases[i][1],
		                    cases[i][2]);
}

Test(policy_phases, random_ones_under_a_bound_are_their_own_rules_under_it)
{
	static const char *const rules[] = {
		"name: a",
		"name: a, ports: [80, 443]",
		"name: a, tls: false",
		"name: b, upload: 1KiB",
		"name: b, stays_open: true",
		"cidr: 10.0.0.0/8",
		"cidr: 10.1.0.0/16, ports: 22",
	};
	static const char *const lists[] = { "", ", phases: x", ", phases: y", ", phases: [x, y]" };
	uint64_t seed = 8;
	struct error err;

	for (int round = 0; round < 300; round++) {
		struct buffer texts[4] = {}; /* of x, of y, of the whole and of the bound */
		struct policy *policies[3];

		for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
			buffer_printf(&texts[i], V1 "%segress:\n  allow:\n",
			              i == 2 ? "phases: [x, y]\n" : "");
		for (int n = 0; n < 5; n++) {
			const char *rule = SAMPLE_PICK(&seed, rules);
			unsigned int mask = sample_random(&seed, ARRAY_SIZE(lists));

			for (unsigned int i = 0; i < 2; i++)
				if (!mask || mask & 1u << i)
					buffer_printf(&texts[i], "  - {%s}\n", rule);
			buffer_printf(&texts[2], "  - {%s%s}\n", rule, lists[mask]);
			buffer_printf(&texts[3], "  - {%s}\n", SAMPLE_PICK(&seed, rules));
		}
		for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
			policies[i] = sample_compile(texts[i].data);
			cr_assert_eq(policy_intersect(&policies[i], sample_compile(texts[3].data),
			                              "it", &err),
			             0);
		}
		for (size_t i = 0; i < 2; i++)
			cr_assert_str_eq(policy_stage(policies[2], i)->digest_text,
			                 policies[i]->digest_text, "%s", texts[2].data);
		for (size_t i = 0; i < ARRAY_SIZE(policies); i++)
			policy_free(policies[i]);
		for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
			buffer_free(&texts[i]);
	}
}
