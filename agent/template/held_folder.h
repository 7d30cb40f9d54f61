/* SPDX-License-Identifier: Apache-2.0 */
/* Folders that several processes share. Whoever uses one holds it, and so keeps it from a sweep. */
#pragma once

#include "base/error.h"

/* It stays where it is until it is released. */
struct held_folder {
	int fd;
	char *path;
};

#define HELD_FOLDER_INIT { .fd = -1 }

/* Unlike tree_open_folder(), it follows symlinks. */
int folder_open(int dir, const char *path);
int folder_hold(const char *path, struct held_folder *out);
void folder_release(struct held_folder *folder);
/* Locks a folder, which is made if need be, against all others. Closing the result unlocks it. */
int folder_lock(const char *path, struct error *err);
/* Removes what nobody holds from a locked folder, but for the names in `keep`. */
void folder_sweep(int dir, const char *const *keep);
