/* SPDX-License-Identifier: Apache-2.0 */
/* Read-only paths, and keeping a protected path where it is. */
#include <fcntl.h>
#include <search.h>

#include "agent/rootfs/builder.h"
#include "base/alloc.h"
#include "base/text.h"

/* Searchable by the host's root alone, who is not mapped into any sandbox. */
#define PINS_FOLDER ".corpoclaw"

static int compare_paths(const void *left, const void *right)
{
	return strcmp(left, right);
}

/*
 * The kernel lets nobody rename or remove what is a mount point anywhere in their namespace. So a
 * second view of the entry is put out of reach and mounted over. Binding the entry on itself would
 * do too, but then each rename into or out of it would fail with EXDEV, and so would `git mv`.
 */
static int pin(struct builder *builder, const struct view_place *place)
{
	_cleanup_free_ char *name = xasprintf(PINS_FOLDER "/%zu", builder->pin_count++);
	_cleanup_close_ int slot = -1, alias = -1, cover = -1;
	int r;

	if (mkdirat(builder->base, PINS_FOLDER, 0700) < 0 && builder->pin_count == 1)
		return -errno;
	r = S_ISDIR(place->status.st_mode) ? mkdirat(builder->base, name, 0)
	                                   : mknodat(builder->base, name, S_IFREG, 0);
	slot = r < 0 ? -1 : openat(builder->root, name, O_PATH | O_CLOEXEC);
	if (slot < 0)
		return -errno;
	cover = view_clone(slot, 0, VIEW_READ_ONLY);
	alias = view_clone(place->fd, 0, VIEW_READ_ONLY);
	if (cover < 0 || alias < 0)
		return MIN(cover, alias);
	return view_attach(alias, slot) ?: view_attach(cover, alias);
}

static int pin_once(void *context, const struct view_place *place)
{
	struct builder *builder = context;
	const char *path = view_place_path(place);

	if (!builder_in_workspace(builder, path) || !strcmp(path, builder->workspace) ||
	    tfind(path, &builder->pinned, compare_paths))
		return 0;
	if (!tsearch(xstrdup(path), &builder->pinned, compare_paths))
		return -ENOMEM;
	return pin(builder, place);
}

int protect_route(struct builder *builder, const char *path)
{
	_cleanup_place_ struct view_place place = VIEW_PLACE_NONE;
	struct view_walk walk = { .pass = pin_once, .context = builder };
	int r = view_resolve(builder->root, path, &walk, &place);

	return r == -ENOENT || r == -ENOTDIR ? 0 : r;
}

static int protect(struct builder *builder, const char *path)
{
	_cleanup_place_ struct view_place place = VIEW_PLACE_NONE;
	int r = view_resolve(builder->root, path, NULL, &place);

	if (r == -ENOENT || r == -ENOTDIR || r == -ELOOP)
		return 0;
	if (!r)
		r = protect_route(builder, path);
	if (r < 0)
		return r;
	/* Where a symlink leaves the workspace, the link is held and its target left alone. */
	if (text_path_below(path, builder->options->workspace) &&
	    !builder_in_workspace(builder, view_place_path(&place)))
		return 0;
	r = view_restrict(place.fd, AT_RECURSIVE, VIEW_READ_ONLY);
	return r == -EINVAL ? view_bind(place.fd, place.fd, VIEW_READ_ONLY) : r;
}

static int protect_all(struct builder *builder, const char *const *paths, const char *within)
{
	for (; paths && *paths; paths++) {
		int r = !within || text_path_below(*paths, within) ? protect(builder, *paths) : 0;

		if (r < 0)
			return error_errno(builder->err, r, "cannot make %s read-only", *paths);
	}
	return 0;
}

int protect_read_only_paths(struct builder *builder)
{
	const struct rootfs_options *options = builder->options;

	return protect_all(builder, options->read_only, NULL)
	               ?: protect_all(builder, options->toolchains, options->workspace);
}
