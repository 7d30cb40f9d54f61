/* SPDX-License-Identifier: Apache-2.0 */
/* Git grants, and the time that a question waits. */
#include "agent/broker/git_settings.h"
#include "base/alloc.h"
#include "policy-compiler/git_terms.h"
#include "tests/unit/policy/sample.h"

#define BROKER(terms) ALLOW("{name: g.example, broker: {" terms "}}")
#define GIT(entries) BROKER("git: [" entries "]")

Test(policy_git, the_digest_follows_the_meaning)
{
	cr_expect(sample_means_the_same(GIT("a/b, a/c"), GIT("{repository: /A/C.git}, a/b, a/b")));
	cr_expect(sample_means_the_same(GIT("a/*"), GIT("a/b, a/*")));
	cr_expect(sample_means_the_same(GIT("{repository: a, push: [refs/x, refs/y*]}"),
	                                GIT("{repository: a, push: [refs/y/z, refs/y*]},"
	                                    "{repository: a, push: refs/x}")));
	cr_expect_not(sample_means_the_same(GIT("{repository: a, push: refs/x}"),
	                                    GIT("{repository: a, approve: refs/x}")));
	cr_expect_not(
		sample_means_the_same(GIT("a"), GIT("{repository: a, push_options: ci.skip}")));
	cr_expect(sample_means_the_same(V1, V1 "approvals: {timeout: 300s}"));
	cr_expect_not(sample_means_the_same(V1, V1 "approvals: {timeout: 1m}"));
}

Test(policy_git, a_mistake_is_named)
{
	static const char *const cases[][2] = {
		{ GIT(""), "'git' is empty" },
		{ GIT("{push: refs/x}"), "needs a 'repository'" },
		{ GIT("'https://g.example/a'"), "without the host" },
		{ GIT("a/*/b"), "not a repository" },
		{ GIT("a/../b"), "not a repository" },
		{ GIT("{repository: a, push: main}"), "refs/heads/main" },
		{ GIT("{repository: a, approve: refs/*/x}"), "only at its end" },
		{ GIT("{repository: a, push_options: a*b}"), "only at its end" },
		{ BROKER("git: a, credential: {env: T, secret: s, header: x-key}"),
		  "authorization" },
		{ V1 "approvals: {timeout: 2d}", "a second to a day" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		sample_expect_error(FILES("p.yaml", cases[i][0]), "p.yaml:2:", cases[i][1]);
}

static const char *const names[] = { "*", "a/*", "a/b*", "a/b", "a/bc", "c" };
static const char *const refs[] = { "refs/*", "refs/h/*", "refs/h/m", "refs/h/m*", "refs/t" };

struct entry {
	const char *name, *push, *approve;
};

static char *random_grants(uint64_t *state, struct entry entries[3])
{
	_cleanup_buffer_ struct buffer list = {};

	for (size_t i = 0; i < 3; i++) {
		entries[i].name = SAMPLE_PICK(state, names);
		entries[i].push = SAMPLE_PICK(state, refs);
		entries[i].approve = sample_random(state, 2) ? SAMPLE_PICK(state, refs) : "refs/z";
		buffer_printf(&list, "{repository: '%s', push: '%s', approve: '%s'},",
		              entries[i].name, entries[i].push, entries[i].approve);
	}
	return xasprintf(GIT("%s"), list.data);
}

/* As the manual has it, from the entries as they were written. -1: not even a fetch. */
static int written_right(const struct entry entries[3], const char *name, const char *ref)
{
	int right = -1;

	for (size_t i = 0; i < 3; i++) {
		if (!git_pattern_covers(entries[i].name, name))
			continue;
		if (git_pattern_covers(entries[i].approve, ref))
			return REF_MARKED;
		right = MAX(right, git_pattern_covers(entries[i].push, ref) ? REF_GRANTED : 0);
	}
	return right;
}

static int compiled_right(const struct policy *policy, const char *name, const char *ref)
{
	const Terms__Repository *entry =
		policy->egress_count ? git_terms_find(policy->egress->broker->git, name) : NULL;

	return entry ? (int)git_ref_right(entry, ref) : -1;
}

Test(policy_git, under_a_ceiling_each_ref_has_the_lesser_right)
{
	static const char *const repositories[] = { "a", "a/b", "a/bc", "a/bd", "a/x", "c", "d" };
	static const char *const pushed[] = { "refs/h/m", "refs/h/mm", "refs/h/x", "refs/t",
		                              "refs/u" };

	for (uint64_t seed = 1; seed <= 400; seed++) {
		uint64_t state = seed;
		struct entry a[3], b[3];
		_cleanup_free_ char *asked = random_grants(&state, a),
				    *bound = random_grants(&state, b);
		_cleanup_policy_ struct policy *both = sample_under(asked, bound),
					       *same = sample_under(asked, asked);
		_cleanup_policy_ struct policy *alone = sample_compile(asked);

		cr_assert_eq(terms_compare(same->egress->broker, alone->egress->broker), 0);
		for (size_t i = 0; i < ARRAY_SIZE(repositories) * ARRAY_SIZE(pushed); i++) {
			const char *name = repositories[i / ARRAY_SIZE(pushed)];
			const char *ref = pushed[i % ARRAY_SIZE(pushed)];

			cr_assert_eq(compiled_right(alone, name, ref), written_right(a, name, ref));
			cr_assert_eq(compiled_right(both, name, ref),
			             MIN(written_right(a, name, ref), written_right(b, name, ref)),
			             "seed %lu: %s %s", seed, name, ref);
		}
	}
}

Test(policy_git, a_ceilings_git_terms_outlast_a_policy_without_any)
{
	_cleanup_policy_ struct policy *open = sample_under(BROKER("rate: 9/s"), GIT("a"));
	_cleanup_policy_ struct policy *listed = sample_under(
		BROKER("requests: [POST /**]"), BROKER("git: a, requests: [POST /**]"));
	_cleanup_policy_ struct policy *none =
		sample_under(GIT("a"), BROKER("requests: [GET /**]"));

	cr_expect_eq(open->egress->broker->git->n_repositories, 1);
	cr_expect_eq(listed->egress->broker->git->n_repositories, 0);
	cr_expect_eq(none->egress_count, 0);
}

Test(policy_git, the_shorter_timeout_wins)
{
	_cleanup_policy_ struct policy *capped = sample_under(V1 "approvals: {timeout: 1h}", V1);
	_cleanup_policy_ struct policy *lowered = sample_under(V1, V1 "approvals: {timeout: 2s}");
	_cleanup_policy_ struct policy *own =
		sample_under(V1 "approvals: {timeout: 10m}", V1 "approvals: {timeout: 1h}");

	cr_expect_eq(policy_approval_ms(capped), POLICY_APPROVAL_DEFAULT_MS);
	cr_expect_eq(policy_approval_ms(lowered), 2000);
	cr_expect_eq(policy_approval_ms(own), 600000);
}

Test(policy_git, gits_settings_come_after_the_users_own)
{
	_cleanup_policy_ struct policy *with = sample_compile(GIT("a")),
				       *without = sample_compile(V1);
	_cleanup_(strings_free) struct strings settings = {};

	git_settings_list(without, "2", &settings);
	cr_expect_eq(settings.count, 0);
	git_settings_list(with, "2", &settings);
	cr_expect_str_eq(settings.items[0],
	                 "GIT_CONFIG_KEY_2=credential.https://g.example/.helper");
	cr_expect_str_eq(settings.items[settings.count - 1], "GIT_CONFIG_COUNT=7");
}
