/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The stored description of a run's workspace: a line of JSON about the run, then one for each
 * change. Paths are escaped as by text_escape(), since they need not be UTF-8.
 */
#pragma once

#include "agent/workspace/changes.h"
#include "base/error.h"

#define MANIFEST_VERSION 1
#define MANIFEST_FILE "workspace.jsonl"

struct manifest {
	char *id;
	char *workspace;
	char *reason;     /* "stopped", "review" or "interrupted" once quarantined */
	uint64_t time_ns; /* of the run's start, then of the quarantine */
	uid_t uid;
	gid_t gid;
	bool live;
	struct strings policies;
	struct strings protected; /* denied, read-only, or kept out of the copy */
};

/* Leaves out changes that are no longer open. `changes` may be NULL. */
void manifest_format(const struct manifest *manifest, const struct changes *changes,
                     struct buffer *out);
/* Reads the first line alone if `changes` is NULL. The caller frees both, also on failure. */
int manifest_parse(FILE *input, struct manifest *manifest, struct changes *changes,
                   struct error *err);
/* The same for MANIFEST_FILE in the folder `dir`. */
int manifest_read(int dir, struct manifest *manifest, struct changes *changes, struct error *err);
int manifest_write(int dir, const struct manifest *manifest, const struct changes *changes,
                   bool durable);
void manifest_free(struct manifest *manifest);

#define _cleanup_manifest_ _cleanup_(manifest_free)

json_t *json_escaped(const char *text);
/* Undoes text_escape(). NULL for a bad escape or a NUL. */
char *text_unescaped(const char *text);
