/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Paths as the sandbox will see them. Symlinks in a workspace or an image are hostile, so they are
 * followed here, inside the root, and every mount goes from one descriptor to another.
 */
#pragma once

#include <stdbool.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/buffer.h"

#define VIEW_WRITABLE (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define VIEW_READ_ONLY (VIEW_WRITABLE | MOUNT_ATTR_RDONLY)

/* Where a walk ended. Initialise with VIEW_PLACE_NONE. */
struct view_place {
	int fd; /* O_PATH */
	struct stat status;
	struct buffer path; /* free of symlinks, "" for the root; after a failure, how far it got */
};

#define VIEW_PLACE_NONE { .fd = -1 }

/* Both hooks are optional, and an error from either ends the walk. */
struct view_walk {
	/* Called for each folder and symlink that is passed through. */
	int (*pass)(void *context, const struct view_place *place);
	/* Called to make the missing `name` in `parent`; place->path includes it already. */
	int (*make)(void *context, const struct view_place *parent, const char *name, bool is_last);
	void *context;
	struct buffer *unwalked; /* gets the names that are left after a failure */
};

/* `walk` may be NULL. Call view_place_free() whatever the result. */
int view_resolve(int root, const char *path, const struct view_walk *walk, struct view_place *out);
/* For a path that a walk has reported: it follows no symlink, and may end on one. */
int view_open(int root, const char *path, struct view_place *out);
const char *view_place_path(const struct view_place *place);
void view_place_free(struct view_place *place);

#define _cleanup_place_ _cleanup_(view_place_free)

/* A detached copy of what `fd` refers to, with the mounts below it if `flags` is AT_RECURSIVE. */
int view_clone(int fd, unsigned int flags, unsigned int attributes);
int view_attach(int tree, int target);
/* Binds `source` and the mounts below it on `target`. */
int view_bind(int source, int target, unsigned int attributes);
/* Adds attributes to the mount whose top `fd` is; -EINVAL if it is not the top of one. */
int view_restrict(int fd, unsigned int flags, unsigned int attributes);
