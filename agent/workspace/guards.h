/* SPDX-License-Identifier: Apache-2.0 */
/* Paths that matter wherever their symlinks lead, looked up however they are spelled. */
#pragma once

#include "agent/workspace/changes.h"

/*
 * Appends the spelling that all names share which some filesystem takes for the same one:
 * without case, invisible characters, or dots and spaces at the end.
 */
void name_fold(struct buffer *out, const char *name, size_t length);
char *path_folded(const char *path);

struct guards {
	struct string_map trees;     /* folded path -> enum hold, for it and all below */
	struct string_map waypoints; /* the same for the names on the way there */
	struct strings paths;        /* the trees, unfolded */
};

/* `path` is absolute or relative to the workspace, and need not exist. Reads the host's links. */
void guards_add(struct guards *guards, const char *workspace, const char *path, enum hold hold);
/* With `redirects`, a change to a name on the way counts too, as one to a symlink must. */
enum hold guards_find(const struct guards *guards, const char *folded, bool redirects);
void guards_free(struct guards *guards);
