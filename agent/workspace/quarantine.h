/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Changes that were not written back. STATE/quarantine/ID belongs to the user who ran the sandbox
 * and holds an inventory, and the two versions of each file as old/NUMBER and new/NUMBER.
 */
#pragma once

#include "agent/workspace/inventory.h"

#define QUARANTINE_DIR "quarantine"
#define QUARANTINE_RAW_SUFFIX ".raw" /* a sandbox's own files, which could not be unpacked */

/* Stores the open changes, all or nothing, on disk by the time it returns. Needs root. */
int quarantine_create(const char *state_dir, const struct inventory *inventory,
                      const struct changes *changes, struct error *err);
/* The last resort: moves `files` out of the sandbox's folder as they are. Takes no space. */
int quarantine_keep_raw(const char *state_dir, const char *id, int sandbox_dir,
                        const char *const *files);
char *quarantine_path(const char *state_dir, const char *id, const char *suffix);

struct quarantine {
	struct inventory inventory;
	struct changes changes; /* reviewed against the host's folder as it is now */
	char *path;
	int dir;
	int host; /* -errno when the folder cannot be opened */
};

/* With the caller's rights. Waits for whoever else has it open. */
int quarantine_open(const char *state_dir, const char *id, struct quarantine **out,
                    struct error *err);
void quarantine_close(struct quarantine *quarantine);
DEFINE_CLEANUP(struct quarantine *, quarantine_close)

struct restore_options {
	const char *const *paths; /* relative to the workspace; NULL for all */
	bool held;                /* also what is held for review, but never what is protected */
	bool everything;          /* for showing: protected paths too */
	bool force;
};

/* Sets each change's `wanted`. A held change is wanted if its own path is named. */
int quarantine_select(struct quarantine *quarantine, const struct restore_options *options,
                      struct error *err);
/* Makes the selected changes and forgets those that were made; with the last goes all of it. */
int quarantine_restore(struct quarantine *quarantine, const struct restore_options *options,
                       struct error *err);
/* Also takes one that is damaged. */
int quarantine_drop(const char *state_dir, const char *id, bool raw, struct error *err);
