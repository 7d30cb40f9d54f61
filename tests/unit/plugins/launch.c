/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>

#include "base/alloc.h"
#include "wire/launch.h"

static const struct launch sample = {
	.flags = LAUNCH_TERMINAL | LAUNCH_LANDLOCK,
	.uid = 4000000000,
	.rows = 24,
	.columns = 300,
	.pids_limit = UINT64_C(1) << 40,
	.filters[1] = { 2, (struct sock_filter[]){ { 1, 2, 3, 4 }, { 5, 6, 7, 8 } } },
	.directory = "/work space",
	.argv = (const char *const[]){ "echo", "", "\xff not UTF-8\n", NULL },
	.environment = (const char *const[]){ "A=b", NULL },
};

Test(plugin_launch, survives_the_trip)
{
	_cleanup_buffer_ struct buffer encoded = {};
	_cleanup_(launch_free) struct launch got;

	launch_encode(&sample, &encoded);
	cr_assert_eq(launch_decode(encoded.data, encoded.size, &got), 0);
	cr_assert(got.flags == sample.flags && got.uid == sample.uid);
	cr_assert(got.rows == 24 && got.columns == 300 && got.pids_limit == sample.pids_limit);
	cr_assert(got.filters[0].len == 0 && got.filters[1].len == 2);
	cr_assert_arr_eq(got.filters[1].filter, sample.filters[1].filter,
	                 2 * sizeof(struct sock_filter));
	cr_assert_str_eq(got.directory, sample.directory);
	for (size_t i = 0; i < 3; i++)
		cr_assert_str_eq(got.argv[i], sample.argv[i]);
	cr_assert_str_eq(got.environment[0], "A=b");
	cr_assert(!got.argv[3] && !got.environment[1] && !got.writable[0]);
}

/* In memory of its exact size, so that the sanitizer sees a read past the end. */
static int decode_copy(const void *data, size_t size)
{
	_cleanup_free_ void *copy = memcpy(xcalloc(1, size ?: 1), data, size);
	_cleanup_(launch_free) struct launch got;

	return launch_decode(copy, size, &got);
}

Test(plugin_launch, is_refused_when_cut_or_padded_or_of_another_version)
{
	_cleanup_buffer_ struct buffer encoded = {};

	launch_encode(&sample, &encoded);
	for (size_t size = 0; size < encoded.size; size++)
		cr_assert_lt(decode_copy(encoded.data, size), 0, "cut at %zu", size);
	cr_assert_eq(decode_copy(encoded.data, encoded.size + 1), -EBADMSG);
	encoded.data[1]++;
	cr_assert_eq(decode_copy(encoded.data, encoded.size), -EPROTONOSUPPORT);
}

Test(plugin_launch, whatever_decodes_has_only_that_encoding)
{
	unsigned int seed = 1, accepted = 0;

	for (int round = 0; round < 5000; round++) {
		_cleanup_buffer_ struct buffer encoded = {}, again = {};
		_cleanup_(launch_free) struct launch got;

		launch_encode(&sample, &encoded);
		for (int i = 0; i < 2; i++)
			encoded.data[rand_r(&seed) % encoded.size] = (char)(rand_r(&seed) % 4 * 85);
		if (launch_decode(encoded.data, encoded.size, &got) < 0)
			continue;
		accepted++;
		launch_encode(&got, &again);
		cr_assert(again.size == encoded.size &&
		          !memcmp(again.data, encoded.data, again.size));
	}
	cr_assert_gt(accepted, 500);
}
