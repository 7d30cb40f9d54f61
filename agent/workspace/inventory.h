/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The stored description of a run's workspace: a line of JSON about the run, then one for each
 * change. Paths are escaped as by text_escape(), since they need not be UTF-8.
 */
#pragma once

#include "agent/workspace/changes.h"
#include "base/error.h"

#define INVENTORY_VERSION 1
#define INVENTORY_FILE "workspace.jsonl"

struct inventory {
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
void inventory_format(const struct inventory *inventory, const struct changes *changes,
                      struct buffer *out);
/* Reads the first line alone if `changes` is NULL. The caller frees both, also on failure. */
int inventory_parse(FILE *input, struct inventory *inventory, struct changes *changes,
                    struct error *err);
/* The same for INVENTORY_FILE in the folder `dir`. */
int inventory_read(int dir, struct inventory *inventory, struct changes *changes,
                   struct error *err);
int inventory_write(int dir, const struct inventory *inventory, const struct changes *changes,
                    bool durable);
void inventory_free(struct inventory *inventory);

#define _cleanup_inventory_ _cleanup_(inventory_free)

/* Undoes text_escape(). NULL for a bad escape or a NUL. */
char *text_unescaped(const char *text);
