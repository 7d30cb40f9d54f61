/* SPDX-License-Identifier: Apache-2.0 */
/* Git's linked worktrees: the files that tie one to its repository, and where they may point. */
#pragma once

#include "agent/workspace/holds.h"

/*
 * The git directory that `workspace` is a linked worktree of, or NULL. Both have to name each
 * other, so a `.git` file alone gives access to nothing. Call it as the user, and free the result.
 */
char *worktree_find_repository(const char *workspace);

/* Does this only make or remove one of the three links of a worktree within the workspace? */
bool worktree_change_stays_inside(const struct holds *holds, const struct changes *changes,
                                  const struct change *change);
/* A worktree that the sandbox cannot see looks gone, and `git worktree prune` removes its state. */
void worktree_hold_pruned(struct changes *changes);
