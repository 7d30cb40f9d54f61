/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/watch/deletions.h"

#include <criterion/criterion.h>
#include <stdio.h>

#include "base/file.h"
#include "tests/unit/scratch.h"

static struct deletions deletions = DELETIONS_INIT;

static void set_up(void)
{
	scratch_enter();
	cr_assert_eq(file_make_dirs(AT_FDCWD, "src", 0700), 0);
	scratch_write("src/a", "");
	scratch_write("src/b", "");
	scratch_write("c", "");
	scratch_write("full", "text");
	cr_assert_eq(deletions_open(&deletions, open(".", O_PATH | O_CLOEXEC)), 0);
}

static void tear_down(void)
{
	deletions_close(&deletions);
	scratch_remove();
}

static uint32_t counted(void)
{
	while (deletions_read(&deletions))
		;
	return deletions.count;
}

Test(deletions, an_original_counts_once_under_any_name, .init = set_up, .fini = tear_down)
{
	cr_assert_eq(rename("src/a", "moved"), 0);
	scratch_write("c", "");
	scratch_write("src/a", "");
	cr_assert_eq(unlink("src/a"), 0);
	cr_expect_eq(counted(), 0);

	cr_assert(!unlink("moved") && !unlink("c"));
	scratch_write("c", "");
	cr_assert_eq(unlink("c"), 0);
	cr_assert_eq(counted(), 2);
	cr_expect_str_eq(deletions.samples.items[0], "src/a");
}

Test(deletions, an_emptied_file_counts_and_a_rewritten_one_does_not, .init = set_up,
     .fini = tear_down)
{
	int fd = open("full", O_WRONLY | O_TRUNC | O_CLOEXEC);

	cr_expect_eq(counted(), 0);
	cr_assert(write(fd, "new", 3) == 3 && !close(fd));
	cr_assert_eq(close(open("c", O_WRONLY | O_TRUNC | O_CLOEXEC)), 0);
	cr_expect_eq(counted(), 0);

	cr_assert_eq(close(open("full", O_WRONLY | O_TRUNC | O_CLOEXEC)), 0);
	cr_expect_eq(counted(), 1);
	cr_assert_eq(unlink("full"), 0);
	cr_expect_eq(counted(), 1);
}

Test(deletions, a_flood_of_renames_hides_none, .init = set_up, .fini = tear_down)
{
	_cleanup_buffer_ struct buffer queue = {};

	cr_assert_eq(file_read(AT_FDCWD, "/proc/sys/fs/inotify/max_queued_events", 32, &queue), 0);
	for (long events = strtol(queue.data, NULL, 10); events >= 0; events -= 4)
		cr_assert(!rename("c", "d") && !rename("d", "c"));
	cr_assert_eq(file_remove_tree(AT_FDCWD, "src"), 0);
	cr_expect_eq(counted(), 2);
}
