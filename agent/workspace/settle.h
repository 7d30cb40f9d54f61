/* SPDX-License-Identifier: Apache-2.0 */
/* The end of a staged workspace, shared by a normal finish and by recovery. */
#pragma once

#include "agent/workspace/holds.h"
#include "agent/workspace/overlay.h"
#include "agent/workspace/workspace.h"

#define BASE_DIR "base" /* the private copy, in the sandbox's folder */

struct settlement {
	const char *state_dir;
	int sandbox_dir;
	const char *mount_dir;
	struct overlay *overlay;
	struct inventory *inventory;
	const char *reason; /* for the quarantine, if there is one */
	/* Both NULL when nothing is to be written back. */
	const struct identity *user;
	struct holds *holds;
};

/* Once this has succeeded, the sandbox's folder holds nothing that is still needed. */
int settle(const struct settlement *settlement, struct workspace_outcome *outcome,
           struct error *err);
/* Moves the layer and the copy into quarantine as they are, and says so in the report. */
void settle_keep_raw(const char *state_dir, const char *id, int sandbox_dir,
                     struct workspace_outcome *outcome);
