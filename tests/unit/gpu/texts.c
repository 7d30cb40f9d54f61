/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>

#include "tests/fuzz/gpu_invariants.h"

Test(gpu_text, is_read_soundly_whatever_it_is_made_of)
{
	static const char *const pieces[] = { "\n",      "\t",     " ",
		                              "#",       ":",      "Model",
		                              "Model:",  "10de  ", "\t2330  ",
		                              "226",     "-1",     "99999999999999999999999",
		                              "\033[2J", "\xff",   "\xe2\x80\xae",
		                              "\r",      "\\" };
	unsigned int seed = 1;

	for (int i = 0; i < 2000; i++) {
		_cleanup_buffer_ struct buffer text = {};

		for (int left = 1 + rand_r(&seed) % (i % 8 ? 8 : 80); left; left--)
			buffer_printf(&text, "%s", pieces[rand_r(&seed) % ARRAY_SIZE(pieces)]);
		if (!gpu_text_is_read_soundly(text.data))
			cr_assert_fail("%s", text_escaped(text.data));
	}
}

Test(gpu_text, gives_a_node_its_numbers)
{
	dev_t node;

	cr_assert(sysfs_parse_node("226:128", &node));
	cr_assert_eq(node, makedev(226, 128));
	cr_assert_not(sysfs_parse_node("226", &node));
	cr_assert_not(sysfs_parse_node("", &node));
}
