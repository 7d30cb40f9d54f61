/* SPDX-License-Identifier: Apache-2.0 */
/* Empty files and folders, mounted over what the policy denies. */
#include <fcntl.h>

#include "agent/rootfs/builder.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

/* Per denied folder. An entry past these is still denied, but an open of it is not seen. */
#define STAND_INS_MAX 512
#define STAND_IN_DEPTH_MAX 4

/* One entry of options.denied. */
struct denial {
	struct builder *builder;
	size_t index;
	const char *path;
	int host;        /* the host's object, as the user finds it, or -errno */
	char *host_path; /* its real path */
	struct stat host_status;
	char *last_link; /* the last symlink of the workspace on the way to it */
	size_t stand_ins;
};

static void denial_free(struct denial *denial)
{
	closep(&denial->host);
	free(denial->host_path);
	free(denial->last_link);
}

/* Takes `source`. */
static void record(struct denial *denial, const char *path, char *source, bool is_mask)
{
	struct rootfs *out = denial->builder->out;

	*ARRAY_PUSH(out->objects, out->object_count) = (struct rootfs_object){
		.denied_index = denial->index,
		.path = xstrdup(path),
		.source = source,
		.is_mask = is_mask,
	};
}

static int make_mask(struct denial *denial, const char *name, const char *path, mode_t real_mode)
{
	const struct builder *builder = denial->builder;
	mode_t mode = 0;

	if (builder->options->masks_watched)
		mode = S_ISDIR(real_mode) ? 0555 : (real_mode & 0111 ? 0777 : 0666);
	if ((S_ISDIR(real_mode) ? mkdirat(builder->masks, name, mode)
	                        : mknodat(builder->masks, name, S_IFREG | mode, 0)) < 0)
		return -errno;
	record(denial, path, xasprintf("%s/masks/%s", builder->options->directory, name), true);
	return 0;
}

static DIR *list_as_user(const struct builder *builder, int dir, const char *name)
{
	DIR *listing;
	int fd;

	if (identity_enter(builder->options->user) < 0)
		return NULL;
	fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	identity_leave();
	listing = fd < 0 ? NULL : fdopendir(fd);
	if (!listing)
		closep(&fd);
	return listing;
}

/* A mark on its folder does not reach a file's other names. `name` is its stand-in's. */
static void record_linked(struct denial *denial, const char *name, const char *path)
{
	if (denial->host >= 0)
		record(denial, path, xasprintf("%s%s", denial->host_path, strchr(name, '/')),
		       false);
}

/* A level's own entries come first, so that one large subfolder cannot use up the allowance. */
static int make_stand_ins(struct denial *denial, DIR *real, const char *name, const char *path,
                          int depth)
{
	size_t first = denial->builder->out->object_count, end;
	const struct dirent *entry;
	int dir = dirfd(real), r = 0;

	if (dir < 0)
		return -errno;

	while (!r && denial->stand_ins < STAND_INS_MAX && (entry = readdir(real))) {
		_cleanup_free_ char *inner_name = xasprintf("%s/%s", name, entry->d_name);
		_cleanup_free_ char *inner_path = xasprintf("%s/%s", path, entry->d_name);
		struct stat status;

		if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..") ||
		    fstatat(dir, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		denial->stand_ins++;
		r = make_mask(denial, inner_name, inner_path, status.st_mode);
		if (S_ISREG(status.st_mode) && status.st_nlink > 1)
			record_linked(denial, inner_name, inner_path);
	}
	end = depth < STAND_IN_DEPTH_MAX ? denial->builder->out->object_count : first;
	for (size_t i = first; !r && i < end; i++) {
		const char *inner_path = denial->builder->out->objects[i].path;
		const char *leaf = strrchr(inner_path, '/') + 1;
		_cleanup_free_ char *inner_name = xasprintf("%s/%s", name, leaf);
		_cleanup_closedir_ DIR *inner = list_as_user(denial->builder, dir, leaf);

		if (inner)
			r = make_stand_ins(denial, inner, inner_name, inner_path, depth + 1);
	}
	return r == -EEXIST ? 0 : r; /* the folder changed while it was read */
}

static int mask_place(struct denial *denial, const struct view_place *place)
{
	struct builder *builder = denial->builder;
	const char *path = view_place_path(place);
	bool watched = builder->options->masks_watched;
	mode_t mode = place->status.st_mode;
	_cleanup_free_ char *name = NULL;
	_cleanup_close_ int mask = -1;
	int r;

	/* Another rule has masked it, or a folder above it. */
	if (place->status.st_dev == builder->masks_device)
		return 0;
	if (denial->host >= 0)
		mode |= denial->host_status.st_mode & 0111;
	name = xasprintf("%zu", builder->mask_count++);
	r = make_mask(denial, name, path, mode);
	if (!r && watched && S_ISDIR(mode)) {
		_cleanup_closedir_ DIR *real =
			list_as_user(builder, denial->host >= 0 ? denial->host : place->fd, ".");

		r = real ? make_stand_ins(denial, real, name, path, 1) : 0;
	}
	if (r < 0)
		return r;
	mask = openat(builder->masks, name, O_PATH | O_CLOEXEC);
	if (mask < 0)
		return -errno;
	*ARRAY_PUSH(builder->out->masked_paths, builder->out->masked_count) = xstrdup(path);
	/* A read-only mount would fail an open for writing before the watcher saw it. */
	return view_bind(mask, place->fd, watched ? VIEW_WRITABLE : VIEW_READ_ONLY);
}

/* Masks something that the sandbox would have seen, and notes where the caller still finds it. */
static int mask_shown(struct denial *denial, const struct view_place *place)
{
	struct builder *builder = denial->builder;
	const struct rootfs_options *options = builder->options;
	const char *path = view_place_path(place);
	const char *inside = text_path_below(path, builder->workspace);

	if (!place->path.size || text_path_below(builder->workspace, path))
		return error_set(builder->err, EINVAL, "the workspace lies in it");
	if (place->status.st_dev == builder->masks_device)
		return 0;
	if (inside && !S_ISLNK(place->status.st_mode))
		record(denial, path, xasprintf("%s/%s", options->workspace_source, inside), false);
	else if (!inside && options->image_root && faccessat(builder->base, path + 1, F_OK, 0) == 0)
		record(denial, path, xasprintf("%s/base%s", options->directory, path), false);
	return protect_route(builder, path) ?: mask_place(denial, place);
}

static int note_link(void *context, const struct view_place *place)
{
	struct denial *denial = context;

	if (S_ISLNK(place->status.st_mode) &&
	    builder_in_workspace(denial->builder, place->path.data)) {
		free(denial->last_link);
		denial->last_link = xstrdup(place->path.data);
	}
	return 0;
}

/* A symlink that leads out of the workspace, or to all of it, is masked in place of its target. */
static int mask_in_workspace(struct denial *denial)
{
	struct builder *builder = denial->builder;
	_cleanup_place_ struct view_place place = VIEW_PLACE_NONE;
	struct view_walk walk = { .pass = note_link, .context = denial };
	int r = view_resolve(builder->root, denial->path, &walk, &place);
	const char *inside = text_path_below(view_place_path(&place), builder->workspace);

	if (denial->last_link && (!inside || !*inside))
		r = view_open(builder->root, denial->last_link, &place);
	if (r == -ENOENT || r == -ENOTDIR || r == -ELOOP)
		return 0;
	return r ?: protect_route(builder, denial->path) ?: mask_shown(denial, &place);
}

static bool is_host_object(const struct denial *denial, const struct view_place *place)
{
	return stat_is_same_file(&place->status, &denial->host_status);
}

/* ~/.ssh may be a symlink into a toolchain, or into a workspace of dotfiles. */
static int mask_real_path(struct denial *denial)
{
	_cleanup_place_ struct view_place place = VIEW_PLACE_NONE;

	if (denial->host < 0 || !strcmp(denial->path, denial->host_path) ||
	    view_resolve(denial->builder->root, denial->host_path, NULL, &place) < 0)
		return 0;
	if (is_host_object(denial, &place) ||
	    builder_in_workspace(denial->builder, view_place_path(&place)))
		return mask_shown(denial, &place);
	return 0;
}

static int mask_outside_workspace(struct denial *denial)
{
	struct builder *builder = denial->builder;
	_cleanup_place_ struct view_place place = VIEW_PLACE_NONE;
	int r = view_resolve(builder->root, denial->path, NULL, &place);
	mode_t host_mode = denial->host >= 0 ? denial->host_status.st_mode : 0;

	if (builder_is_runtime_path(denial->path))
		return error_set(builder->err, EINVAL,
		                 "/proc, /sys and /dev are the sandbox's own; remove the rule");
	/* A history file that links to /dev/null must not take /dev/null with it. */
	if (builder_is_runtime_path(view_place_path(&place)))
		return 0;
	if (host_mode && !S_ISCHR(host_mode))
		record(denial, denial->path, xstrdup(denial->host_path), false);
	if (!r)
		return mask_shown(denial, &place) ?: mask_real_path(denial);
	if (r != -ENOENT)
		return r == -ENOTDIR || r == -ELOOP ? mask_real_path(denial) : r;

	/* It would not be shown. If the host has it, a mask still lets an attempt be seen. */
	if (denial->host >= 0 && builder_make(builder, denial->path,
	                                      S_ISDIR(host_mode) ? S_IFDIR : S_IFREG, &place) == 0)
		return mask_place(denial, &place) ?: mask_real_path(denial);
	return mask_real_path(denial);
}

static int mask_path(struct builder *builder, size_t index)
{
	_cleanup_(denial_free) struct denial denial = {
		.builder = builder,
		.index = index,
		.path = builder->options->denied[index],
	};

	denial.host = builder_open_as_user(builder, denial.path, O_PATH, &denial.host_path);
	if (denial.host >= 0 && fstat(denial.host, &denial.host_status) < 0)
		return -errno;
	return text_path_below(denial.path, builder->options->workspace)
	               ? mask_in_workspace(&denial)
	               : mask_outside_workspace(&denial);
}

int mask_denied_paths(struct builder *builder)
{
	const char *const *denied = builder->options->denied;

	for (size_t i = 0; denied && denied[i]; i++) {
		int r;

		builder->err->message[0] = '\0';
		r = mask_path(builder, i);
		if (r < 0)
			return builder->err->message[0]
			               ? error_wrap(builder->err, r, "cannot deny %s", denied[i])
			               : error_errno(builder->err, r, "cannot deny %s", denied[i]);
	}
	return 0;
}
