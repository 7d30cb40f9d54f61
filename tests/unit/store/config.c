/* SPDX-License-Identifier: Apache-2.0 */

#include <criterion/criterion.h>

#include "tests/unit/configuration.h"

static struct error err;

static int parse(const char *settings, struct config *out)
{
	return CONFIGURE(out, &err, "version: 1\n%s\n", settings);
}

Test(store_config, everything_is_kept_unless_a_limit_is_set)
{
	_cleanup_(config_free) struct config none = {}, some = {};

	cr_assert_eq(parse("", &none), 0);
	cr_assert_not(none.retention.soft.age_ms || none.retention.soft.bytes ||
	              none.retention.hard.age_ms || none.retention.hard.bytes);
	cr_assert_eq(parse("retention: {age: 2557 days, hard_size: 2GiB}", &some), 0);
	cr_assert_eq(some.retention.soft.age_ms, 2557 * 86400000ULL);
	cr_assert_eq(some.retention.hard.bytes, 2ULL << 30);
	cr_assert(some.retention.compress);
}

Test(store_config, a_slip_that_would_delete_records_is_refused)
{
	static const char *const cases[][2] = {
		{ "retention: {age: 30}", "give a unit" },
		{ "retention: {size: 50}", "less than 1MiB" },
		{ "retention: {age: 30d, hard_age: 3d}", "must not be less" },
		{ "retention: {size: 2G, hard_size: 1G}", "must not be less" },
		{ "retention: {rotate_after: 5ms}", "a second at least" },
		{ "retention: {max_age: 30d}", "max_age" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_(config_free) struct config config = {};

		cr_assert_eq(parse(cases[i][0], &config), -EINVAL);
		cr_expect(strstr(err.message, "a.yaml:2:") && strstr(err.message, cases[i][1]),
		          "%s", err.message);
	}
}
