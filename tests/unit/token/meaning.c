/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/token/grant.h"
#include "base/clock.h"
#include "tests/unit/token/fixture.h"

#define HERE .sandbox = "box", .task = "a task", .now_ns = 1000 * NS_PER_SECOND, .host = "a.example"

static const struct deed deeds[] = {
	{ HERE },
	{ HERE, .method = "POST", .path = "/v1/messages" },
	{ HERE, .method = "GET", .path = "/v1/files/1" },
	{ HERE, .tool = "search", .effect = "read" },
	{ HERE, .tool = "send", .effect = "external" },
	{ HERE, .repository = "team/app" },
	{ HERE, .repository = "other/app" },
	{ HERE, .repository = "team/app", .ref = "refs/heads/agent/x" },
	{ HERE, .repository = "team/app", .ref = "refs/heads/main" },
	{ HERE, .repository = "team/app", .ref = "" },
};

/* A letter for each deed that is allowed, in their order. */
static const char *allowed(const struct token *token)
{
	static char marks[ARRAY_SIZE(deeds) + 1];

	for (size_t i = 0; i < ARRAY_SIZE(deeds); i++)
		marks[i] = (char)(token_objection(token, &deeds[i]) ? '.' : "cPGsxfoamw"[i]);
	return marks;
}

Test(token_meaning, each_caveat_allows_what_it_names_and_no_other_kind_of_deed)
{
	static const char *const cases[][2] = {
		{ "nonce 1", "cPGsxfoamw" },
		{ "sandbox box", "cPGsxfoamw" },
		{ "sandbox bo", ".........." },
		{ "task a task", "cPGsxfoamw" },
		{ "task ", ".........." },
		{ "expires 1001", "cPGsxfoamw" },
		{ "expires 1000", ".........." },
		{ "expires 1001x", ".........." },
		{ "expires -1", ".........." },
		{ "expires 99999999999999999999999", ".........." },
		{ "host b.example, a.example", "cPGsxfoamw" },
		{ "host a.example.net, example, *", ".........." },
		{ "only request POST /v1/messages", "cP........" },
		{ "only request * /v1/**", "cPG......." },
		{ "only request GET /v1/*", "c........." },
		{ "only tool search", "c..s......" },
		{ "only tool se*", "c..sx....." },
		{ "only tool se", "c........." },
		{ "only effect read", "c..s......" },
		{ "only tool send, effect read", "c........." },
		{ "only request POST /v1/messages, effect read", "cP.s......" },
		{ "only repository team/*", "c....f...." },
		{ "only ref refs/heads/agent/*", "c....foa.." },
		{ "only repository other/app, ref *", "c.....o..." },
		{ "only request * /**, tool *, ref *", "cPGsxfoamw" },
		{ "only tool *, colour red", ".........." },
		{ "only tool *, ", ".........." },
		{ "only ", ".........." },
		{ "tool search", ".........." },
		{ "Sandbox box", ".........." },
		{ "nonce", ".........." },
		{ "", ".........." },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_token_ struct token *token =
			opened(token_mint(sample_key, LIST(cases[i][0])));

		cr_expect_str_eq(allowed(token), cases[i][1], "'%s' allows %s", cases[i][0],
		                 allowed(token));
	}
}

static void add_random_caveats(uint64_t *seed, struct strings *out)
{
	static const char *const values[GRANT_PART_COUNT][4] = {
		{ "a.example", "A.example.", "b.example", "a.example" },
		{ "post /v1/messages", "* /**", "GET /v1/*/1", "PUT /" },
		{ "*", "search", "se*", "x," },
		{ "read", "write", "external", "READ" },
		{ "*", "team/app", "other/*", "t" },
		{ "*", "refs/heads/main", "refs/heads/agent/*", "refs/tags/*" },
	};
	static const char *const raw[] = { "sandbox box",   "task a task",
		                           "expires 99999", "expires 1000",
		                           "allow all",     "only request * /**, tool *, ref *" };
	_cleanup_(grant_free) struct grant grant = {};

	for (uint32_t left = sample_random(seed, 10); left; left--) {
		enum grant_part part = sample_random(seed, GRANT_PART_COUNT);

		cr_assert_eq(grant_add(&grant, part, SAMPLE_PICK(seed, values[part]), NULL), 0);
	}
	grant_caveats(&grant, out);
	if (!sample_random(seed, 3))
		strings_add(out, strdup(SAMPLE_PICK(seed, raw)));
}

/* More than "no more": a narrowing allows exactly what its parent and its own caveats both do. */
Test(token_meaning, no_sequence_of_narrowings_grants_more)
{
	size_t kept = 0, lost = 0;

	for (uint64_t start = 1; start <= 300; start++) {
		_cleanup_token_ struct token *token =
			opened(token_mint(sample_key, LIST("sandbox box")));
		uint64_t seed = start;

		for (int depth = 0; depth < 6; depth++) {
			_cleanup_(strings_free) struct strings caveats = {};
			_cleanup_token_ struct token *parent = token, *alone = NULL;

			add_random_caveats(&seed, &caveats);
			token = narrowed(parent, strings_list(&caveats));
			alone = opened(token_mint(sample_key, strings_list(&caveats)));
			for (size_t i = 0; i < ARRAY_SIZE(deeds); i++) {
				bool before = !token_objection(parent, &deeds[i]),
				     after = !token_objection(token, &deeds[i]);

				cr_assert_eq(after, before && !token_objection(alone, &deeds[i]),
				             "seed %lu", start);
				kept += after;
				lost += before && !after;
			}
		}
	}
	cr_assert(kept > 1000 && lost > 1000, "%zu kept, %zu lost", kept, lost);
}

Test(token_meaning, a_revocation_takes_the_narrowed_along_and_no_other)
{
	_cleanup_token_ struct token *root = opened(token_mint(sample_key, LIST("sandbox box")));
	_cleanup_token_ struct token *child = narrowed(root, LIST("nonce 1", "only tool *"));
	_cleanup_token_ struct token *sibling = narrowed(root, LIST("nonce 2", "only tool *"));
	_cleanup_token_ struct token *grandchild = narrowed(child, LIST("nonce 3"));

	cr_assert(token_is_id(token_id(child)));
	cr_assert_null(token_objection(grandchild, deeds));
	token_revoke("ffffffffffffffffffff");
	token_revoke(token_id(child));
	token_revoke("00000000000000000000");
	token_revoke(token_id(child));
	cr_assert_eq(token_count_revoked(), 3);
	cr_assert_str_eq(token_objection(child, deeds), "revoked");
	cr_assert_str_eq(token_flaw(grandchild, deeds), "revoked");
	cr_assert(!token_objection(root, deeds) && !token_objection(sibling, deeds));
	token_revoke(token_id(root));
	cr_assert(token_is_revoked(sibling));
}

Test(token_meaning, a_value_cannot_smuggle_in_another_term)
{
	for (enum grant_part part = 0; part < GRANT_PART_COUNT; part++) {
		_cleanup_(grant_free) struct grant grant = {};

		for (const char *const *bad =
		             LIST("", "refs/a, tool *", "GET /a, ref *", "refs/a\n", "refs/*/a");
		     *bad; bad++)
			cr_expect_lt(grant_add(&grant, part, *bad, NULL), 0, "%s", *bad);
	}
}
