/* SPDX-License-Identifier: Apache-2.0 */
/* Changes to files that are someone else's: each is atomic, listed, and left out in a dry run. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"

#define EDITED_FILE_MAX (1u << 20)

struct edits {
	bool dry_run;
	bool durable;
	json_t *changes; /* of {path, what}; NULL while there are none */
};

/* Only a plain file, so that it never waits. */
int edits_read(const char *path, struct buffer *out, struct error *err);
/*
 * Does nothing if `text` is as `old`, which is empty for a new file, and returns 1 otherwise.
 * Owner, mode and a symlink stay. -EAGAIN if another has changed the file since `old` was read.
 */
int edits_write(struct edits *edits, const char *path, const struct buffer *old,
                const struct buffer *text, const char *what, struct error *err);
/* These return 1 too if there was something to do. */
int edits_link(struct edits *edits, const char *path, const char *target, struct error *err);
int edits_remove(struct edits *edits, const char *path, struct error *err);
void edits_note(struct edits *edits, const char *path, const char *what);
void edits_free(struct edits *edits);
