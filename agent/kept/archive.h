/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A kept state as one file: a line of JSON, then an entry for each folder and regular file, parents
 * first, then an entry of zeros. Both the tree and the file may be hostile: no symlink is followed,
 * kept or made, and nothing is written outside the tree.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define ARCHIVE_VERSION 1
#define ARCHIVE_ENTRIES_MAX 100000

struct archive_scope {
	int root;
	/* `path` is relative to the root. All in a folder that is not wanted is left out too. */
	bool (*wants)(const void *context, const char *path, bool is_folder);
	const void *context;
	uint64_t bytes_max; /* of files' contents and names */
};

struct archive_survey {
	uint64_t bytes;
	uint64_t entries;
	uint8_t fingerprint[32]; /* changes when a wanted file does */
};

/* Past a limit each of these fails with -EFBIG, and on a damaged file with -EBADMSG. */
int archive_survey(const struct archive_scope *scope, struct archive_survey *out);
/* Adds the version to `label`. */
int archive_write(const struct archive_scope *scope, json_t *label, int fd);
/* Leaves `fd` at the first entry. -EPROTONOSUPPORT for another version. */
int archive_read_label(int fd, json_t **out);
/* From the first entry on. What it makes belongs to `owner`, as user and as group. */
int archive_unpack(const struct archive_scope *scope, int fd, uid_t owner);
