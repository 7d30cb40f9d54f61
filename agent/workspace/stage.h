/* SPDX-License-Identifier: Apache-2.0 */
/* The private copy that the overlay lies on, and that write-back compares against. */
#pragma once

#include "agent/workspace/holds.h"
#include "agent/workspace/workspace.h"

#define STAGE_ENTRIES_MAX 1000000
#define STAGE_BYTES_MAX (UINT64_C(32) << 30)

/*
 * Copies the folder `host` into the empty folder `base`, reading as the user. `holds` is shown
 * every entry, and `report` gets lines about what was left out.
 */
int stage_copy(const struct workspace_options *options, int host, int base, struct holds *holds,
               struct buffer *report, struct error *err);

/* The mark is the modification time, which goes along when a parent folder is renamed. */
#define STAND_IN_MTIME 86413

/* Is this the empty file or folder that took the place of a denied one? */
static inline bool stage_is_stand_in(const struct stat *status)
{
	return status->st_mtime == STAND_IN_MTIME && (S_ISDIR(status->st_mode) || !status->st_size);
}
