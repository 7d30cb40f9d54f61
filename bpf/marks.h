/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What the marks say about a file. The walk follows the filesystem's own tree and not the mounts,
 * so it ends the same whichever path, link, bind mount or descriptor led to the file.
 */
#pragma once

#include "bpf/task.h"

#define FOLDER_DEPTH_MAX (1 << 23) /* as far as bpf_loop() goes */
#define NAME_WORDS_MAX 32

INNER_MAP(file_table, BPF_MAP_TYPE_HASH, struct file_key, struct file_mark, 1);
PER_SANDBOX(files, struct file_table);

union mark_bits {
	struct file_mark mark;
	__u64 bits;
};

struct name_hash {
	const char *name;
	__u64 left;
	__u64 hash;
};

struct mark_walk {
	struct dentry *passed[FILE_NAMES_MAX]; /* the last few on the way up, by depth */
	struct dentry *dentry;
	struct file_key key;
	__u64 seed;
	__u64 depth; /* of the next name on the way down from an anchor; the file's own is 0 */
	struct file_mark found;
	__u64 enough; /* flags, any one of which ends the walk */
	void *marks;
};

/*
 * Linux 6.1 checks a loop's body once, and drops each branch that its first round cannot take. So
 * whatever changes between rounds must start as a value that the verifier does not know.
 */
#define FORGET(variable) bpf_probe_read_kernel(&(variable), sizeof(variable), &(variable))

static __always_inline void mark_merge(struct file_mark *into, const struct file_mark *mark)
{
	__u8 flags = into->flags | mark->flags, watches = into->watches | mark->watches;

	if (file_mark_rank(mark) > file_mark_rank(into) || (!file_mark_rank(into) && mark->reason))
		*into = *mark;
	into->flags = flags;
	into->watches = watches;
}

static long hash_word(__u32 round, struct name_hash *state)
{
	__u64 word = 0, size = state->left;

	barrier_var(size);
	if (size > sizeof(word))
		size = sizeof(word);
	bpf_probe_read_kernel(&word, size, state->name);
	state->hash = file_names_mix(state->hash, word);
	state->name += sizeof(word);
	state->left -= size;
	return !state->left;
}

/* Global, so that the verifier checks it once for each program. */
__noinline __u64 hash_name(__u64 hash, __u64 address)
{
	const struct dentry *dentry = (void *)address; /* NOLINT(performance-no-int-to-ptr) */
	struct name_hash state = { .name = BPF_CORE_READ(dentry, d_name.name),
		                   .left = BPF_CORE_READ(dentry, d_name.len) };

	state.hash = file_names_mix(hash, state.left);
	bpf_loop(NAME_WORDS_MAX, hash_word, &state, 0);
	return state.hash;
}

/* Each leading part of a marked path has an entry, so the first miss ends the descent. */
static long walk_down(__u32 round, struct mark_walk *walk)
{
	__u8 route = walk->found.flags & FILE_ROUTE;
	const struct file_mark *mark;

	walk->key.names =
		hash_name(walk->key.names, (__u64)walk->passed[walk->depth % FILE_NAMES_MAX]);
	mark = bpf_map_lookup_elem(walk->marks, &walk->key);
	if (!mark)
		return 1;
	mark_merge(&walk->found, mark);
	if (!walk->depth--)
		return 1;
	walk->found.flags &= ~FILE_ROUTE | route;
	return 0;
}

static long walk_up(__u32 depth, struct mark_walk *walk)
{
	struct dentry *child = walk->dentry, *parent = BPF_CORE_READ(child, d_parent);
	const struct file_mark *mark;

	walk->passed[depth % FILE_NAMES_MAX] = child;
	walk->dentry = parent;
	if (parent == child || (walk->found.flags & walk->enough))
		return 1;
	walk->key = (struct file_key){ .inode = (__u64)BPF_CORE_READ(parent, d_inode) };
	mark = bpf_map_lookup_elem(walk->marks, &walk->key);
	if (!mark)
		return 0;
	mark_merge(&walk->found, mark);
	if ((mark->flags & FILE_ANCHOR) && !(walk->found.flags & walk->enough)) {
		walk->key.names = walk->seed;
		walk->depth = depth;
		bpf_loop(FILE_NAMES_MAX, walk_down, walk, 0);
	}
	return !!(mark->flags & FILE_TOP);
}

/* A struct file_mark. `inode` is 0 for a name that is being made. */
__noinline __u64 marks_find(__u32 slot, __u64 seed, __u64 inode, __u64 dentry, __u64 enough)
{
	const union mark_bits unknown = { .mark = { NO_RULE, ACTION_DENY, ACTION_DENY,
		                                    REASON_DENIED_FILE, 0, 0 } };
	struct mark_walk walk = {
		.dentry = (void *)dentry, /* NOLINT(performance-no-int-to-ptr) */
		.key.inode = inode,
		.seed = seed,
		.enough = enough,
	};
	const struct file_mark *own;

	FORGET(walk);
	walk.marks = bpf_map_lookup_elem(&files, &(__u32){ slot });
	if (!walk.marks)
		return unknown.bits;
	own = bpf_map_lookup_elem(walk.marks, &walk.key);
	if (own)
		walk.found = *own;
	if (bpf_loop(FOLDER_DEPTH_MAX, walk_up, &walk, 0) == FOLDER_DEPTH_MAX)
		return unknown.bits;
	return (union mark_bits){ .mark = walk.found }.bits;
}

static __always_inline struct file_mark marks_until(const struct sandbox *sandbox,
                                                    const struct inode *inode,
                                                    const struct dentry *dentry, __u8 enough)
{
	__u64 address = (__u64)dentry, bits;

	FORGET(address); /* a global function takes numbers, and no pointer to the kernel's types */
	bits = marks_find(sandbox->slot, sandbox->names_seed, (__u64)inode, address, enough);
	return (union mark_bits){ .bits = bits }.mark;
}

static __always_inline struct file_mark
marks_of(const struct sandbox *sandbox, const struct inode *inode, const struct dentry *dentry)
{
	return marks_until(sandbox, inode, dentry, 0);
}

static __always_inline struct file_mark marks_of_name(const struct sandbox *sandbox,
                                                      const struct dentry *dentry)
{
	return marks_of(sandbox, BPF_CORE_READ(dentry, d_inode), dentry);
}

/* On an overlay's lower file, 6.1 gives the overlay's name and the real inode. */
static __always_inline struct file_mark marks_of_file(const struct sandbox *sandbox,
                                                      const struct file *file)
{
	return marks_of(sandbox, BPF_CORE_READ(file, f_inode), BPF_CORE_READ(file, f_path.dentry));
}

/* Those of `flags` that the walk meets first, from the file itself up. */
static __always_inline __u8 first_flags_of_file(const struct sandbox *sandbox,
                                                const struct file *file, __u8 flags)
{
	return marks_until(sandbox, BPF_CORE_READ(file, f_inode),
	                   BPF_CORE_READ(file, f_path.dentry), flags)
	               .flags &
	       flags;
}
