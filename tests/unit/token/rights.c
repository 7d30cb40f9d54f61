/* SPDX-License-Identifier: Apache-2.0 */
#include "tests/unit/configuration.h"
#include "tests/unit/token/fixture.h"

Test(token_rights, the_first_entry_for_a_user_counts_and_none_means_nothing)
{
	static const char text[] =
		"tokens:\r\n rights:\r\n"
		"  - {users: ann, tenants: [pay], hosts: [API.example.], requests: post /v1/a}\r\n"
		"  - {users: [ann], groups: [root], effects: Read}\r\n"
		"  - {tenants: lab}\r\n"
		"  - {tenants: dev, repositories: Team/App.git}\r\n";
	static const struct {
		const char *name;
		gid_t gid;
		const char *tenant, *caveats;
	} cases[] = {
		{ "ann", 7, "pay", "host api.example|only request POST /v1/a|" },
		{ "ann", 7, "lab", "only effect read|" },
		{ "bob", 0, "pay", "only effect read|" },
		{ "bob", 7, "lab", "" },
		{ "bob", 7, "dev", "only repository team/app|" },
		{ "bob", 7, "pay",
		  "nothing, since the operator's tokens.rights has no entry for bob|" },
	};
	_cleanup_(config_free) struct config config = {};
	struct error err;

	cr_assert_eq(CONFIGURE(&config, &err, V1 "%s", text), 0, "%s", err.message);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct peer user = { .gid = cases[i].gid, .name = (char *)cases[i].name };
		_cleanup_(strings_free) struct strings caveats = {};
		_cleanup_buffer_ struct buffer joined = {};

		token_config_caveats(&config.tokens, &user, cases[i].tenant, &caveats);
		for (size_t j = 0; j < caveats.count; j++)
			buffer_printf(&joined, "%s|", caveats.items[j]);
		cr_expect_str_eq(joined.data ?: "", cases[i].caveats);
	}
}

Test(token_rights, a_mistake_in_either_section_has_its_place_and_cause)
{
	static const char *const cases[][2] = {
		{ "tokens: {rights: []}", "2:18: 'rights' is empty" },
		{ "tokens:\n rights:\n  -\n  - users: a", "is a mapping" },
		{ "tokens: {rights: [{tools: []}]}", "2:27: that names no tool" },
		{ "tokens: {rights: [{hosts: '*.example'}]}", "2:27: '*.example' is no host" },
		{ "tokens: {rights: [{refs: main}]}", "refs/heads/main" },
		{ "tokens: {rights: [{effects: none}]}", "read, write or external" },
		{ "tokens: {rights: [{}, {users: a}]}", "2:23: this entry is never reached" },
		{ "identity: {trust_domain: a/b}", "2:26: 'a/b' is no trust domain" },
		{ "identity: {svid_lifetime: 2d}", "from two seconds to a day" },
		{ "identity: {ca_lifetime: 5h}", "at least 6 times" },
		{ "identity: {spire: {server: 'a:1', socket: /s}}", "'trust_domain' is missing" },
		{ "identity: {trust_domain: a, spire: {server: a, socket: /s}}", "and a port" },
		{ "identity: {trust_domain: a, spire: {server: 'a:1'}}", "'socket' is missing" },
		{ "identity: {trust_domain: a, intermediate: {chain: c}}", "needs a full path" },
		{ "identity: {trust_domain: a, intermediate: {}, spire: {}}", "keep one of" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_(config_free) struct config config = {};
		struct error err = {};

		cr_expect_lt(CONFIGURE(&config, &err, V1 "%s", cases[i][0]), 0, "%s", cases[i][0]);
		cr_expect(strstr(err.message, cases[i][1]), "%s: %s", cases[i][0], err.message);
	}
}
