/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Where the workspace is a linked worktree, its git directory lies outside. That is staged as a
 * second workspace, on the same layer, with the same holds and a quarantine of its own.
 */
#pragma once

#include "agent/workspace/workspace.h"
#include "base/strings.h"

#define REPOSITORY_DIR "repository" /* in the sandbox's folder, and on the layer */
#define REPOSITORY_ID_SUFFIX "-git"

struct repository_plan {
	struct workspace_options options; /* borrows the rest */
	char *path;                       /* NULL: there is none to show */
	char *id;
	char *sandbox_dir;
	char *mount_dir;
	struct strings denied;
	struct strings read_only;
};

/* Finds it and makes its folders. `report` is told why one that exists is not shown. */
int repository_plan(const struct workspace_options *workspace, struct repository_plan *out,
                    struct buffer *report, struct error *err);
void repository_plan_free(struct repository_plan *plan);
/* The folder with the overlay's files of the workspace `id`, made if need be. */
int repository_open_on_layer(int layer, const char *id);
/* Moves the counts and the report of `part` into `whole`. */
void repository_add_outcome(struct workspace_outcome *whole, struct workspace_outcome *part);
