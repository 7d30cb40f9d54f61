/* SPDX-License-Identifier: Apache-2.0 */
/* Counting, with inotify, the files that a folder held at the start and are removed or emptied. */
#pragma once

#include <stdbool.h>

#include "agent/workspace/collections.h"

#define DELETIONS_FOLDERS_MAX 32768
#define DELETIONS_FILES_MAX 500000
#define DELETIONS_SAMPLES_MAX 5

struct deletions {
	int fd;
	int root;
	struct strings originals; /* each file's path at the start; NULL once it is counted */
	struct string_map places; /* "WATCH/NAME" to 1 + the original that is there now */
	bool *had_content;        /* for each original */
	size_t folder_count;
	uint32_t move_cookie; /* of the latest rename, and what it took away */
	int64_t moved;
	bool overflowed; /* some files are not watched */

	uint32_t count;         /* since the last deletions_clear() */
	struct strings samples; /* relative to the folder */
};

#define DELETIONS_INIT { .fd = -1, .root = -1 }

/* Takes `root`. */
int deletions_open(struct deletions *deletions, int root);
/* Adds what has happened to `count` and `samples`. Takes a bounded batch, and says if it was any.
 */
bool deletions_read(struct deletions *deletions);
void deletions_clear(struct deletions *deletions);
void deletions_close(struct deletions *deletions);
