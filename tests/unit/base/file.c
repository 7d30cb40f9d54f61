/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "tests/unit/scratch.h"

static int dir;

static void make_folder(void)
{
	scratch_enter();
	dir = open(scratch, O_DIRECTORY | O_CLOEXEC);
}

TestSuite(base_file, .init = make_folder, .fini = scratch_remove);

Test(base_file, reads_what_was_replaced_up_to_a_limit)
{
	_cleanup_buffer_ struct buffer text = {};

	cr_assert_eq(file_replace(dir, "a", "older", 5, 0600, false), 0);
	cr_assert_eq(file_replace(dir, "a", "new", 3, 0600, true), 0);
	cr_expect_eq(file_read(dir, "a", 2, &text), -EFBIG);
	cr_expect_eq(file_read(dir, "b", 3, &text), -ENOENT);
	cr_expect_eq(file_read(dir, "a", 3, &text), 0);
	cr_expect_str_eq(text.data, "new");
}

Test(base_file, removes_a_deep_tree_but_not_what_it_links_to)
{
	_cleanup_buffer_ struct buffer path = {};

	for (int i = 0; i < 150; i++)
		buffer_printf(&path, "tree/");
	cr_assert_eq(file_make_dirs(dir, path.data, 0700), 0);
	cr_assert_eq(file_make_dirs(dir, "kept/inner", 0700), 0);
	cr_assert_eq(symlinkat("../kept", dir, "tree/link"), 0);

	cr_expect_eq(file_remove_tree(dir, "tree"), 0);
	cr_expect_eq(faccessat(dir, "tree", F_OK, 0), -1);
	cr_expect_eq(faccessat(dir, "kept/inner", F_OK, 0), 0);
	cr_expect_eq(file_remove_tree(dir, "tree"), 0);
	cr_expect_eq(file_remove_tree(dir, "kept/inner/.."), -EINVAL);
}

Test(base_fd, a_short_input_is_an_error)
{
	char bytes[2];
	int ends[2];

	cr_assert_eq(pipe(ends), 0);
	cr_assert_eq(fd_write_all(ends[1], "abc", 3), 0);
	close(ends[1]);
	cr_expect_eq(fd_read_exact(ends[0], bytes, 2), 0);
	cr_expect_arr_eq(bytes, "ab", 2);
	cr_expect_eq(fd_read_exact(ends[0], bytes, 2), -ENODATA);
}
