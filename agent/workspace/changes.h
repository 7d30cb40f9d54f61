/* SPDX-License-Identifier: Apache-2.0 */
/* What a workload did to its folder, path by path, whether on its layer or in quarantine. */
#pragma once

#include <time.h>

#include "agent/workspace/tree.h"
#include "base/buffer.h"
#include "base/identity.h"

#define CHANGES_MAX 2000000
#define CHANGES_TEXT_MAX (512u << 20) /* of paths and link targets, in all */

enum side {
	SIDE_OLD, /* as the run found it */
	SIDE_NEW, /* as the run left it */
};

struct version {
	mode_t mode; /* type and permissions, never set-id bits; 0 when there is nothing */
	off_t size;
	char *target; /* of a symlink */
};

/* Why a change waits for a person. Stored by name. */
enum hold {
	HOLD_NONE,
	HOLD_POLICY,
	HOLD_GIT_HOOK,
	HOLD_GIT_CONFIG,
	HOLD_GIT_LAYOUT,
	HOLD_SHELL,
	HOLD_AGENT,
	HOLD_EDITOR,
	HOLD_PROTECTED, /* denied or read-only by the policy */
	HOLD_COUNT,
};

enum change_state {
	CHANGE_PENDING,
	CHANGE_APPLIED,
	CHANGE_NEEDLESS, /* the host has it already, or it is never to be made */
	CHANGE_CONFLICT,
	CHANGE_FAILED,
};

struct change {
	char *path;
	struct version old;
	struct version new;
	struct timespec mtime; /* of the new version */
	uint64_t link_group;   /* not 0: shared by hard links to one new file */
	uint32_t number;       /* names its files in quarantine and its draft on the host */
	enum hold hold;
	enum change_state state;
	int error; /* with CHANGE_FAILED */
	bool wanted;
};

struct changes {
	struct change *items; /* sorted by path, so a folder comes before its contents */
	size_t count;
	int trees[2];  /* by enum side; borrowed */
	bool numbered; /* contents are stored under their number rather than their path */
	/* Set while a root process acts as this user. The trees are still opened as root. */
	const struct identity *acting_as;
};

/* Returns a descriptor of one side of a change, which must be a regular file. */
int changes_open(const struct changes *changes, const struct change *change, enum side side);
/* Appends that side's bytes, if it is a regular file; -EFBIG past `limit`. */
int changes_read(const struct changes *changes, const struct change *change, enum side side,
                 size_t limit, struct buffer *out);
struct change *changes_find(const struct changes *changes, const char *path);
void changes_sort(struct changes *changes);
void changes_free(struct changes *changes);

#define _cleanup_changes_ _cleanup_(changes_free)

static inline const struct version *change_version(const struct change *change, enum side side)
{
	return side == SIDE_OLD ? &change->old : &change->new;
}

/* Is it still to be made? */
static inline bool change_is_open(const struct change *change)
{
	return change->state != CHANGE_APPLIED && change->state != CHANGE_NEEDLESS;
}

/* Does it touch a folder and nothing else? */
static inline bool change_is_folder(const struct change *change)
{
	return (!change->old.mode || S_ISDIR(change->old.mode)) &&
	       (!change->new.mode || S_ISDIR(change->new.mode));
}

/* "added", "deleted" or "modified". */
const char *change_kind(const struct change *change);
/* One fixed word each, as in JSON and on disk; NULL for HOLD_NONE. */
const char *hold_name(enum hold hold);

struct changes_tally {
	uint64_t applied; /* these three count folders only where they are the trouble */
	uint64_t held;
	uint64_t conflicts; /* with those that failed */
	uint64_t open;
	bool any_applied;
};

struct changes_tally changes_tally(const struct changes *changes);
/* Appends a line for each of the first few changes that are held, in conflict or failed. */
void changes_report(const struct changes *changes, struct buffer *out);
