/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The root folder while one layer is laid over it. A whiteout hides only what lower layers made,
 * wherever it comes in its own, so the tree remembers which names are this layer's.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Zero it first, with `parent` -1. */
struct tree {
	void *own_names; /* a tsearch(3) tree */
	int parent;      /* the folder of the last tree_enter() */
	ino_t parent_inode;
	char *parent_path; /* NULL when it has to be looked up again */
};

/* Makes `path` the parent. With `create`, it and the folders above it become this layer's. */
int tree_enter(struct tree *tree, const char *path, bool create);

/* These act on `name` in the parent. */

/* Frees the name for this layer. With `keep_folder`, a folder stays, and the result is 1. */
int tree_claim(struct tree *tree, const char *name, bool keep_folder);
int tree_white_out(struct tree *tree, const char *name);
/* Whites out all of the parent's contents. */
int tree_make_opaque(struct tree *tree);

void tree_free(struct tree *tree);
