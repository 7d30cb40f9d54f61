/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/error.h"
#include "base/reader.h"

Test(base_array, grows_and_zeroes)
{
	_cleanup_free_ size_t *numbers = NULL;
	size_t count = 0;

	for (size_t i = 0; i < 100; i++)
		*ARRAY_PUSH(numbers, count) += i;
	for (size_t i = 0; i < 100; i++)
		cr_assert_eq(numbers[i], i);
}

Test(base_buffer, stays_a_string)
{
	_cleanup_buffer_ struct buffer buffer = {};
	_cleanup_free_ char *empty = buffer_take(&buffer);

	cr_expect_str_empty(empty);
	buffer_printf(&buffer, "%0200d", 7);
	buffer_append(&buffer, "abc", 3);
	buffer_drop_front(&buffer, 198);
	cr_expect_str_eq(buffer.data, "07abc");
	buffer_truncate(&buffer, 3);
	cr_expect_str_eq(buffer.data, "07a");
	buffer_drop_front(&buffer, 99);
	cr_expect(!buffer.size && !*buffer.data);
}

Test(base_error, gathers_context_and_never_overflows)
{
	struct error err;

	cr_expect_eq(error_errno(&err, ENOENT, "open %s", "a"), -ENOENT);
	cr_expect_eq(error_wrap(&err, -ENOENT, "start"), -ENOENT);
	cr_expect_str_eq(err.message, "start: open a: No such file or directory");
	cr_expect_eq(error_wrap(&err, 0, "%04000d", 0), -EIO);
	cr_expect_eq(strlen(err.message), sizeof(err.message) - 1);
	cr_expect_eq(error_set(NULL, EINVAL, "unread"), -EINVAL);
}

Test(base_reader, failure_sticks)
{
	struct reader reader = reader_of("\x01\x02\x03", 3);

	cr_expect_eq(reader_number(&reader, 2), 0x102);
	cr_expect_not(reader.failed);
	cr_expect_eq(reader_number(&reader, 2), 0);
	cr_expect_null(reader_bytes(&reader, 1));
	cr_expect(reader.failed);
}

Test(base_buffer, formats_whatever_room_is_left)
{
	for (int width = 1; width < 200; width++) {
		_cleanup_buffer_ struct buffer buffer = {};

		buffer_printf(&buffer, "abc");
		buffer_printf(&buffer, "%*s", width, "z");
		cr_assert_eq(buffer.size, 3 + (size_t)width);
		cr_assert_eq(strlen(buffer.data), buffer.size);
		cr_assert(!strncmp(buffer.data, "abc", 3) && buffer.data[buffer.size - 1] == 'z');
	}
}
