/* SPDX-License-Identifier: Apache-2.0 */
/* Which paths would later run or rule on the host, so that a change to them waits for a person. */
#pragma once

#include "agent/workspace/guards.h"
#include "agent/workspace/inventory.h"

struct holds {
	struct inventory *inventory; /* borrowed: the workspace, its policies and protected paths */
	int host;                    /* borrowed; negative when the folder is gone */
	struct strings links;        /* every symlink in the folder */
	struct strings configs;      /* every file named as git's configuration is */
	struct string_map git_dirs;  /* folded path -> enum git_dir */
	struct guards held;
	struct guards protected;
	bool hooks_in_work_tree; /* a repository names its hooks by a relative path */
};

/* To be shown each entry of the host's folder before holds_resolve(). */
void holds_notice(struct holds *holds, const struct tree_entry *entry);
/* Finds what is held because a symlink or git's settings point at it. Call it as the user. */
void holds_resolve(struct holds *holds);
/* By the path alone; `mode` gives the type of what is there. */
enum hold holds_check(struct holds *holds, const char *path, mode_t mode);
bool holds_is_git_dir(struct holds *holds, const char *folder);
/* These two are held or not by their contents. */
bool holds_is_git_config(struct holds *holds, const char *path);
bool holds_may_be_policy(const char *path);
void holds_free(struct holds *holds);

#define POLICY_SNIFF_BYTES 65536

/* Has this YAML `version: 1`, and only a policy's keys, at its top level? */
bool text_looks_like_policy(const char *text, size_t size);
/* The same for the start of an open file. */
bool file_looks_like_policy(int fd);
/* holds_git.c. The first is a part of holds_resolve(). */
void holds_follow_git(struct holds *holds);
/* Does a file of the host parse as git's configuration with nothing in it that runs a command? */
bool holds_host_config_is_harmless(const struct holds *holds, const char *path);

/* Resolves the holds and sets each change's. One that is set already stays. Call it as the user. */
void holds_review(struct holds *holds, struct changes *changes);

enum git_dir {
	GIT_DIR_UNKNOWN,
	GIT_DIR_YES,
	GIT_DIR_NO,
};
