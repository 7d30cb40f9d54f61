/* SPDX-License-Identifier: Apache-2.0 */
/* Making changes in the host's folder, with whatever rights the calling thread has. */
#pragma once

#include "agent/workspace/changes.h"

/* Starts the name of each file being written. Changes to such names are always held. */
#define APPLY_DRAFT_PREFIX ".corpoclaw-"

/*
 * Makes each wanted change whose path the host still has as the run found it, and sets its state.
 * With `force`, the host's own edits to files are overwritten. Stopped at any point, it has left
 * each file whole, old or new, and a second call, after changes_remove_drafts(), finishes the job.
 * Fails only when the result could not be flushed to disk; no change then counts as made.
 */
int changes_apply(struct changes *changes, int host, const char *id, bool force);
/* Removes what a call that was stopped may have left. */
void changes_remove_drafts(const struct changes *changes, int host, const char *id);
