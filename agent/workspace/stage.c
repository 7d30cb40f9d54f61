/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/workspace/stage.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "agent/workspace/content.h"
#include "agent/workspace/secrets.h"
#include "base/alloc.h"
#include "base/text.h"

#define OMISSIONS_SHOWN 5
#define TRY_LIVE "; use a smaller folder, or `workspace: {mode: live}` in the policy"

struct item {
	char *path;
	mode_t mode;
	struct timespec mtime;
	bool stand_in;
};

struct stage {
	const struct workspace_options *options;
	struct holds *holds;
	struct buffer *report;
	struct secrets secrets;
	struct string_map ours;   /* inodes of CorpoClaw's own folders */
	struct string_map linked; /* inode -> 1 + the item that holds its copy */
	struct tree_cursor host;
	struct tree_cursor base;
	dev_t device;
	struct item *items;
	size_t count;
	uint64_t bytes;
	size_t omissions;
};

static int leave_out(struct stage *stage, const char *path, const char *why)
{
	if (++stage->omissions <= OMISSIONS_SHOWN) {
		buffer_printf(stage->report, "left out of the workspace (%s): ", why);
		text_escape(stage->report, path, strlen(path));
		buffer_printf(stage->report, "\n");
	}
	return TREE_SKIP;
}

/* Nor may write-back reach into it, should the workload make a folder of that name. */
static int keep_out(struct stage *stage, const char *path)
{
	strings_add(&stage->holds->inventory->protected, xstrdup(path));
	return TREE_SKIP;
}

static bool is_kernel_mount(const struct stage *stage, const struct tree_entry *entry)
{
	_cleanup_close_ int fd = -1;

	if (entry->status.st_dev == stage->device)
		return false;
	fd = tree_open(entry->dir, entry->name, O_PATH | O_NOFOLLOW);
	return fd >= 0 && tree_is_kernel_interface(fd);
}

/* All is listed before anything is copied, so that too large a folder is refused quickly. */
static int list_entry(void *context, const struct tree_entry *entry)
{
	const struct stat *status = &entry->status;
	struct stage *stage = context;
	char key[INODE_KEY_SIZE];
	bool secret;

	if (entry->error)
		return leave_out(stage, entry->path, strerror(-entry->error));
	if (S_ISDIR(status->st_mode) && string_map_get(&stage->ours, key, inode_key(key, status)))
		return keep_out(stage, entry->path);
	if (!S_ISREG(status->st_mode) && !S_ISDIR(status->st_mode) && !S_ISLNK(status->st_mode))
		return TREE_SKIP;
	if (is_kernel_mount(stage, entry)) {
		leave_out(stage, entry->path, "a kernel filesystem");
		return keep_out(stage, entry->path);
	}

	holds_notice(stage->holds, entry);
	secret = secrets_match(&stage->secrets, entry->path, status);
	*ARRAY_PUSH(stage->items, stage->count) = (struct item){
		.path = xstrdup(entry->path),
		.mode = status->st_mode,
		.mtime = status->st_mtim,
		.stand_in = secret,
	};
	if (!secret && S_ISREG(status->st_mode))
		stage->bytes += (uint64_t)status->st_blocks * S_BLKSIZE / MAX(status->st_nlink, 1);
	if (stage->count > STAGE_ENTRIES_MAX || stage->bytes > STAGE_BYTES_MAX)
		return -E2BIG;
	return secret ? TREE_SKIP : 0;
}

static void avoid_folder(struct stage *stage, const char *path)
{
	char key[INODE_KEY_SIZE];
	struct stat status;

	if (stat(path, &status) < 0)
		return;
	inode_key(key, &status);
	string_map_set(&stage->ours, key, true);
}

static int list_all(struct stage *stage)
{
	const struct workspace_options *options = stage->options;
	_cleanup_free_ char *layer = path_parent(layer_scratch(options->layer));
	int r;

	avoid_folder(stage, options->state_dir);
	avoid_folder(stage, options->sandbox_dir);
	avoid_folder(stage, layer);
	r = identity_enter(options->user);
	if (r < 0)
		return r;
	for (const char *const *path = options->denied; path && *path; path++)
		secrets_add(&stage->secrets, options->path, *path);
	r = tree_walk(stage->host.root, list_entry, stage);
	identity_leave();
	return r;
}

static bool has_room(const struct stage *stage)
{
	struct statfs space;

	/* Where reflinks may work, only trying tells. */
	return fstatfs(stage->base.root, &space) < 0 || space.f_type == XFS_SUPER_MAGIC ||
	       space.f_type == BTRFS_SUPER_MAGIC || !space.f_blocks ||
	       stage->bytes <= space.f_bavail * space.f_bsize;
}

static int set_attributes(const struct stage *stage, int fd, const struct item *item)
{
	struct timespec mtime =
		item->stand_in ? (struct timespec){ STAND_IN_MTIME, 0 } : item->mtime;
	mode_t kept = S_ISDIR(item->mode) ? ACCESSPERMS | S_ISVTX : ACCESSPERMS;
	uid_t owner = stage->options->host_id;

	if (fchown(fd, owner, owner) < 0 || fchmod(fd, item->mode & kept) < 0 ||
	    futimens(fd, (struct timespec[]){ { .tv_nsec = UTIME_NOW }, mtime }) < 0)
		return -errno;
	return 0;
}

/* Opens the host's file or symlink as the user. It may have changed since it was listed. */
static int open_original(struct stage *stage, struct item *item, struct stat *status)
{
	const char *name = path_name(item->path);
	int fd = identity_enter(stage->options->user);

	if (fd < 0)
		return fd;
	fd = tree_cursor_seek(&stage->host, item->path);
	if (fd >= 0 && S_ISLNK(item->mode))
		fd = tree_open(fd, name, O_PATH | O_NOFOLLOW);
	else if (fd >= 0)
		fd = tree_open_file(fd, name, status);
	if (fd >= 0 && S_ISREG(item->mode)) {
		item->mode = status->st_mode;
		item->mtime = status->st_mtim;
		item->stand_in = secrets_match(&stage->secrets, item->path, status);
	}
	identity_leave();
	return fd;
}

static int copy_symlink(const struct stage *stage, int original, int dir, const struct item *item)
{
	const struct timespec times[] = { item->mtime, item->mtime };
	_cleanup_free_ char *target = tree_read_link(original, "");
	const char *name = path_name(item->path);
	uid_t owner = stage->options->host_id;

	if (!target)
		return 0; /* no longer a symlink */
	if (symlinkat(target, dir, name) < 0 ||
	    fchownat(dir, name, owner, owner, AT_SYMLINK_NOFOLLOW) < 0 ||
	    utimensat(dir, name, times, AT_SYMLINK_NOFOLLOW) < 0)
		return -errno;
	return 0;
}

/* True when the file was made as a hard link to an earlier copy. */
static bool link_to_copy(struct stage *stage, int dir, const struct item *item,
                         const struct stat *status)
{
	char key[INODE_KEY_SIZE];
	int64_t first = string_map_get(&stage->linked, key, inode_key(key, status));

	if (first && linkat(stage->base.root, stage->items[first - 1].path, dir,
	                    path_name(item->path), 0) == 0)
		return true;
	string_map_set(&stage->linked, key, item - stage->items + 1);
	return false;
}

static int copy_item(struct stage *stage, struct item *item)
{
	_cleanup_close_ int original = -1, copy = -1;
	int dir = tree_cursor_seek(&stage->base, item->path), r = 0;
	const char *name = path_name(item->path);
	struct stat status = {};

	if (dir < 0)
		return dir;
	if (S_ISDIR(item->mode))
		return mkdirat(dir, name, 0700) < 0 ? -errno : 0;
	if (!item->stand_in) {
		original = open_original(stage, item, &status);
		if (original < 0 && original != -ENOENT)
			leave_out(stage, item->path, strerror(-original));
		if (original < 0)
			return 0;
	}
	if (S_ISLNK(item->mode))
		return copy_symlink(stage, original, dir, item);
	if (!item->stand_in && status.st_nlink > 1 && link_to_copy(stage, dir, item, &status))
		return 0;
	copy = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (copy < 0)
		return -errno;
	if (!item->stand_in)
		r = content_copy(original, copy, status.st_size);
	return r ?: set_attributes(stage, copy, item);
}

static int finish_folder(struct stage *stage, const struct item *item)
{
	_cleanup_close_ int fd = tree_open_folder(stage->base.root, item->path);

	return fd < 0 ? fd : set_attributes(stage, fd, item);
}

static int stage_run(struct stage *stage, struct error *err)
{
	const char *path = stage->options->path;
	struct stat top;
	int r;

	if (fstat(stage->host.root, &top) < 0)
		return error_errno(err, errno, "cannot read %s", path);
	stage->device = top.st_dev;
	r = list_all(stage);
	if (r == -E2BIG)
		return error_set(err, r,
		                 "%s is too large to stage: over %d files or %" PRIu64
		                 " GiB" TRY_LIVE,
		                 path, STAGE_ENTRIES_MAX, STAGE_BYTES_MAX >> 30);
	if (r == 0 && !has_room(stage))
		r = -ENOSPC;
	for (size_t i = 0; i < stage->count && r == 0; i++)
		r = copy_item(stage, &stage->items[i]);
	/* Last, since filling a folder changes its time. */
	for (size_t i = 0; i < stage->count && r == 0; i++)
		if (S_ISDIR(stage->items[i].mode))
			r = finish_folder(stage, &stage->items[i]);
	r = r
	            ?: set_attributes(stage, stage->base.root,
	                              &(struct item){ .mode = top.st_mode, .mtime = top.st_mtim });
	if (r == -ENOSPC)
		return error_set(err, r,
		                 "%s has no room for a copy of %s (%" PRIu64 " MiB)" TRY_LIVE,
		                 stage->options->state_dir, path, stage->bytes >> 20);
	return r < 0 ? error_errno(err, r, "cannot copy %s", path) : 0;
}

int stage_copy(const struct workspace_options *options, int host, int base, struct holds *holds,
               struct buffer *report, struct error *err)
{
	struct stage stage = {
		.options = options,
		.holds = holds,
		.report = report,
		.host.root = host,
		.base.root = base,
	};
	int r = stage_run(&stage, err);

	if (stage.omissions > OMISSIONS_SHOWN)
		buffer_printf(report, "and %zu more left out\n", stage.omissions - OMISSIONS_SHOWN);
	for (size_t i = 0; i < stage.count; i++)
		free(stage.items[i].path);
	free(stage.items);
	secrets_free(&stage.secrets);
	string_map_free(&stage.ours);
	string_map_free(&stage.linked);
	tree_cursor_release(&stage.host);
	tree_cursor_release(&stage.base);
	return r;
}
