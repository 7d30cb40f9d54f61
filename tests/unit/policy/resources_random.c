/* SPDX-License-Identifier: Apache-2.0 */
/* `gpu`, `models`, `confidential` and services in one policy, under a tenant's and a ceiling. */
#include "policy-compiler/change.h"
#include "policy-compiler/intersect.h"
#include "policy-compiler/review/gains.h"
#include "tests/unit/policy/sample.h"

#define MODEL(name, digit) name "@sha256:" HEX64(digit)
#define SERVE(clients) "ingress: {services: [{name: llm, port: 80, clients: [" clients "]}]}"
#define USE(name) "egress: {allow: [{name: " name ".sandbox.internal, ports: [80]}]}"
#define ROUNDS 150

/* A bound without `models` sets no limit, which a comparison would call a gain. So all have it. */
static const char *const choices[][4] = {
	{ "", "gpu: {count: 0}", "gpu: {count: 1}", "gpu: {count: 2}" },
	{ "models: [" MODEL("a", "a") "]", "models: [" MODEL("a", "b") "]",
	  "models: [" MODEL("b", "b") "]", "models: [" MODEL("B", "b") ", " MODEL("a", "a") "]" },
	{ "", "confidential: {platform: snp, tcb: {snp: 1}, allow_debug: true}",
	  "confidential: {platform: snp, tcb: {snp: 2}}",
	  "confidential: {platform: snp, gpu: {signers: " HEX64("a") "}}" },
	{ "", SERVE("same_tenant"), SERVE("{task: t}"), SERVE("{tenant: x}, {user: u}") },
	{ "", USE("llm"), USE("llm"), USE("llm.x") },
};

static struct policy *make(uint64_t seed, bool backwards)
{
	const size_t count = ARRAY_SIZE(choices);
	_cleanup_buffer_ struct buffer text = {};
	const char *lines[ARRAY_SIZE(choices)];

	for (size_t i = 0; i < count; i++)
		lines[backwards ? count - 1 - i : i] = SAMPLE_PICK(&seed, choices[i]);
	buffer_printf(&text, V1);
	for (size_t i = 0; i < count; i++)
		buffer_printf(&text, "%s\n", lines[i]);
	return sample_compile(text.data);
}

static size_t count_gains(const struct policy *base, const struct policy *policy)
{
	_cleanup_remarks_ struct remarks gains = {};

	policy_list_gains(base, policy, &gains);
	return gains.count;
}

static struct policy *under(uint64_t asked, uint64_t tenant, uint64_t ceiling)
{
	struct policy *policy = make(asked, false);

	cr_assert_eq(policy_intersect(&policy, make(tenant, false), "the tenant's", NULL), 0);
	cr_assert_eq(policy_intersect(&policy, make(ceiling, true), "the ceiling", NULL), 0);
	return policy;
}

Test(policy_resources, none_is_gained_over_any_side_in_any_order)
{
	size_t gpus = 0, models = 0, services = 0;

	for (uint64_t seed = 1; seed <= ROUNDS; seed++) {
		const uint64_t sides[] = { seed, seed * seed + 1, seed * seed * seed + 2 };
		_cleanup_policy_ struct policy *met = under(sides[0], sides[1], sides[2]);
		_cleanup_policy_ struct policy *swapped = under(sides[0], sides[2], sides[1]);

		cr_assert_eq(count_gains(met, swapped) + count_gains(swapped, met), 0);
		for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
			_cleanup_policy_ struct policy *side = make(sides[i], false);

			cr_assert_eq(count_gains(side, met), 0, "seed %u, side %zu",
			             (unsigned int)seed, i);
			cr_assert(met->gpu_count <= side->gpu_count &&
			          (met->confidential || !side->confidential));
		}
		gpus += met->gpu_count;
		models += met->models.count;
		services += met->services.count;
	}
	cr_assert(gpus && models && services, "%zu, %zu, %zu", gpus, models, services);
}

Test(policy_resources, the_digest_changes_just_when_the_meaning_does)
{
	for (uint64_t seed = 1; seed <= ROUNDS; seed++) {
		_cleanup_policy_ struct policy *one = make(seed, false);
		_cleanup_policy_ struct policy *same = under(seed, seed, seed);
		_cleanup_policy_ struct policy *other = make(seed * seed, true);
		bool differs = count_gains(one, other) || count_gains(other, one);

		cr_assert_str_eq(same->digest_text, one->digest_text, "seed %u",
		                 (unsigned int)seed);
		cr_assert_null(policy_fixed_difference(one, same));
		cr_assert_eq(strcmp(one->digest_text, other->digest_text) != 0, differs);
	}
}
