/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The upper folder says where to look, and the merged view says what is there. So whiteouts and
 * renamed folders are read by the kernel that wrote them, and not by us.
 */
#include <sys/mount.h>
#include <sys/xattr.h>

#include "agent/workspace/content.h"
#include "agent/workspace/overlay.h"
#include "agent/workspace/stage.h"
#include "base/alloc.h"

struct scan {
	const struct overlay *overlay;
	struct changes *changes;
	struct scan_omissions *omitted;
	struct strings touched;  /* folders in which only the upper folder's names can differ */
	struct strings replaced; /* folders in which any name can */
	size_t text_bytes;
};

struct folder {
	const char *path;
	int sides[2]; /* negative where it is no folder */
	bool replaced;
};

static int version_read(int dir, const char *name, struct version *out, struct stat *status)
{
	if (dir < 0)
		return 0;
	if (fstatat(dir, name, status, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : -errno;
	if (stage_is_stand_in(status))
		return 0;
	if (S_ISREG(status->st_mode)) {
		out->mode = status->st_mode & (S_IFMT | ACCESSPERMS);
		out->size = status->st_size;
	} else if (S_ISDIR(status->st_mode)) {
		out->mode = status->st_mode & (S_IFMT | ACCESSPERMS | S_ISVTX);
	} else if (S_ISLNK(status->st_mode)) {
		out->mode = S_IFLNK | ACCESSPERMS;
		out->target = tree_read_link(dir, name);
		if (!out->target)
			return -errno;
	}
	return 0;
}

static int is_unchanged(const struct folder *folder, const char *name, const struct change *change)
{
	_cleanup_close_ int old = -1, new = -1;
	struct stat status;

	if (change->old.mode != change->new.mode || change->old.size != change->new.size)
		return false;
	if (change->old.target && change->new.target)
		return !strcmp(change->old.target, change->new.target);
	if (!S_ISREG(change->old.mode))
		return true;
	old = tree_open_file(folder->sides[SIDE_OLD], name, &status);
	new = tree_open_file(folder->sides[SIDE_NEW], name, &status);
	return old < 0 || new < 0 ? MIN(old, new) : content_equal(old, new, change->old.size);
}

static int scan_entry(struct scan *scan, const struct folder *folder, const char *name)
{
	struct changes *changes = scan->changes;
	struct change *change = ARRAY_PUSH(changes->items, changes->count);
	struct stat old = {}, new = {};
	int r;

	change->path = path_join(folder->path, name);
	r = version_read(folder->sides[SIDE_OLD], name, &change->old, &old);
	r = r ?: version_read(folder->sides[SIDE_NEW], name, &change->new, &new);
	if (r < 0)
		return r;
	if (new.st_mode && !change->new.mode && !stage_is_stand_in(&new))
		scan->omitted->special++;
	change->mtime = new.st_mtim;
	change->link_group = S_ISREG(new.st_mode) && new.st_nlink > 1 ? new.st_ino : 0;
	if (stage_is_stand_in(&old))
		change->hold = HOLD_PROTECTED;

	if (S_ISDIR(change->old.mode) && S_ISDIR(change->new.mode) && !folder->replaced)
		strings_add(&scan->touched, xstrdup(change->path));
	else if (S_ISDIR(change->old.mode) || S_ISDIR(change->new.mode))
		strings_add(&scan->replaced, xstrdup(change->path));

	scan->text_bytes += strlen(change->path) + (change->new.target ? new.st_size : 0);
	r = is_unchanged(folder, name, change);
	if (r > 0) {
		free(change->path);
		free(change->old.target);
		free(change->new.target);
		changes->count--;
	}
	if (changes->count > CHANGES_MAX || scan->text_bytes > CHANGES_TEXT_MAX)
		return -E2BIG;
	return MIN(r, 0);
}

/* Was it made anew, or moved here? Then the copy's folder of the same name is not beneath it. */
static bool was_replaced(int upper)
{
	return fgetxattr(upper, "trusted.overlay.opaque", NULL, 0) >= 0 || errno != ENODATA ||
	       fgetxattr(upper, "trusted.overlay.redirect", NULL, 0) >= 0 || errno != ENODATA;
}

static int list_candidates(const struct scan *scan, struct folder *folder, struct strings *names)
{
	if (!folder->replaced) {
		_cleanup_close_ int upper = tree_open_folder(scan->overlay->upper, folder->path);

		if (upper < 0)
			return upper;
		folder->replaced = was_replaced(upper);
		if (!folder->replaced)
			return tree_list(upper, names);
	}
	for (size_t side = 0; side < ARRAY_SIZE(folder->sides); side++) {
		int r = folder->sides[side] < 0 ? 0 : tree_list(folder->sides[side], names);

		if (r < 0)
			return r;
	}
	strings_sort_unique(names);
	return 0;
}

static bool is_failure(int fd)
{
	return fd < 0 && fd != -ENOENT && fd != -ENOTDIR && fd != -ELOOP;
}

static int scan_folder(struct scan *scan, const char *path, bool replaced)
{
	_cleanup_close_ int old = tree_open_folder(scan->overlay->base, path);
	_cleanup_close_ int new = tree_open_folder(scan->overlay->merged, path);
	struct folder folder = { .path = path, .sides = { old, new }, .replaced = replaced };
	_cleanup_strings_ struct strings names = {};
	int r;

	if (is_failure(old) || is_failure(new))
		return is_failure(old) ? old : new;
	r = list_candidates(scan, &folder, &names);
	for (size_t i = 0; i < names.count && r == 0; i++) {
		if (strlen(path) + 1 + strlen(names.items[i]) > TREE_PATH_MAX)
			scan->omitted->too_deep++;
		else
			r = scan_entry(scan, &folder, names.items[i]);
	}
	return r;
}

int overlay_scan(struct overlay *overlay, const char *mount_dir, struct changes *out,
                 struct scan_omissions *omitted, struct error *err)
{
	struct scan scan = { .overlay = overlay, .changes = out, .omitted = omitted };
	_cleanup_strings_ struct strings names = {};
	int r = lseek(overlay->upper, 0, SEEK_SET) < 0 ? -errno : tree_list(overlay->upper, &names);

	if (r == 0 && !names.count)
		return 0;
	overlay->merged = open_tree(AT_FDCWD, mount_dir, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	if (overlay->merged < 0)
		return error_errno(err, errno, "cannot open the workspace");
	out->trees[SIDE_OLD] = overlay->base;
	out->trees[SIDE_NEW] = overlay->merged;

	r = scan_folder(&scan, "", false);
	while (r == 0 && scan.touched.count + scan.replaced.count) {
		bool replaced = scan.replaced.count;
		_cleanup_free_ char *path = strings_pop(replaced ? &scan.replaced : &scan.touched);

		r = scan_folder(&scan, path, replaced);
	}
	strings_free(&scan.touched);
	strings_free(&scan.replaced);
	if (r == -E2BIG)
		return error_set(err, r, "more than %d changes, or %u MiB of names", CHANGES_MAX,
		                 CHANGES_TEXT_MAX >> 20);
	if (r < 0)
		return error_errno(err, r, "cannot read the workspace's changes");
	changes_sort(out);
	for (size_t i = 0; i < out->count; i++)
		out->items[i].number = i;
	return 0;
}
