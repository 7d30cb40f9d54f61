/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/draft.h"
#include "tests/unit/policy/sample.h"

Test(policy_extends, means_the_same_as_inline)
{
	_cleanup_policy_ struct policy *split = sample_compile_files(FILES(
		"a/p.yaml",
		ALLOW("{name: a, ports: [80]}") "extends: [Base, ../b/q.yaml]\n"
						"limits: {pids: 3}\nenv: {set: {A: top}}\n",
		"/profiles/base.yaml", ALLOW("name: a") "name: base\nlimits: {pids: 1, cpus: 1}\n",
		"b/q.yaml", V1 "extends: r.yml\nlimits: {cpus: 2}\n", "b/r.yml",
		V1 "env: {pass: [A, B]}\n"));
	_cleanup_policy_ struct policy *whole = sample_compile(
		ALLOW("{name: a, ports: [80, 443]}") "limits: {pids: 3, cpus: 2}\n"
						     "env: {pass: B, set: {A: top}}\n");

	cr_expect_str_eq(split->digest_text, whole->digest_text);
	cr_expect_str_eq(split->name, "");
}

Test(policy_extends, a_shared_base_does_not_undo_an_override)
{
	_cleanup_policy_ struct policy *policy = sample_compile_files(FILES(
		"p.yaml", V1 "extends: [left.yaml, right.yaml]\n", "left.yaml",
		V1 "extends: base.yaml\nlimits: {pids: 2}\n", "right.yaml",
		V1 "extends: ./base.yaml\n", "base.yaml", ALLOW("name: a") "limits: {pids: 1}\n"));

	cr_expect_eq(policy->limits.pids, 2);
	cr_assert_eq(policy->egress_count, 1);
	cr_expect_str_eq(policy->egress->place.file, "base.yaml");
}

Test(policy_extends, errors_name_the_file_at_fault)
{
	sample_expect_error(
		FILES("p.yaml", V1 "extends: d/q.yaml", "d/q.yaml", V1 "extends: ../p.yaml"),
		"d/q.yaml:2:10:", "cycle: p.yaml -> d/q.yaml -> p.yaml");
	sample_expect_error(FILES("p.yaml", V1 "extends: q.yaml", "q.yaml", V1 "trust: x"),
	                    "q.yaml:2:8:", "unknown value");
	sample_expect_error(FILES("p.yaml", V1 "extends: q.yaml"),
	                    "p.yaml:2:10:", "cannot read q.yaml");
	sample_expect_error(FILES("p.yaml", V1 "extends: q"),
	                    "p.yaml:2:10:", "unknown profile 'q'");
}

Test(policy_extends, depth_is_bounded)
{
	enum {
		COUNT = POLICY_EXTENDS_DEPTH_MAX + 2
	};
	char paths[COUNT][24], texts[COUNT][48];
	const char *files[2 * COUNT + 1] = {};

	for (int i = 0; i < COUNT; i++) {
		snprintf(paths[i], sizeof(paths[i]), "%d.yaml", i);
		snprintf(texts[i], sizeof(texts[i]), V1 "extends: %d.yaml", i + 1);
		files[2 * i] = paths[i];
		files[2 * i + 1] = i + 1 < COUNT ? texts[i] : V1;
	}
	policy_free(sample_compile_files(files + 2));
	sample_expect_error(files, "16.yaml:2:10:", "limit of 16 levels");
}
