/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/state.h"
#include "policy-compiler/change.h"
#include "policy-compiler/intersect.h"
#include "policy-compiler/review/gains.h"
#include "tests/unit/policy/sample.h"

#define STATE(entries) V1 "state: [" entries "]\n"
#define ASKED STATE("{name: t, paths: [~/.t, ~/.u], login: ~/.t/key, size: 2MiB, scope: user}")

Test(policy_state, has_one_canonical_form)
{
	_cleanup_policy_ struct policy *policy = sample_compile_files(
		FILES("p.yaml",
	              STATE("{name: T, paths: [~/.t/, ~/.u/x], scope: User}") "extends: q.yaml\n",
	              "q.yaml", STATE("{name: t, paths: [~/.u, ~/.t/a], size: 2048KiB}")));

	cr_expect(sample_is(policy, ASKED));
	cr_expect_not(sample_is(policy, STATE("{name: t, paths: [~/.t, ~/.u], size: 2MiB}")));
	cr_expect_not(sample_is(policy, STATE("{name: t, paths: [~/.t, ~/.u], scope: user}")));
	cr_expect_not(sample_is(policy, STATE("{name: t, paths: ~/.t, size: 2MiB, scope: user}")));
}

Test(policy_state, errors)
{
	static const char *const cases[][2] = {
		{ STATE("{paths: ~/a}"), "needs a 'name'" },
		{ STATE("{name: ../a, paths: ~/a}"), "cannot name a state" },
		{ STATE("{name: a}"), "has no 'paths'" },
		{ STATE("{name: a, paths: /etc}"), "parts of the home" },
		{ STATE("{name: a, paths: ~/}"), "parts of the home" },
		{ STATE("{name: a, paths: ~/../b}"), "leads out" },
		{ STATE("{name: a, paths: ~/a, login: ~/b}"), "in none of" },
		{ STATE("{name: a, paths: ~/a}, {name: b, paths: ~/a/b}"), "'a' keeps '~/a/b'" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		sample_expect_error(FILES("p.yaml", cases[i][0]), "p.yaml:2:", cases[i][1]);
}

Test(policy_state, a_bound_leaves_no_gain_over_either_side)
{
	static const char *const cases[][2] = {
		{ V1, V1 },
		{ ASKED, ASKED },
		{ STATE("{name: other, paths: ~/.t}"), V1 },
		{ STATE("{name: t, paths: ~/.v}"), V1 },
		{ STATE("{name: t, paths: [~/.t/a, ~/.v], size: 1MiB}"),
		  STATE("{name: t, paths: ~/.t/a, size: 1MiB}") },
		{ V1 "permit: {state: 1GiB}\n",
		  STATE("{name: t, paths: [~/.t, ~/.u], size: 2MiB}") },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_policy_ struct policy *policy = sample_compile(ASKED);
		_cleanup_remarks_ struct remarks gains = {}, losses = {};
		bool whole = !strcmp(cases[i][1], ASKED);

		cr_assert_eq(policy_intersect(&policy, sample_compile(cases[i][0]), "it", NULL), 0);
		cr_expect(sample_is(policy, cases[i][1]), "%s", cases[i][0]);
		policy_list_gains(policy->bounding->asked, policy, &gains);
		policy_list_gains(policy, policy->bounding->asked, &losses);
		cr_expect(!gains.count && !losses.count == whole, "%s", cases[i][0]);
		cr_expect_eq(!policy->bounding->cut_count, whole);
		cr_expect_str_eq(policy_fixed_difference(policy->bounding->asked, policy) ?: "",
		                 whole ? "" : "state");
	}
}

Test(policy_ignored, a_rule_from_another_file_wins_unless_it_is_inherited)
{
	const char *quiet = V1 "egress: {ignore: [a, b, a]}\n", *open = ALLOW("name: a");
	const char *closing = V1 "extends: open.yaml\negress: {ignore: a}\n";
	const char *both = V1 "egress: {allow: {name: a}, ignore: b}\n";
	const char *const tops[] = { V1 "extends: [quiet.yaml, open.yaml]\n",
		                     V1 "extends: [open.yaml, quiet.yaml]\n",
		                     ALLOW("name: a") "extends: quiet.yaml\n" };

	for (size_t i = 0; i < ARRAY_SIZE(tops); i++) {
		_cleanup_policy_ struct policy *policy = sample_compile_files(
			FILES("p.yaml", tops[i], "quiet.yaml", quiet, "open.yaml", open));

		cr_expect(sample_is(policy, both), "%s", tops[i]);
	}
	sample_expect_error(FILES("p.yaml", closing, "open.yaml", open),
	                    "open.yaml:2:", "ignored at p.yaml:3");
}
