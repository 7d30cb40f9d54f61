/* SPDX-License-Identifier: Apache-2.0 */
/* The folder that a sandbox works in: how it gets in, and how its changes come back. */
#pragma once

#include <stdbool.h>

#include "agent/workspace/layer.h"
#include "agent/workspace/outcome.h"
#include "base/identity.h"

/*
 * All of it outlives the workspace. Lists end with NULL, and their paths are absolute or relative
 * to the workspace. A denied path outside it keeps its hard links from being staged.
 */
struct workspace_options {
	const char *path;            /* absolute, free of symlinks */
	const struct identity *user; /* the host's folder is read and written with these rights */
	uid_t host_id;               /* the user and group that the workload is on the host */
	bool live;
	const char *const *denied;    /* staged as empty stand-ins to mask; never written back */
	const char *const *read_only; /* never written back */
	const char *const *policies;  /* the policy's own files: changes to them are held */
	const char *id;
	const char *state_dir;
	const char *sandbox_dir;
	const char *mount_dir; /* empty, in the caller's private mount namespace */
	struct layer *layer;
};

enum workspace_ending {
	WORKSPACE_WRITE_BACK,
	WORKSPACE_QUARANTINE,
	WORKSPACE_DISCARD,
};

struct workspace;

int workspace_open(const struct workspace_options *options, struct workspace **out,
                   struct error *err);
/* The folder to bind into the sandbox. */
const char *workspace_source(const struct workspace *workspace);
/* A linked worktree's git directory, to bind as well; NULL if there is none. */
const struct workspace_options *workspace_repository(const struct workspace *workspace);
/* Paths that exist and must be mounted read-only on top of the policy's: those of live mode. */
const char *const *workspace_protected(const struct workspace *workspace);
/* Keeps one more path of a staged workspace from being written back, also after a crash. */
int workspace_withhold(struct workspace *workspace, const char *path);
/*
 * Call once the sandbox has no process left. What is not written back, for whatever reason, is
 * kept under STATE/quarantine unless the ending discards it; `outcome` is set on failure too.
 */
int workspace_finish(struct workspace *workspace, enum workspace_ending ending,
                     struct workspace_outcome *outcome, struct error *err);
/* Whether that has succeeded. */
bool workspace_is_finished(const struct workspace *workspace);
void workspace_close(struct workspace *workspace);

/*
 * For a sandbox whose supervisor died at any point, or whose host lost power: quarantines the
 * changes found in `sandbox_dir`, which may then be removed. Mounts nothing in the caller's
 * namespace.
 */
int workspace_recover(const char *state_dir, const char *sandbox_dir, const char *id,
                      struct workspace_outcome *outcome, struct error *err);
