/* SPDX-License-Identifier: Apache-2.0 */
/* The workload's words, as the person who approves gets to see them. */
#include "agent/approval/show.h"

#include "base/text.h"
#include "tests/unit/policy/sample.h"

Test(approval_show, every_line_is_marked_and_nothing_is_lost)
{
	static const char *const pieces[] = { "\n",   "\r",           "\x1b[2J", "\xe2\x80\xae",
		                              "\xff", "\xe2\x82\xac", "      ",  "ask-1: a push" };

	for (uint64_t seed = 1; seed <= 300; seed++) {
		_cleanup_buffer_ struct buffer words = {}, shown = {}, joined = {};
		uint64_t state = seed;
		size_t lines = 0;

		for (uint32_t left = sample_random(&state, 1500); left; left--)
			buffer_printf(&words, "%s", SAMPLE_PICK(&state, pieces));
		buffer_printf(&words, "the tail");
		approval_quote(&shown, words.data, words.size);
		for (char *rest = shown.data, *line; *(line = strsep(&rest, "\n")); lines++) {
			_cleanup_buffer_ struct buffer again = {};

			text_escape_message(&again, line);
			cr_assert(text_starts_with(line, "  | ") && strlen(line) <= 80);
			cr_assert_str_eq(again.data, line);
			buffer_printf(&joined, "%s", line + 4);
		}
		cr_assert_str_eq(joined.data + joined.size - 8, "the tail");
		cr_assert_leq(lines, 65 + joined.size / 73);
	}
}
