/* SPDX-License-Identifier: Apache-2.0 */
#include "base/alloc.h"
#include "policy-compiler/change.h"
#include "policy-compiler/detect_rule.h"
#include "policy-compiler/intersect.h"
#include "tests/unit/policy/sample.h"
#include "tests/unit/timeout.h"

TestSuite(detect_rules, .timeout = TEST_TIMEOUT_S);

#define LINEAGE "version: 1\ndetect: {lineage: {baseline: b.yaml}}\n"

static const char untidy[] = "\xef\xbb\xbflaunches: [c > d, a > b, c > d]\r\n\r\n"
			     "sent: {A.Example: 1KiB}\r\nruns: 9\r\nbaseline: 1\r\n";

static char *random_section(uint64_t *dice)
{
	static const char *const responses[] = { "alert", "narrow", "freeze", "kill" };
	static const char *const windows[] = { "", ", within: 1s", ", within: 1m" };
	static const char *const names[] = { "", "a.example", "b.example, a.example" };
	struct buffer text = {};

	buffer_printf(&text, V1 "detect: {archive_upload: [");
	for (uint32_t i = sample_random(dice, 5); i; i--)
		buffer_printf(&text, "{response: %s, bytes: %u, except: [%s]%s},",
		              SAMPLE_PICK(dice, responses), 1 + sample_random(dice, 3),
		              SAMPLE_PICK(dice, names), SAMPLE_PICK(dice, windows));
	buffer_printf(&text, "]}\n");
	return buffer_take(&text);
}

/* To so many bytes, sent to that name so long after an archive. A bit for each response met. */
static int answer(const struct policy *policy, uint64_t bytes, const char *name, uint64_t ms)
{
	int met = 0;

	for (size_t i = 0; i < policy->detect.rule_count; i++) {
		const struct detect_rule *rule = &policy->detect.rules[i];

		if (bytes >= rule->threshold && !detect_rule_excepts(rule, name) &&
		    ms <= (rule->window_ms ?: ms))
			met |= rule->response == RESPONSE_KILL
			               ? ~0
			               : 1 << rule->response | 1 << RESPONSE_ALERT;
	}
	return met;
}

Test(detect_rules, the_stricter_wins_through_extends_and_under_a_bound)
{
	static const char *const names[] = { "a.example", "b.example", "c.example" };
	static const uint64_t delays[] = { 1, 2000, 100000 };

	for (uint64_t seed = 1, dice = 1; seed <= 300; seed++) {
		_cleanup_free_ char *a = random_section(&dice), *b = random_section(&dice);
		_cleanup_policy_ struct policy *both = sample_compile(a);
		_cleanup_policy_ struct policy *extended = sample_compile_files(
			FILES("p.yaml", "version: 1\nextends: [a.yaml, b.yaml]", "a.yaml", a,
		              "b.yaml", b));

		cr_assert_eq(policy_intersect(&both, sample_compile(b), "the ceiling", NULL), 0);
		cr_assert_str_eq(both->digest_text, extended->digest_text);
		for (size_t i = 0; i < 27; i++) {
#define ANSWER(policy) answer(policy, 1 + i % 3, names[i / 3 % 3], delays[i / 9])
			int asked = ANSWER(both->bounding->asked),
			    bound = ANSWER(both->bounding->bound);

			cr_assert_eq(ANSWER(both), asked | bound, "%s%s", a, b);
		}
	}
}

Test(detect_rules, the_digest_covers_what_a_baseline_says_and_not_its_spelling)
{
	_cleanup_policy_ struct policy *plain = sample_compile_files(
		FILES("p.yaml", LINEAGE, "b.yaml",
	              "baseline: 1\nsent: {a.example: 1024}\nlaunches: [a > b, c > d]\n"));
	_cleanup_policy_ struct policy *odd =
		sample_compile_files(FILES("p.yaml", LINEAGE, "b.yaml", untidy));
	_cleanup_policy_ struct policy *wider = sample_compile_files(
		FILES("p.yaml", LINEAGE, "b.yaml",
	              "baseline: 1\nsent: {a.example: 1024}\nlaunches: [a > b, c > d, e > f]\n"));

	cr_assert_str_eq(plain->digest_text, odd->digest_text);
	cr_assert_str_eq(policy_fixed_difference(plain, wider), "detect");
	/* A lenient baseline of one's own does not replace the bound's. */
	cr_assert_eq(policy_intersect(&wider, TAKE_PTR(plain), "the ceiling", NULL), 0);
	cr_assert_eq(wider->detect.rule_count, 2);
}

Test(detect_rules, errors_have_a_place_and_a_cause)
{
	static const char *const sections[][2] = {
		{ "mass_deletion: kil", "did you mean 'kill'" },
		{ "mass_deletion: ", "needs a response" },
		{ "mass_deletion: {files: 0}", "from 1 to 10000" },
		{ "mass_deletion: {except: a.example}", "unknown key" },
		{ "archive_upload: {bytes: lots}", "not a size" },
		{ "volume: alert", "needs {baseline: FILE}" },
		{ "volume: {baseline: none.yaml}", "cannot read none.yaml" },
	};
	static const char *const baselines[][2] = {
		{ "", "the file is empty" },
		{ "version: 1", "not a baseline" },
		{ "{baseline: 2, more: 1}", "unknown version" },
		{ "{baseline: 1, sent: [a]}", "pairs" },
		{ "{baseline: 1, sent: {a: 1, A: 2}}", "twice" },
		{ "{baseline: 1, launches: [make]}", "not a launch" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		_cleanup_free_ char *text = xasprintf(V1 "detect: {%s}\n", sections[i][0]);

		sample_expect_error(FILES("p.yaml", text), "p.yaml:2:", sections[i][1]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(baselines); i++)
		sample_expect_error(FILES("p.yaml", LINEAGE, "b.yaml", baselines[i][0]),
		                    "b.yaml:1:", baselines[i][1]);
}
