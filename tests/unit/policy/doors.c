/* SPDX-License-Identifier: Apache-2.0 */
/* Proxy rules and published ports. */
#include "tests/unit/policy/sample.h"

#define PUBLISH(entries) V1 "ingress: {publish: [" entries "]}\n"

static bool same_digest(const char *first, const char *second)
{
	_cleanup_policy_ struct policy *a = sample_compile(first), *b = sample_compile(second);

	return !strcmp(a->digest_text, b->digest_text);
}

Test(policy_doors, the_digest_follows_the_meaning)
{
	cr_expect(same_digest(V1, PUBLISH("")));
	cr_expect(same_digest(PUBLISH("1, 2, 1"),
	                      PUBLISH("{port: 2, host_port: 2, address: 127.0.0.1}, 1")));
	cr_expect_not(same_digest(V1, PUBLISH("1")));
	cr_expect_not(same_digest(PUBLISH("1"), PUBLISH("{port: 1, host_port: 2}")));
	cr_expect_not(same_digest(PUBLISH("1"), PUBLISH("{port: 2, host_port: 1}")));
	cr_expect_not(same_digest(PUBLISH("1"), PUBLISH("{port: 1, address: 0.0.0.0}")));

	cr_expect(same_digest(ALLOW("{name: a}"), ALLOW("{name: a, proxy: false}")));
	cr_expect(same_digest(ALLOW("{name: a, ports: 1, proxy: true}"),
	                      ALLOW("{name: a, ports: 1, proxy: true, tls: false}")));
	cr_expect_not(same_digest(ALLOW("{name: a, ports: 1, proxy: true}"),
	                          ALLOW("{name: a, ports: 1, tls: false}")));
}
