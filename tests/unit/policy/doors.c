/* SPDX-License-Identifier: Apache-2.0 */
/* Proxy rules and published ports. */
#include "tests/unit/policy/sample.h"

#define PUBLISH(entries) V1 "ingress: {publish: [" entries "]}\n"

Test(policy_doors, the_digest_follows_the_meaning)
{
	cr_expect(sample_means_the_same(V1, PUBLISH("")));
	cr_expect(sample_means_the_same(PUBLISH("1, 2, 1"),
	                                PUBLISH("{port: 2, host_port: 2, address: 127.0.0.1}, 1")));
	cr_expect_not(sample_means_the_same(V1, PUBLISH("1")));
	cr_expect_not(sample_means_the_same(PUBLISH("1"), PUBLISH("{port: 1, host_port: 2}")));
	cr_expect_not(sample_means_the_same(PUBLISH("1"), PUBLISH("{port: 2, host_port: 1}")));
	cr_expect_not(sample_means_the_same(PUBLISH("1"), PUBLISH("{port: 1, address: 0.0.0.0}")));

	cr_expect(sample_means_the_same(ALLOW("{name: a}"), ALLOW("{name: a, proxy: false}")));
	cr_expect(sample_means_the_same(ALLOW("{name: a, ports: 1, proxy: true}"),
	                                ALLOW("{name: a, ports: 1, proxy: true, tls: false}")));
	cr_expect_not(sample_means_the_same(ALLOW("{name: a, ports: 1, proxy: true}"),
	                                    ALLOW("{name: a, ports: 1, tls: false}")));
}
