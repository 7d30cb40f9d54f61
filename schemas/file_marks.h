/* SPDX-License-Identifier: Apache-2.0 OR BSD-2-Clause OR GPL-2.0-only */
/* A sandbox's files map: what its rules say about inodes, and about names that may have none yet.
 */
#pragma once

#include "schemas/policy_maps.h"

#define FILE_MARKS_MAX 16384
#define FILE_NAMES_MAX 16   /* from an anchor down to a marked name; a power of two */
#define FILE_SIEVE_WORDS 16 /* see bpf/sieve.h */

struct file_key {
	__u64 inode; /* its address; the supervisor keeps it alive */
	__u64 names; /* 0 for the inode itself, else the hash of a path below it */
};

enum file_flag {
	/* These hold for all that lies below, as a denial does. */
	FILE_READ_ONLY = 1 << 0,
	FILE_PROGRAM = 1 << 1, /* in exec.allow */
	FILE_LIBRARY = 1 << 2, /* may be loaded, though not run */
	FILE_INIT = 1 << 3,    /* the runtime's work ends when it runs this */

	FILE_ROUTE = 1 << 4,  /* this very name leads to a protected one, and may not be moved */
	FILE_ANCHOR = 1 << 5, /* paths below this folder are marked */
	FILE_TOP = 1 << 6,    /* marks above this folder do not reach into it */
	FILE_VMM = 1 << 7,    /* a VMM may open it, and what lies below */
};

/* Why a file that may be opened is watched. The first two are the labels that it brings. */
enum file_watch {
	WATCH_PRIVATE = LABEL_PRIVATE,
	WATCH_UNTRUSTED = LABEL_UNTRUSTED,
	WATCH_PLANTED = 1 << 2,
	WATCH_CREDENTIAL = 1 << 3, /* by its name; never in a mark */
};

struct file_mark {
	__u32 object; /* the supervisor's own index */
	__u8 open_action : 4;
	__u8 exec_action : 4;
	__u8 reason;
	__u8 flags;
	__u8 watches; /* for all that lies below, too */
};

/* Of two rules on one file, the stricter one decides and is reported. */
static inline __u32 file_mark_rank(const struct file_mark *mark)
{
	return mark->open_action << 16 | mark->exec_action << 8 | (mark->flags & FILE_READ_ONLY);
}

static inline int file_mark_concerns_opens(const struct file_mark *mark)
{
	return mark->open_action || (mark->flags & FILE_READ_ONLY) || mark->watches;
}

/* Stands for a name in the sieve. `word` is its first eight bytes, padded with zeros. */
static inline __u64 file_name_lead(__u64 word, __u64 length)
{
	return (word ^ word >> 32 ^ length << 24) << 2 | 2;
}

/*
 * A path's hash starts as a secret of the sandbox's, and takes in each name's length and then its
 * bytes, eight at a time and padded with zeros. This is SplitMix64's finaliser.
 */
static inline __u64 file_names_mix(__u64 hash, __u64 word)
{
	hash ^= word;
	hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9;
	hash = (hash ^ hash >> 27) * 0x94d049bb133111eb;
	return (hash ^ hash >> 31) ?: 1;
}
