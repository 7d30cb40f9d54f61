/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/models.h"
#include "policy-compiler/change.h"
#include "policy-compiler/intersect.h"
#include "policy-compiler/review/gains.h"
#include "tests/unit/policy/sample.h"

#define HEX "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcde"
#define ONE "sha256:" HEX "a"
#define TWO "sha256:" HEX "b"
#define MODELS(entries) V1 "models: [" entries "]\n"

Test(policy_models, have_one_canonical_form)
{
	_cleanup_policy_ struct policy *policy = sample_compile_files(FILES(
		"p.yaml", MODELS("{name: library/B, digest: 'SHA256:" HEX "A'}") "extends: q.yaml",
		"q.yaml", MODELS("'b:latest@" ONE "', {name: 'a@" TWO "'}")));

	cr_expect(sample_is(policy, MODELS("'a@" TWO "', 'b@" ONE "'")));
	cr_expect_not(sample_is(policy, MODELS("'a@" ONE "', 'b@" TWO "'")));
	cr_expect_not(sample_is(policy, MODELS("'a:1@" TWO "', 'b@" ONE "'")));
}

Test(policy_models, errors)
{
	static const char *const cases[][2] = {
		{ MODELS("m"), "needs a 'digest'" },
		{ MODELS("{name: m}"), "needs a 'digest'" },
		{ MODELS("{digest: '" ONE "'}"), "needs a 'name'" },
		{ MODELS("{name: m, digest: 0123456789ab}"), "is no digest" },
		{ MODELS("{name: 'm@" ONE "', digest: '" ONE "'}"), "has a digest already" },
		{ MODELS("'../m@" ONE "'"), "cannot name a model" },
		{ MODELS("'m@" ONE "', 'M@" TWO "'"), "has another digest at p.yaml:2" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		sample_expect_error(FILES("p.yaml", cases[i][0]), "p.yaml:2:", cases[i][1]);
}

/* Each of three names is left out, or has one of two digests. */
static struct policy *numbered(unsigned int number)
{
	_cleanup_buffer_ struct buffer text = {};

	buffer_printf(&text, V1 "models:\n");
	for (int name = 'a'; number; name++, number /= 3)
		if (number % 3)
			buffer_printf(&text, " - %c@%s\n", name, number % 3 == 1 ? ONE : TWO);
	return sample_compile(text.data);
}

Test(policy_models, a_bound_that_names_any_leaves_just_those_of_both)
{
	for (unsigned int pair = 0; pair < 27 * 27; pair++) {
		_cleanup_policy_ struct policy *met = numbered(pair / 27);
		_cleanup_remarks_ struct remarks gains = {}, losses = {};
		const struct policy *asked = met, *bound;
		size_t common = 0;

		cr_assert_eq(policy_intersect(&met, numbered(pair % 27), "it", NULL), 0);
		bound = met->bounding->bound;
		for (unsigned int a = pair / 27, b = pair % 27; a; a /= 3, b /= 3)
			common += a % 3 && (a % 3 == b % 3 || !(pair % 27));
		policy_list_gains(asked, met, &gains);
		if (bound->models.count)
			policy_list_gains(bound, met, &gains);
		policy_list_gains(met, asked, &losses);
		cr_assert(met->models.count == common && !gains.count, "%u", pair);
		cr_assert_eq(losses.count, asked->models.count - common);
		cr_assert_eq(met->bounding->cut_count, losses.count);
		cr_assert_str_eq(policy_fixed_difference(asked, met) ?: "",
		                 losses.count ? "models" : "");
	}
}
