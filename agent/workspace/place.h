/* SPDX-License-Identifier: Apache-2.0 */
/* The third side of the comparison: what the host has at a change's path right now. */
#pragma once

#include "agent/workspace/changes.h"

struct place {
	int dir; /* the cursor's */
	const char *name;
	struct stat folder;
	struct stat status; /* zeroed when nothing is there */
};

struct stamp {
	mode_t mode;
	ino_t inode;
	off_t size;
	struct timespec mtime;
};

int place_find(struct tree_cursor *host, const char *path, struct place *place);
/* Does the host's file or symlink have the contents of that side? Times prove nothing. */
bool place_matches(const struct changes *changes, const struct place *place,
                   const struct change *change, enum side side);
struct stamp place_stamp(const struct place *place);
/* Comparing and copying take time, in which the host may have saved the file again. */
bool place_is_still(const struct place *place, const struct stamp *stamp);
/* The permissions to end up with, or -1 when both sides changed them in different ways. */
int change_merge_modes(const struct change *change, bool force, mode_t host);
