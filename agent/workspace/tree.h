/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reaching into a tree that someone else may be changing. Paths are relative to its root, which
 * is "". No symlink is followed, and a path may be longer than PATH_MAX.
 */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "agent/workspace/collections.h"

#define TREE_PATH_MAX 16384

/* Each returns a descriptor or -errno. */
int tree_open(int root, const char *path, int flags);
int tree_open_folder(int root, const char *path);
/* -EINVAL for anything but a regular file. */
int tree_open_file(int root, const char *path, struct stat *status);

int tree_stat(int root, const char *path, struct stat *status);
/* The caller frees the target. NULL, with errno set, on failure. */
char *tree_read_link(int dir, const char *name);
/* Appends the names in an open folder. */
int tree_list(int dir, struct strings *names);

char *path_join(const char *folder, const char *name);
const char *path_name(const char *path);
char *path_parent(const char *path);
/* False for NULL, past TREE_PATH_MAX, and for a path with a name that is empty, "." or "..". */
bool path_is_plain(const char *path);

/* Keeps one folder open, since neighbours in a list of paths mostly share theirs. */
struct tree_cursor {
	int root;
	int fd;
	char *folder;
};

/* The folder that holds `path`. The descriptor is the cursor's, good until the next call. */
int tree_cursor_seek(struct tree_cursor *cursor, const char *path);
void tree_cursor_release(struct tree_cursor *cursor);

#define _cleanup_cursor_ _cleanup_(tree_cursor_release)

struct tree_entry {
	int dir;
	const char *name;
	const char *path;
	struct stat status;
	int error; /* not 0: only `path` is set, and names what could not be read */
};

#define TREE_SKIP 1

/* Visits folders before their contents. `visit` returns 0, TREE_SKIP, or -errno to stop. */
int tree_walk(int root, int (*visit)(void *context, const struct tree_entry *entry), void *context);

/* Is this procfs or one of its kind, whose files are the kernel's controls? */
bool tree_is_kernel_interface(int fd);
