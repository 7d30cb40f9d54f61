/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The LSM hooks: the call fails, and a kill lands before it returns. None looks at an earlier
 * program's verdict, since the kernel stops at the first refusal.
 */
#include "bpf/guard_files.h"
#include "bpf/guard_kernel.h"
#include "bpf/guard_programs.h"

/*
 * Never attached. The supervisor runs it to mark what one of its own descriptors refers to, since
 * the device and inode numbers of stat(2) are not unique on btrfs or overlayfs. An anchor comes
 * with a `lead` if the marks below it concern opens.
 */
SEC("raw_tp")
int BPF_PROG(mark_file, __u32 slot, __u32 fd, __u64 mark_bits, __u64 names, __u64 lead)
{
	struct file **table = BPF_CORE_READ(current_task(), files, fdt, fd);
	void *marks = bpf_map_lookup_elem(&files, &(__u32){ slot });
	struct sandbox *sandbox = bpf_map_lookup_elem(&sandboxes, &(__u32){ slot });
	union mark_bits given = { .bits = mark_bits };
	struct file_key key = { .names = names };
	struct file_mark *earlier;
	struct file *file;

	if (!marks || !sandbox ||
	    bpf_probe_read_kernel((void *)&file, sizeof(struct file *), (void *)(table + fd)))
		return -EBADF;
	key.inode = (__u64)BPF_CORE_READ(file, f_inode);
	if (!names && file_mark_concerns_opens(&given.mark))
		sieve_add(sandbox, key.inode, SIEVE_MARKED);
	if (lead)
		sieve_add(sandbox, key.inode, lead);
	earlier = bpf_map_lookup_elem(marks, &key);
	if (!earlier)
		return (int)bpf_map_update_elem(marks, &key, &given, BPF_ANY);
	mark_merge(earlier, &given.mark);
	return 0;
}

bool hooks_run;

/* Attached for a moment, to see whether this kernel runs our hooks at all. */
SEC("lsm/file_open")
int BPF_PROG(notice_open)
{
	hooks_run = true;
	return 0;
}
