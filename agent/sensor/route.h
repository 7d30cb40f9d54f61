/* SPDX-License-Identifier: Apache-2.0 */
/* Where a path leads in a sandbox, though the way may be barred or the end missing. */
#pragma once

#include "base/buffer.h"

/* Past this many names, the rest of a path is taken as it is spelled. */
#define ROUTE_LOOKUPS_MAX 256

/*
 * Appends to the empty `out` an absolute path with no ".", ".." or symlink. `path` starts at
 * `root`. It opens nothing, and reads only symlinks.
 */
void route_follow(int root, const char *path, struct buffer *out);
