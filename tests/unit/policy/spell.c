/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/spell.h"

#include "policy-compiler/review/gains.h"
#include "tests/unit/policy/sample.h"

Test(policy_spell, quoted_text_is_ascii_and_reads_back)
{
	static const char *const texts[] = { "null", "a: \"b\" \\ #", "\t\n\x7f", "\u00e9\u2028",
		                             "\U0001f980" };

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		_cleanup_policy_ struct policy *policy = NULL;
		_cleanup_buffer_ struct buffer quoted = {}, plain = {}, text = {};

		spell_quoted(&quoted, texts[i]);
		spell_plain(&plain, quoted.data);
		cr_assert_str_eq(plain.data, quoted.data);
		buffer_printf(&text, V1 "env: {set: {A: %s}}", quoted.data);
		policy = sample_compile(text.data);
		cr_assert_str_eq(policy->environment->value, texts[i]);
	}
}

Test(policy_spell, a_lost_detector_is_described_without_a_place)
{
	_cleanup_policy_ struct policy *before = sample_compile(V1 "detect: {mass_deletion: kill}");
	_cleanup_policy_ struct policy *after = sample_compile(V1);
	_cleanup_remarks_ struct remarks gains = {};

	policy_list_gains(before, after, &gains);
	cr_assert_eq(gains.count, 1);
	cr_assert_str_eq(
		gains.items->text,
		"do some of what sets off detect.mass_deletion: {response: kill, files: 40}");
	cr_assert_eq(gains.items->place.line, 2);
}
