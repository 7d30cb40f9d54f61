/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/template/disk.h"

#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/mount.h>
#include <sys/pidfd.h>

#include "agent/image/child.h"
#include "agent/template/layout.h"
#include "agent/template/store.h"
#include "agent/workspace/tree.h"
#include "base/alloc.h"
#include "base/file.h"
#include "schemas/guest_protocol.h"

#define BLOCK 4096
#define HOOK_NAME_MAX 128
#define HOOK_BYTES_MAX (4u << 20)
#define SPARE_BYTES (UINT64_C(128) << 20)
#define TIGHT_SPARE_BYTES (UINT64_C(3) << 20)
#define SPARE_INODES 1024
#define WATCH_MS 100
#define SCRATCH "scratch"

/*
 * Spelled out, so that the host's mke2fs.conf adds nothing. No journal, since no disk outlives its
 * machine; no backups or reserves, and the rest side by side, so that a copy takes few blocks.
 */
static const char features[] = "-Onone,ext_attr,dir_index,filetype,extent,flex_bg,sparse_super,"
			       "sparse_super2,large_file,huge_file,dir_nlink,extra_isize,uninit_bg";
static const char extended[] =
	"-Elazy_itable_init=1,num_backup_sb=0,packed_meta_blocks=1,root_owner=0:0";

#define MKE2FS_OPTIONS "-qF", "-b4096", "-I256", "-m0", "-G4096", features, extended

static int start_tool(struct image_child *child, int folder, const char *const *argv,
                      struct error *err)
{
	int r = image_child_fork(child, folder, (int[]){ -1, -1 }, err);

	if (r)
		return MIN(r, 0);
	clearenv();
	setenv("PATH", "/usr/sbin:/sbin:/usr/bin", true);
	execvp(argv[0], (char *const *)argv);
	image_child_fail("start mke2fs or debugfs, from the package e2fsprogs");
}

static int run_tool(const char *folder, const char *const *argv, struct buffer *output,
                    struct error *err)
{
	_cleanup_close_ int dir = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct image_child child;

	buffer_extend(output, 0);
	return start_tool(&child, dir, argv, err) ?: image_child_finish(&child, *argv, output, err);
}

static int measure(void *context, const struct tree_entry *entry)
{
	struct disk_source *source = context;

	source->inodes++;
	source->bytes += entry->status.st_size + (-entry->status.st_size & (BLOCK - 1));
	return 0;
}

int disk_open_source(const char *folder, struct disk_source *out, struct error *err)
{
	struct mount_attr attributes = {
		.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSYMFOLLOW,
		.propagation = MS_PRIVATE,
	};

	*out = (struct disk_source){ .tree = open_tree(AT_FDCWD, folder,
		                                       OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC) };
	if (out->tree < 0 ||
	    mount_setattr(out->tree, "", AT_EMPTY_PATH, &attributes, sizeof(attributes)) < 0)
		return error_errno(err, errno, "cannot read %s", folder);
	return tree_walk(out->tree, measure, out);
}

static int create_image(const char *path, uint64_t bytes, struct error *err)
{
	_cleanup_close_ int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0 || ftruncate(fd, (off_t)bytes) < 0)
		return error_errno(err, errno, "cannot make %s", path);
	return TAKE_FD(fd);
}

static void watch_growth(pid_t writer, int image, struct meter *meter)
{
	_cleanup_close_ int ended = pidfd_open(writer, 0);
	struct stat status;
	blkcnt_t seen = 0;

	while (meter && ended >= 0 &&
	       !poll(&(struct pollfd){ .fd = ended, .events = POLLIN }, 1, WATCH_MS) &&
	       fstat(image, &status) == 0) {
		meter->advance(meter, MAX(status.st_blocks - seen, 0) * S_BLKSIZE);
		seen = status.st_blocks;
	}
}

int disk_make_root(const char *folder, const struct disk_source *source, struct meter *meter,
                   struct error *err)
{
	/* What is left over is a hole, and costs nothing. */
	uint64_t spare = source->tight ? source->bytes / 256 + TIGHT_SPARE_BYTES
	                               : source->bytes / 4 + SPARE_BYTES;
	uint64_t bytes = source->bytes + source->inodes * BLOCK + spare;
	_cleanup_free_ char *inodes = xasprintf("-N%" PRIu64, source->inodes + SPARE_INODES);
	_cleanup_free_ char *path = path_join(folder, FILE_ROOT_DISK);
	_cleanup_close_ int image = create_image(path, bytes >> 20 << 20, err);
	const char *const argv[] = { "mke2fs", MKE2FS_OPTIONS, inodes, "-d.", path, NULL };
	_cleanup_buffer_ struct buffer output = {};
	struct image_child child;
	int r = image < 0 ? image : start_tool(&child, source->tree, argv, err);

	if (r < 0)
		return r;
	watch_growth(child.pid, image, meter);
	r = image_child_finish(&child, "mke2fs", &output, err);
	return r < 0 ? error_wrap(err, r, "cannot make the root disk") : 0;
}

int disk_make_empty(const char *folder, uint64_t bytes, struct error *err)
{
	_cleanup_free_ char *scratch = path_join(folder, SCRATCH);
	_cleanup_free_ char *path = path_join(folder, FILE_EMPTY_DISK);
	_cleanup_close_ int dense = create_image(scratch, bytes, err), sparse = -1;
	const char *const argv[] = { "mke2fs", MKE2FS_OPTIONS, "-i16384", scratch, NULL };
	_cleanup_buffer_ struct buffer output = {};
	int r = dense < 0 ? dense : run_tool(folder, argv, &output, err);

	unlink(scratch);
	sparse = r < 0 ? r : create_image(path, 0, err);
	if (sparse < 0)
		return sparse;
	r = sparse_copy(dense, sparse, NULL);
	return r < 0 ? error_errno(err, r, "cannot write %s", path) : 0;
}

/* debugfs gives 0 whatever becomes of a request, so the caller looks at the result. */
_printf_(3, 4) static int ask_debugfs(const char *folder, struct buffer *output, const char *format,
                                      ...)
{
	_cleanup_free_ char *request = NULL;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&request, format, arguments) < 0)
		abort();
	va_end(arguments);
	buffer_truncate(output, 0);
	return run_tool(folder,
	                (const char *[]){ "debugfs", "-w", "-R", request, FILE_ROOT_DISK, NULL },
	                output, NULL);
}

static int add_hook(const char *folder, const char *file, struct error *err)
{
	_cleanup_free_ char *scratch = path_join(folder, SCRATCH);
	_cleanup_buffer_ struct buffer program = {}, stored = {};
	const char *name = path_name(file);
	int r;

	if (!store_is_name(name, HOOK_NAME_MAX))
		return error_set(err, EINVAL,
		                 "name the hook %s with letters, digits, '_', '.' and '-'", file);
	r = file_read(AT_FDCWD, file, HOOK_BYTES_MAX, &program);
	if (r == -EFBIG || (!r && !program.size))
		return error_set(err, EINVAL, "the hook %s is empty, or larger than 4 MiB", file);
	r = r ?: file_replace(AT_FDCWD, scratch, program.data, program.size, 0600, false);
	if (r < 0)
		return error_errno(err, r, "cannot copy the hook %s", file);
	ask_debugfs(folder, &stored, "write " SCRATCH " " GUEST_CLONE_HOOKS "/%s", name);
	ask_debugfs(folder, &stored, "set_inode_field " GUEST_CLONE_HOOKS "/%s mode 0100755", name);
	ask_debugfs(folder, &stored, "cat " GUEST_CLONE_HOOKS "/%s", name);
	unlink(scratch);
	if (stored.size != program.size || memcmp(stored.data, program.data, program.size) != 0)
		return error_set(err, EEXIST,
		                 "cannot add " GUEST_CLONE_HOOKS "/%s: the root disk has another "
		                 "file of that name, or no folder there",
		                 name);
	return 0;
}

int disk_add_hooks(const char *folder, const struct strings *files, struct error *err)
{
	_cleanup_buffer_ struct buffer output = {};
	const char *const path = GUEST_CLONE_HOOKS;
	int r = 0;

	for (const char *end = path; files->count && *end;) {
		int length;

		end = strchrnul(end + 1, '/');
		length = (int)(end - path);
		/* A mkdir of what is there would leave an orphan behind. */
		ask_debugfs(folder, &output, "stat %.*s", length, path);
		if (!output.size)
			ask_debugfs(folder, &output, "mkdir %.*s", length, path);
	}
	for (size_t i = 0; !r && i < files->count; i++)
		r = add_hook(folder, files->items[i], err);
	return r;
}

/* Both answers are a heading, and a line of "QUESTION\tANSWER". */
static char *answer_in(const struct buffer *output)
{
	const char *line = strchr(output->data, '\n'), *tab = line ? strchr(line, '\t') : NULL;

	return tab ? xstrndup(tab + 1, strcspn(tab + 1, "\n")) : NULL;
}

char *disk_find_path(const char *folder, uint64_t offset)
{
	_cleanup_free_ char *inode = NULL, *path = NULL;
	_cleanup_buffer_ struct buffer output = {};

	ask_debugfs(folder, &output, "icheck %" PRIu64, offset / BLOCK);
	inode = answer_in(&output);
	ask_debugfs(folder, &output, "ncheck %lu", strtoul(inode ?: "", NULL, 10));
	path = answer_in(&output);
	return path ? xasprintf("/%s", path + strspn(path, "/")) : NULL;
}
