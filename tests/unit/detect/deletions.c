/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/watch/deletions.h"

#include <criterion/criterion.h>
#include <stdio.h>

#include "base/file.h"

static char folder[] = "/tmp/corpoclaw-deletions-XXXXXX";
static struct deletions deletions = DELETIONS_INIT;

static void make(const char *path)
{
	cr_assert_eq(file_replace(AT_FDCWD, path, "", 0, 0600, false), 0);
}

static void set_up(void)
{
	cr_assert(mkdtemp(folder) && chdir(folder) == 0);
	cr_assert_eq(file_make_dirs(AT_FDCWD, "src", 0700), 0);
	make("src/a");
	make("src/b");
	make("c");
	cr_assert_eq(file_replace(AT_FDCWD, "full", "text", 4, 0600, false), 0);
	cr_assert_eq(deletions_open(&deletions, open(".", O_PATH | O_CLOEXEC)), 0);
}

static void tear_down(void)
{
	deletions_close(&deletions);
	file_remove_tree(AT_FDCWD, folder);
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
	make("c");
	make("src/a");
	cr_assert_eq(unlink("src/a"), 0);
	cr_expect_eq(counted(), 0);

	cr_assert(!unlink("moved") && !unlink("c"));
	make("c");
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
