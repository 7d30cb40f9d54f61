/* SPDX-License-Identifier: Apache-2.0 */
/* Reference values under a bound: evidence must meet both sides, whichever is the bound. */
#include "policy-compiler/confidential.h"

#include "policy-compiler/change.h"
#include "policy-compiler/intersect.h"
#include "tests/unit/policy/sample.h"

#define ROUNDS 400

static void random_text(uint64_t *seed, struct buffer *out)
{
	static const char *const terms[][4] = {
		{ "platform: snp", "platform: snp", "platform: snp", "platform: snp" },
		{ "", "measurements: {host_data: " HEX64("a") "}",
		  "measurements: {host_data: [" HEX64("a") ", " HEX64("b") "]}",
		  "measurements: {host_data: " HEX64("b") "}" },
		{ "", "tcb: {snp: 1}", "tcb: {snp: 2, tee: 1}", "tcb: {microcode: 3, tee: 2}" },
		{ "", "", "allow_debug: true", "require_collateral: true" },
		{ "", "gpu: {signers: " HEX64("a") ", models: [x, y]}",
		  "gpu: {signers: [" HEX64("a") ", " HEX64("b") "], count: 2}",
		  "gpu: {signers: " HEX64("a") ", models: z, vbios: v}" },
	};

	buffer_printf(out, V1 "confidential:\n");
	for (size_t i = 0; i < ARRAY_SIZE(terms); i++)
		buffer_printf(out, "  %s\n", SAMPLE_PICK(seed, terms[i]));
}

/* NULL if they have nothing in common. */
static struct policy *under(const char *asked, const char *bound)
{
	struct policy *policy = sample_compile(asked);
	struct error err;

	if (policy_intersect(&policy, sample_compile(bound), "the ceiling", &err) < 0)
		cr_assert(strstr(err.message, "in common"), "%s", err.message);
	return policy;
}

Test(policy_confidential, a_meeting_lies_within_both_sides)
{
	size_t met = 0, narrowed = 0;
	uint64_t seed = 1;

	for (int round = 0; round < ROUNDS; round++) {
		_cleanup_buffer_ struct buffer a = {}, b = {};
		_cleanup_policy_ struct policy *forth = NULL, *back = NULL;
		const struct policy *asked, *bound;

		random_text(&seed, &a);
		random_text(&seed, &b);
		forth = under(a.data, b.data);
		back = under(b.data, a.data);
		cr_assert_eq(!forth, !back, "%s%s", a.data, b.data);
		if (!forth || !back)
			continue;
		asked = forth->bounding->asked;
		bound = forth->bounding->bound;
		cr_assert_str_eq(forth->digest_text, back->digest_text, "%s%s", a.data, b.data);
		cr_assert(confidential_is_within(forth->confidential, asked->confidential));
		cr_assert(confidential_is_within(forth->confidential, bound->confidential));
		cr_assert_eq(confidential_is_within(asked->confidential, bound->confidential),
		             !strcmp(forth->digest_text, asked->digest_text));
		met++;
		narrowed += forth->bounding->cut_count;
	}
	cr_assert(narrowed && narrowed < met && met < ROUNDS, "%zu of %zu", narrowed, met);
}

Test(policy_confidential, the_platform_is_snp_or_tdx_and_stays)
{
	static const char snp[] = V1 "confidential: {platform: snp}";
	static const char tdx[] = V1 "confidential: {platform: tdx}";
	_cleanup_policy_ struct policy *old = sample_compile(snp), *new = sample_compile(tdx);
	_cleanup_policy_ struct policy *plain = sample_compile(V1), *both = under(snp, tdx);

	cr_assert_null(both);
	cr_assert_str_eq(policy_fixed_difference(old, new), "confidential");
	cr_assert_str_eq(policy_fixed_difference(old, plain), "confidential");
	sample_expect_error(FILES("p.yaml", V1 "confidential: {platform: nitro}"), "p.yaml:2",
	                    "snp or tdx");
	sample_expect_error(FILES("p.yaml", V1 "confidential:"), "p.yaml:2", "'platform'");
}
