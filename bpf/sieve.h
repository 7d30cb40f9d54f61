/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Most files that are opened have no mark, on them or above them. A Bloom filter tells so for a
 * fraction of the walk in marks.h, which still judges every file that the filter has a doubt about.
 */
#pragma once

#include "bpf/task.h"

#define SIEVE_DEPTH_MAX 16

/* A claim about an inode is this, or the file_name_lead() of a marked name in it. */
#define SIEVE_MARKED 0

struct sieve_place {
	__u64 word;
	__u64 bits;
};

static __always_inline struct sieve_place sieve_place_of(__u32 inode, __u64 claim)
{
	__u64 hash = (inode ^ claim * 0xbf58476d1ce4e5b9) * 0x9e3779b97f4a7c15;

	return (struct sieve_place){
		.word = (hash >> 56) % FILE_SIEVE_WORDS,
		.bits = 1ULL << (hash >> 50 & 63) | 1ULL << (hash >> 44 & 63) |
		        1ULL << (hash >> 38 & 63),
	};
}

/* One bit for any claim at all, which is cheaper to test and lets most folders pass. */
static __always_inline struct sieve_place sieve_place_of_any(__u32 inode)
{
	__u32 hash = inode * 0x9e3779b1;

	return (struct sieve_place){ (hash >> 28) % FILE_SIEVE_WORDS, 1ULL << (hash >> 22 & 63) };
}

static __always_inline void sieve_add(struct sandbox *sandbox, __u32 inode, __u64 claim)
{
	struct sieve_place place = sieve_place_of(inode, claim), any = sieve_place_of_any(inode);

	__sync_fetch_and_or(&sandbox->file_sieve[place.word], place.bits);
	__sync_fetch_and_or(&sandbox->file_sieve[any.word], any.bits);
}

static __always_inline bool sieve_has(const struct sandbox *sandbox, struct sieve_place place)
{
	return (sandbox->file_sieve[place.word] & place.bits) == place.bits;
}

/* The verifier allows no arithmetic on a pointer, but takes a copy of its half for a number. */
static __always_inline __u32 low_half(const struct inode *inode)
{
	__u32 half;

	__asm__ volatile("%0 = %1" : "=w"(half) : "w"((__u32)(__u64)inode));
	return half;
}

static __always_inline __u64 lead_of(const struct dentry *dentry)
{
	__u64 word = 0, length = dentry->d_name.len, size = length;

	barrier_var(size);
	if (size > sizeof(word))
		size = sizeof(word);
	bpf_probe_read_kernel(&word, size, dentry->d_name.name);
	return file_name_lead(word, length);
}

/* False only if marks_of_file() would find nothing that file_mark_concerns_opens(). */
static __always_inline bool sieve_catches(const struct sandbox *sandbox, const struct file *file)
{
	const struct dentry *child = file->f_path.dentry;
	__u32 inode = low_half(file->f_inode);

	if (sieve_has(sandbox, sieve_place_of_any(inode)) &&
	    sieve_has(sandbox, sieve_place_of(inode, SIEVE_MARKED)))
		return true;
#pragma nounroll
	for (int depth = 0; depth < SIEVE_DEPTH_MAX; depth++) {
		const struct dentry *parent = child->d_parent;

		if (parent == child)
			return false;
		inode = low_half(parent->d_inode);
		if (sieve_has(sandbox, sieve_place_of_any(inode)) &&
		    (sieve_has(sandbox, sieve_place_of(inode, SIEVE_MARKED)) ||
		     sieve_has(sandbox, sieve_place_of(inode, lead_of(child)))))
			return true;
		child = parent;
	}
	return true;
}
