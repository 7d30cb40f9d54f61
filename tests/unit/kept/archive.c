/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>
#include <sys/mman.h>

#include "agent/kept/locker.h"
#include "agent/workspace/tree.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "tests/unit/policy/sample.h"
#include "tests/unit/scratch.h"

TestSuite(kept, .init = scratch_enter, .fini = scratch_remove);

static bool wants_all(_unused_ const void *context, _unused_ const char *path,
                      _unused_ bool is_folder)
{
	return true;
}

static struct archive_scope tree(const char *name)
{
	mkdir(name, 0700);
	return (struct archive_scope){ .root = open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
		                       .wants = wants_all,
		                       .bytes_max = 1 << 20 };
}

static void put(const char *path, const char *text, mode_t mode)
{
	_cleanup_free_ char *above = path_parent(path);

	cr_assert_eq(file_make_dirs(AT_FDCWD, above, 0700), 0);
	cr_assert_eq(file_replace(AT_FDCWD, path, text, strlen(text), mode, false), 0);
}

static void pack(const char *name, struct buffer *out)
{
	const struct archive_scope scope = tree(name);
	_cleanup_close_ int fd = memfd_create("kept", MFD_CLOEXEC), root = scope.root;
	json_auto_t *label = json_object();

	cr_assert_geq(root, 0);
	cr_assert_eq(archive_write(&scope, label, fd), 0);
	lseek(fd, 0, SEEK_SET);
	cr_assert_eq(fd_read_all(fd, 1 << 24, out), 0);
}

static int unpack(const struct buffer *archive, const char *name)
{
	const struct archive_scope scope = tree(name);
	_cleanup_close_ int fd = memfd_create("kept", MFD_CLOEXEC), root = scope.root;
	json_auto_t *label = NULL;

	cr_assert(root >= 0 && fd_write_all(fd, archive->data, archive->size) == 0);
	return archive_read_label(fd, &label) ?: archive_unpack(&scope, fd, geteuid());
}

Test(kept, only_files_and_folders_come_back)
{
	_cleanup_buffer_ struct buffer archive = {}, text = {};
	struct stat before, after;

	put("a/tool/run", "contents", 0700);
	put("outside/secret", "not for keeping", 0600);
	cr_assert(chmod("a/tool/run", 04700) == 0 && symlink("../outside", "a/link") == 0 &&
	          mkfifo("a/fifo", 0600) == 0 && stat("a/tool/run", &before) == 0);
	pack("a", &archive);
	cr_expect_null(memmem(archive.data, archive.size, "not for", 7));
	cr_assert_eq(unpack(&archive, "b"), 0);

	cr_assert(file_read(AT_FDCWD, "b/tool/run", 99, &text) == 0 &&
	          stat("b/tool/run", &after) == 0);
	cr_expect_str_eq(text.data, "contents");
	cr_expect_eq(after.st_mode, S_IFREG | 0700);
	cr_expect_arr_eq(&before.st_mtim, &after.st_mtim, sizeof(before.st_mtim));
	cr_expect(lstat("b/link", &after) < 0 && lstat("b/fifo", &after) < 0);
}

Test(kept, nothing_is_written_outside)
{
	_cleanup_buffer_ struct buffer archive = {};

	put("a/zz/f", "contents", 0600);
	pack("a", &archive);
	cr_assert(mkdir("b", 0700) == 0 && symlink("..", "b/zz") == 0);
	cr_expect_lt(unpack(&archive, "b"), 0);
	memcpy(memmem(archive.data, archive.size, "zz/f", 4), "../f", 4);
	cr_expect_eq(unpack(&archive, "c"), -EBADMSG);
	cr_expect_neq(access("f", F_OK), 0);
}

Test(kept, damage_is_an_error_or_stays_inside)
{
	_cleanup_buffer_ struct buffer archive = {};
	_cleanup_strings_ struct strings names = {};
	_cleanup_close_ int around = -1;
	uint64_t seed = 1;

	put("a/one/two", "2", 0600);
	put("a/three", "", 0600);
	pack("a", &archive);
	cr_assert_eq(mkdir("around", 0700), 0);
	for (size_t size = 0; size < archive.size; size++) {
		cr_expect_eq(
			unpack(&(struct buffer){ .data = archive.data, .size = size }, "around/b"),
			-EBADMSG, "cut at %zu", size);
		file_remove_tree(AT_FDCWD, "around/b");
	}
	for (int round = 0; round < 300; round++) {
		_cleanup_buffer_ struct buffer changed = {};

		buffer_append(&changed, archive.data, archive.size);
		for (int i = 0; i < 2; i++)
			changed.data[sample_random(&seed, changed.size)] =
				SAMPLE_PICK(&seed, "./\x80\1");
		unpack(&changed, "around/b");
		cr_assert_eq(file_remove_tree(AT_FDCWD, "around/b"), 0);
	}
	around = open("around", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	cr_expect(tree_list(around, &names) == 0 && !names.count);
	*strchr(archive.data, '1') = '2';
	cr_expect_eq(unpack(&archive, "b"), -EPROTONOSUPPORT);
}

Test(kept, a_hole_counts_as_its_size)
{
	const struct archive_scope scope = tree("a");
	struct archive_survey sum;

	put("a/f", "", 0600);
	cr_assert_eq(truncate("a/f", (off_t)scope.bytes_max - 1), 0);
	cr_expect_eq(archive_survey(&scope, &sum), 0);
	cr_assert_eq(truncate("a/f", (off_t)scope.bytes_max), 0);
	cr_expect_eq(archive_survey(&scope, &sum), -EFBIG);
}

Test(kept, a_user_makes_room_only_among_their_own)
{
	const struct archive_scope scope = tree("a");
	_cleanup_close_ int locker = locker_open(scratch, geteuid());
	struct locker_key key = { "tool", "tenant", "other", "account", "/w" };
	_cleanup_free_ char *others = locker_file_name(&key);
	_cleanup_strings_ struct strings names = {};

	cr_assert_eq(locker_put(locker, &key, "box", &scope), 0);
	key.user = "busy";
	for (int i = 0; i < LOCKER_STATES_MAX + 2; i++) {
		_cleanup_free_ char *workspace = xasprintf("/w%d", i);

		key.workspace = workspace;
		cr_assert_eq(locker_put(locker, &key, "box", &scope), 0);
	}
	lseek(locker, 0, SEEK_SET);
	cr_expect(tree_list(locker, &names) == 0 && names.count == LOCKER_STATES_MAX + 1);
	cr_expect_eq(faccessat(locker, others, F_OK, 0), 0);
}
