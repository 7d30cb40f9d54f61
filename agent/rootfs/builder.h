/* SPDX-License-Identifier: Apache-2.0 */
/* What the steps of rootfs_build() share. */
#pragma once

#include "agent/rootfs/rootfs.h"
#include "agent/rootfs/view.h"

struct builder {
	const struct rootfs_options *options;
	struct rootfs *out;
	struct error *err;

	int root;
	int base; /* the root's own filesystem, with nothing mounted on it */
	int masks;
	dev_t masks_device;
	dev_t scratch_device;
	char *workspace; /* where it lies in the view: an image's symlinks can move it */
	bool foreign;    /* the tree is whole already, and has no objects */
	size_t mask_count;
	size_t pin_count;
	void *pinned; /* a tsearch() tree of paths */
};

/* builder.c */

bool builder_in_workspace(const struct builder *builder, const char *path);
/* /proc, /sys and /dev, which the runtime mounts over. */
bool builder_is_runtime_path(const char *path);
/* Finds a path or makes it, of `type` S_IFDIR or S_IFREG. Never makes anything in the workspace. */
int builder_make(struct builder *builder, const char *path, mode_t type, struct view_place *out);
/* Shows the file or folder `source` at `path`. `out` may be NULL. */
int builder_bind(struct builder *builder, int source, const char *path, unsigned int attributes,
                 struct view_place *out);
/* Opens a host path with the user's rights. The caller frees *real_path, which has no symlinks. */
int builder_open_as_user(const struct builder *builder, const char *path, int flags,
                         char **real_path);

/* The steps, in their order. */

int system_show_host(struct builder *builder);
int etc_populate(struct builder *builder);
int own_files_write(struct builder *builder);
int system_show_toolchains(struct builder *builder);
int targets_find(struct builder *builder);
int mask_denied_paths(struct builder *builder);
int denied_files_find(struct builder *builder);
int protect_read_only_paths(struct builder *builder);
int programs_restrict(struct builder *builder);

/* denied_files.c */

void denied_files_free(struct rootfs *rootfs);

/* programs.c */

extern const char *const library_folders[];

/* protect.c */

/* Keeps the folders and symlinks of the workspace that lead to `path` from being moved or removed.
 */
int protect_route(struct builder *builder, const char *path);
