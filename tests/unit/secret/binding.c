/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/secret/binding.h"

#include "base/alloc.h"
#include "tests/unit/configuration.h"
#include "tests/unit/policy/sample.h"

#define ENTRY(more) "{name: s, file: /k, hosts: [a.example, 'B.example:8443'], users: u" more "}"
#define SENDS(credential) "broker: {credential: {env: K, " credential "}"

static int parse(const char *entries, struct config *out, struct error *err)
{
	return CONFIGURE(out, err, "version: 1\nsecrets: [%s]\n", entries);
}

Test(secret_settings, a_mistake_has_its_place_and_cause)
{
	static const char *const cases[][2] = {
		{ "{file: /k}", "2:11: a secret needs a 'name'" },
		{ "{name: a/b}", "2:18: 'a/b' is not a secret's name" },
		{ ENTRY("") ", {name: S}", "another secret called 's'" },
		{ ENTRY(", credential: c"), "exactly one of" },
		{ "{name: s, credential: ../c}", "2:33: 'credential' is the name" },
		{ "{name: s, command: /bin/vault read}", "no shell reads it" },
		{ "{name: s, command: [vault], account: v}", "full path" },
		{ "{name: s, command: [/bin/vault]}", "with 'account'" },
		{ ENTRY(", env: {A: b}"), "'env' is for a 'command'" },
		{ ENTRY(", timeout: 2m"), "a minute at most" },
		{ ENTRY(", refresh: 5ms"), "a second at least" },
		{ "{name: s, file: /k, users: u}", "needs the 'hosts'" },
		{ "{name: s, file: /k, hosts: '*.example', users: u}", "2:38: " },
		{ "{name: s, file: /k, hosts: 'a:1-9', users: u}", "with one port" },
		{ "{name: s, file: /k, hosts: a}", "say who may use" },
		{ ENTRY(", header: Host"), "cannot carry a secret" },
		{ ENTRY(", requests: [/v1]"), "is not a request" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_(config_free) struct config config = {};
		struct error err = {};

		cr_expect_lt(parse(cases[i][0], &config, &err), 0);
		cr_expect(strstr(err.message, cases[i][1]), "%s: %s", cases[i][0], err.message);
	}
}

Test(secret_settings, a_sandbox_hears_only_of_its_users_and_its_tenants)
{
	_cleanup_(config_free) struct config config = {};
	Corpoclaw__SecretSource *own[SECRETS_MAX];

	cr_assert_eq(parse(ENTRY(", tenants: t") ", {name: all, file: /k, hosts: a, users: '*'}",
	                   &config, &(struct error){}),
	             0);
	cr_expect_eq(secret_sources_of(&config.secrets, "t", "x", own), 2);
	cr_expect_eq(secret_sources_of(&config.secrets, "x", "u", own), 2);
	cr_expect_eq(secret_sources_of(&config.secrets, "u", "t", own), 1);
	cr_expect_str_eq(own[0]->name, "all");
}

/* The refusal, "the caller's own", or "bound" and the requests that are left. */
static void judge(const char *entry, const char *keys, struct buffer *out)
{
	_cleanup_free_ char *text = xasprintf(ALLOW("{%s}}"), keys);
	_cleanup_policy_ struct policy *policy = sample_compile(text);
	_cleanup_(config_free) struct config config = {};
	_cleanup_(arena_free) struct arena arena = {};
	Terms__Terms terms = *policy->egress->broker;
	const Corpoclaw__SecretSource *source;
	struct error err;

	cr_assert_eq(parse(entry, &config, &err), 0, "%s", err.message);
	if (secret_binding_find(&config.secrets, policy->egress, terms.credential->secret,
	                        terms.credential->from_file, &source, &err) < 0 ||
	    (source && secret_binding_narrow(source, &arena, &terms, &err) < 0))
		return buffer_printf(out, "%s", err.message);
	buffer_printf(out, source ? "it is bound" : "the caller's own");
	for (size_t i = 0; i < terms.n_requests; i++)
		buffer_printf(out, " [%s]", terms.requests[i]);
	buffer_printf(out, ".");
}

Test(secret_binding, holds_against_each_way_to_divert_it)
{
	static const char *const cases[][3] = {
		{ ENTRY(""), "name: a.example, " SENDS("secret: S"), "it is bound." },
		{ ENTRY(""), "name: a.example, " SENDS("from_file: /x/../k"), "it is bound." },
		{ ENTRY(""), "name: b.example, ports: 8443, " SENDS("secret: s"), "it is bound." },
		{ ENTRY(""), "name: b.example, " SENDS("secret: s"), "to b.example:443" },
		{ ENTRY(""), "name: a.example, ports: 443-444, " SENDS("secret: s"), ":444" },
		{ ENTRY(""), "name: c.example, " SENDS("secret: s"), "to c.example:443" },
		{ ENTRY(""), "name: c.example, " SENDS("from_file: /k"), "the caller's own" },
		{ ENTRY(""), "name: a.example, " SENDS("secret: t"), "no secret 't'" },
		{ ENTRY(""), "name: a.example, cidr: 10.1.0.0/16, " SENDS("secret: s"), "'cidr'" },
		{ ENTRY(", cidr: 10.0.0.0/12"),
		  "name: a.example, cidr: 10.1.0.0/16, " SENDS("secret: s"), "it is bound." },
		{ ENTRY(", cidr: 10.0.0.0/12"),
		  "name: a.example, cidr: 10.0.0.0/8, " SENDS("secret: s"), "in 10.0.0.0/12" },
		{ ENTRY(", cidr: 10.0.0.0/12"),
		  "name: a.example, cidr: 10.16.0.0/16, " SENDS("secret: s"), "in 10.0.0.0/12" },
		{ ENTRY(""), "name: a.example, " SENDS("secret: s") ", ca_file: /c", "'ca_file'" },
		{ ENTRY(", ca_file: /c"), "name: a.example, " SENDS("secret: s") ", ca_file: /c",
		  "it is bound." },
		{ ENTRY(""), "name: a.example, " SENDS("secret: s, header: x-k"), "not a usual" },
		{ ENTRY(", header: X-K"), "name: a.example, " SENDS("secret: s, header: x-k"),
		  "it is bound." },
		{ ENTRY(", header: x-k"), "name: a.example, " SENDS("secret: s"),
		  "only in the header" },
		{ ENTRY(", requests: GET /v1/**"), "name: a.example, " SENDS("secret: s"),
		  "it is bound [GET /v1/**]." },
		{ ENTRY(", requests: GET /v1/**"),
		  "name: a.example, " SENDS("secret: s") ", requests: ['* /*/a', PUT /v1/b]",
		  "it is bound [GET /v1/a]." },
		{ ENTRY(", requests: GET /v1/**"),
		  "name: a.example, " SENDS("secret: s") ", requests: GET /v2/a", "for none" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_buffer_ struct buffer verdict = {};

		judge(cases[i][0], cases[i][1], &verdict);
		cr_expect(strstr(verdict.data, cases[i][2]), "%s: %s", cases[i][1], verdict.data);
	}
}
