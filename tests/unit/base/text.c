/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>

#include "base/text.h"

Test(base_text, escapes_what_could_steer_a_terminal)
{
	static const char *const cases[][2] = {
		{ "caf\xc3\xa9", "caf\xc3\xa9" },
		{ "\x1b[2J\n", "\\x1b[2J\\x0a" },
		{ "\\x1b", "\\\\x1b" },
		{ "\xc2\x9b", "\\xc2\\x9b" },          /* the one-character CSI */
		{ "\xe2\x80\x8f", "\\xe2\\x80\\x8f" }, /* right-to-left mark */
		{ "\xc0\xaf", "\\xc0\\xaf" },          /* overlong */
		{ "\xed\xa0\x80", "\\xed\\xa0\\x80" }, /* surrogate */
		{ "\xff\xe2\x82", "\\xff\\xe2\\x82" }, /* invalid, then cut short */
	};
	_cleanup_buffer_ struct buffer message = {};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_free_ char *escaped = text_escaped(cases[i][0]);

		cr_expect_str_eq(escaped, cases[i][1]);
	}
	text_escape_message(&message, "a\\b\n\r");
	cr_expect_str_eq(message.data, "a\\b\n\\x0d");
}

Test(base_text, suggests_only_near_words)
{
	static const char *const words[] = { "allow", "ignore", NULL };

	cr_expect_str_eq(text_nearest("ALOLW", words), "allow");
	cr_expect_null(text_nearest("deny", words));
}

Test(base_text, a_folder_holds_only_whole_components)
{
	cr_expect_str_eq(text_path_below("/a/b/c", "/a"), "b/c");
	cr_expect_str_eq(text_path_below("/a", "/"), "a");
	cr_expect_str_empty(text_path_below("/a", "/a"));
	cr_expect_null(text_path_below("/ab", "/a"));
}
