/* SPDX-License-Identifier: Apache-2.0 */
/* detect.taint, detect.honeytokens and a rule's labels: reading, digests, bounds and changes. */
#include "policy-compiler/taint.h"

#include "policy-compiler/budgets.h"
#include "policy-compiler/change.h"
#include "policy-compiler/intersect.h"
#include "tests/unit/policy/sample.h"

#define TAINT(keys) V1 "detect: {taint: {" keys "}}\n"
#define HONEY(keys) V1 "detect: {honeytokens: {" keys "}}\n"

Test(policy_taint, one_meaning_has_one_digest)
{
	static const char *const distinct[] = {
		V1,
		TAINT("private: a"),
		TAINT("untrusted: a"),
		TAINT("private: [a, b]"),
		TAINT("private: a, starts_with: untrusted"),
		TAINT("private: a, starts_with: private"),
		TAINT("private: a, response: alert"),
		HONEY("files: A"),
		HONEY("env: A"),
		HONEY("files: A, response: alert"),
		HONEY("files: A, on_open: kill"),
		ALLOW("{name: a}"),
		ALLOW("{name: a, labels: private}"),
		ALLOW("{name: a, labels: untrusted}"),
	};

	for (size_t i = 0; i < ARRAY_SIZE(distinct); i++)
		for (size_t j = 0; j < i; j++)
			cr_expect_not(sample_means_the_same(distinct[i], distinct[j]), "%zu %zu", i,
			              j);
	cr_expect(sample_means_the_same(TAINT("private: [b, ./a/, b], response: NARROW"),
	                                TAINT("private: [a, b]")));
	cr_expect(sample_means_the_same(
		ALLOW("{name: a, labels: private}, {name: a, labels: untrusted}"),
		ALLOW("{name: a, labels: [untrusted, private]}") "detect: {taint: {}}"));
	cr_expect(sample_means_the_same(HONEY("env: [B, A], response: kill, on_open: alert"),
	                                HONEY("env: [A, B]")));
}

Test(policy_taint, errors)
{
	_cleanup_buffer_ struct buffer many = {};

	sample_expect_error(FILES("p.yaml", TAINT("privat: a")), "p.yaml:2", "'private'");
	sample_expect_error(FILES("p.yaml", TAINT("starts_with: secret")), "p.yaml:2", "untrusted");
	sample_expect_error(FILES("p.yaml", TAINT("private: /proc/1")), "p.yaml:2",
	                    "sandbox's own");
	sample_expect_error(FILES("p.yaml", HONEY("response: kill")), "p.yaml:2", "plants nothing");
	sample_expect_error(FILES("p.yaml", HONEY("env: A=B")), "p.yaml:2", "not a name");
	buffer_printf(&many, V1 "detect: {honeytokens: {files: [");
	for (int i = 0; i <= HONEYTOKENS_MAX; i++)
		buffer_printf(&many, "f%d, ", i);
	buffer_printf(&many, "]}}");
	sample_expect_error(FILES("p.yaml", many.data), "p.yaml:2", "32 entries at most");
}

Test(policy_taint, a_bound_adds_its_own_and_the_stricter_response_wins)
{
	static const struct {
		const char *asked, *bound, *result;
	} cases[] = {
		{ V1, TAINT("private: a"), TAINT("private: a") },
		{ ALLOW("{name: a}") "detect: {taint: {response: alert}}",
		  ALLOW("{name: a, labels: private}"), ALLOW("{name: a, labels: private}") },
		{ TAINT("private: b, starts_with: untrusted, response: alert"), TAINT("private: a"),
		  TAINT("private: [a, b], starts_with: untrusted") },
		{ HONEY("env: A, response: alert, on_open: freeze"), HONEY("files: a"),
		  HONEY("env: A, files: a, on_open: freeze") },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_policy_ struct policy *policy = sample_compile(cases[i].asked);
		_cleanup_policy_ struct policy *result = sample_compile(cases[i].result);

		cr_assert_eq(policy_intersect(&policy, sample_compile(cases[i].bound), "it", NULL),
		             0);
		cr_expect_str_eq(policy->digest_text, result->digest_text, "case %zu", i);
	}
}

Test(policy_taint, a_freeze_does_not_stand_in_for_a_bounds_narrowing)
{
#define WITH(word)                                                                     \
	ALLOW("{name: a, upload: {limit: 1MiB, response: " word "}}")                  \
	"detect: {taint: {response: " word "}, mass_deletion: " word ", honeytokens: " \
	"{env: A, response: " word ", on_open: " word "}}"
	_cleanup_policy_ struct policy *policy = sample_compile(WITH("freeze"));
	const struct policy_detect *detect;

	cr_assert_eq(policy_intersect(&policy, sample_compile(WITH("narrow")), "it", NULL), 0);
	detect = &policy->detect;
	cr_expect_eq(policy->budgets->response, RESPONSE_NARROW_AND_FREEZE);
	cr_expect_eq(detect->taint->response, RESPONSE_NARROW_AND_FREEZE);
	cr_expect_eq(detect->honeytokens->response, RESPONSE_NARROW_AND_FREEZE);
	cr_expect_eq(detect->honeytokens->on_open, RESPONSE_NARROW_AND_FREEZE);
	cr_expect_eq(detect->rule_count, 2);

	cr_assert_eq(policy_intersect(&policy, sample_compile(WITH("kill")), "it", NULL), 0);
	cr_expect_eq(policy->detect.taint->response, RESPONSE_KILL);
	cr_expect_eq(policy->detect.rule_count, 1);
}

Test(policy_taint, neither_changes_in_mid_run)
{
	_cleanup_policy_ struct policy *old = sample_compile(TAINT("private: a"));
	_cleanup_policy_ struct policy *new = sample_compile(TAINT("private: b"));

	cr_expect_str_eq(policy_fixed_difference(old, new), "detect");
}
