/* SPDX-License-Identifier: Apache-2.0 */
/* exec.allow without BPF LSM: all is noexec but the listed paths and the system's libraries. */
#include <fcntl.h>

#include "agent/rootfs/builder.h"
#include "base/alloc.h"
#include "base/text.h"

const char *const library_folders[] = {
	"/lib",       "/lib32",      "/lib64",         "/libx32",          "/usr/lib", "/usr/lib32",
	"/usr/lib64", "/usr/libx32", "/usr/local/lib", "/usr/local/lib64", NULL,
};

/* Copies of mounts, taken while they still let programs run. */
struct exceptions {
	struct exception {
		char *path;
		int tree;
	} *items;
	size_t count;
};

static void exceptions_free(struct exceptions *exceptions)
{
	for (size_t i = 0; i < exceptions->count; i++) {
		free(exceptions->items[i].path);
		closep(&exceptions->items[i].tree);
	}
	free(exceptions->items);
}

static int add_exception(struct builder *builder, struct exceptions *exceptions, const char *path)
{
	_cleanup_place_ struct view_place place = VIEW_PLACE_NONE;
	int r = view_resolve(builder->root, path, NULL, &place), tree;
	const char *real = view_place_path(&place);

	if (r < 0)
		return r == -ENOENT || r == -ENOTDIR || r == -ELOOP ? 0 : r;
	if (builder_is_runtime_path(real) || (text_path_below(path, builder->options->workspace) &&
	                                      !builder_in_workspace(builder, real)))
		return 0;
	for (size_t i = 0; i < exceptions->count; i++)
		if (text_path_below(real, exceptions->items[i].path))
			return 0;
	tree = view_clone(place.fd, AT_RECURSIVE, 0);
	if (tree < 0)
		return tree;
	*ARRAY_PUSH(exceptions->items, exceptions->count) =
		(struct exception){ xstrdup(real), tree };
	return 0;
}

static int restrict_all_but(struct builder *builder, const struct exceptions *exceptions)
{
	int r;

	for (size_t i = 0; i < exceptions->count; i++)
		if (!strcmp(exceptions->items[i].path, "/"))
			return 0;
	r = view_restrict(builder->root, AT_RECURSIVE, MOUNT_ATTR_NOEXEC);
	for (size_t i = 0; !r && i < exceptions->count; i++) {
		_cleanup_place_ struct view_place place = VIEW_PLACE_NONE;

		r = view_open(builder->root, exceptions->items[i].path, &place)
		            ?: view_attach(exceptions->items[i].tree, place.fd);
	}
	return r;
}

int programs_restrict(struct builder *builder)
{
	const struct rootfs_options *options = builder->options;
	const char *const *lists[] = { options->programs, library_folders };
	_cleanup_(exceptions_free) struct exceptions exceptions = {};
	int r = 0;

	/* A noexec mount would fail the call before the kernel's hook could log it. */
	if (!options->programs || !*options->programs || options->wants_targets)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		for (const char *const *path = lists[i]; !r && *path; path++)
			r = add_exception(builder, &exceptions, *path);
	r = r ?: restrict_all_but(builder, &exceptions);
	return r < 0 ? error_errno(builder->err, r, "cannot apply exec.allow") : 0;
}
