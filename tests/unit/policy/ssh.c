/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/ssh.h"

#include "base/alloc.h"
#include "tests/unit/policy/sample.h"

#define ED25519 "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI"
#define KEY_A ED25519 "AECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g"
#define KEY_B ED25519 "AECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8h"
#define RULE(ssh) ALLOW("{name: a, ports: 22, tls: false, broker: {ssh: {" ssh "}}}")
#define LOGINS "users: git, host_keys: " KEY_A

Test(policy_ssh, a_host_key_reads_as_any_tool_prints_it)
{
	_cleanup_policy_ struct policy *plain = sample_compile(RULE("secret: s, " LOGINS));
	_cleanup_policy_ struct policy *scanned = sample_compile(
		RULE("secret: s, users: [git, git], host_keys: [a " KEY_A ", " KEY_A " root@a]"));
	_cleanup_policy_ struct policy *other =
		sample_compile(RULE("secret: s, users: git, host_keys: " KEY_B));

	cr_expect_str_eq(plain->digest_text, scanned->digest_text);
	cr_expect_str_neq(plain->digest_text, other->digest_text);
}

Test(policy_ssh, a_mistake_has_its_cause)
{
	static const char *const cases[][2] = {
		{ RULE(LOGINS), "either" },
		{ RULE("secret: s, users: git"), "'host_keys'" },
		{ RULE("secret: s, users: [], host_keys: " KEY_A), "from 1 to" },
		{ RULE("secret: s, users: '*', host_keys: " KEY_A), "one account" },
		{ RULE("secret: s, users: git, host_keys: 'SHA256:abc'"), "ssh-keyscan" },
		{ RULE("secret: s, users: git, host_keys: " ED25519 "AEC"), "ssh-keyscan" },
		{ RULE("secret: s, users: git, host_keys: '@revoked " KEY_A "'"), "ssh-keyscan" },
		{ ALLOW("{name: a, broker: {ssh: {secret: s, " LOGINS "}}}"), "'tls: false'" },
		{ ALLOW("{name: a, tls: false, broker: {rate: 1/s, ssh: {}}}"), "stands alone" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct error err;

		cr_assert_null(sample_try(FILES("p.yaml", cases[i][0]), &err));
		cr_expect(strstr(err.message, "p.yaml:2:") && strstr(err.message, cases[i][1]),
		          "%s", err.message);
	}
}

static struct policy *under(const char *ceiling)
{
	return sample_under(
		RULE("secret: s, users: [git, root], host_keys: [" KEY_A ", " KEY_B "]"), ceiling);
}

Test(policy_ssh, a_ceiling_leaves_the_common_logins_of_one_key)
{
	static const char *const apart[] = {
		RULE("secret: t, " LOGINS),
		RULE("secret: s, users: other, host_keys: " KEY_A),
		ALLOW("{name: a, ports: 22, tls: false}"),
	};
	_cleanup_policy_ struct policy *both = under(RULE("secret: s, " LOGINS));
	_cleanup_policy_ struct policy *narrow = sample_compile(RULE("secret: s, " LOGINS));

	cr_assert_eq(both->egress_count, 1);
	cr_expect_eq(terms_compare(both->egress->broker, narrow->egress->broker), 0);
	for (size_t i = 0; i < ARRAY_SIZE(apart); i++) {
		_cleanup_policy_ struct policy *none = under(apart[i]);

		cr_expect_eq(none->egress_count, 0, "%s", apart[i]);
	}
}
