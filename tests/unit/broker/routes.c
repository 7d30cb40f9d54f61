/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>

#include "agent/broker/proxy/locate.h"
#include "base/clock.h"
#include "schemas/address_text.h"
#include "tests/unit/broker/dice.h"
#include "tests/unit/timeout.h"

#define RATE_COUNT 100

TestSuite(broker_routes, .timeout = TEST_TIMEOUT_S);

static bool may_use(const char *network, unsigned int bits, const char *text)
{
	Broker__Route route = BROKER__ROUTE__INIT;
	struct address range, address;

	cr_assert(address_parse(text, &address));
	if (network) {
		cr_assert(address_parse(network, &range));
		route.network = (ProtobufCBinaryData){ sizeof(range), range.bytes };
		route.prefix_bits = bits;
	}
	return route_may_use(&route, &address);
}

Test(broker_routes, an_upstream_is_public_or_within_the_rules_range)
{
	static const char *const never[] = {
		"127.0.0.1",       "0.0.0.0", "169.254.169.254", "169.254.64.2",  "100.100.100.200",
		"224.0.0.1",       "::1",     "fe80::1",         "fd00:ec2::254", "fdcc:c1a0::2",
		"64:ff9b::7f00:1",
	};

	for (size_t i = 0; i < ARRAY_SIZE(never); i++) {
		cr_expect_not(may_use(NULL, 0, never[i]), "%s", never[i]);
		cr_expect_not(may_use(never[i], ADDRESS_BITS, never[i]), "%s", never[i]);
	}
	cr_expect(may_use(NULL, 0, "203.0.113.1") && may_use(NULL, 0, "2001:db8::1"));
	cr_expect_not(may_use(NULL, 0, "10.9.8.7"));
	cr_expect(may_use("10.9.8.0", 120, "10.9.8.7"));
	cr_expect_not(may_use("10.9.8.0", 120, "10.9.9.7"));
	cr_expect_not(may_use("10.9.8.0", 120, "203.0.113.1"));
}

Test(broker_routes, no_period_has_more_requests_than_the_rate_and_few_are_lost)
{
	uint64_t now_ns = 0, passed[RATE_COUNT] = {};
	struct rate_window window = {};
	unsigned int seed = 6;
	size_t count = 0;

	while (now_ns < 100 * NS_PER_SECOND) {
		uint64_t wait_ns;

		now_ns += dice_below(&seed, 4 * NS_PER_MS);
		wait_ns = rate_window_take(&window, RATE_COUNT, 1000, now_ns);
		if (wait_ns && dice_below(&seed, 20))
			continue;
		now_ns += wait_ns;
		if (wait_ns)
			cr_assert_eq(rate_window_take(&window, RATE_COUNT, 1000, now_ns), 0);
		if (count >= RATE_COUNT)
			cr_assert_geq(now_ns - passed[count % RATE_COUNT], NS_PER_SECOND);
		passed[count++ % RATE_COUNT] = now_ns;
	}
	cr_expect_geq(count, 97 * RATE_COUNT);
}
