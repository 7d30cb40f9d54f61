/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Files that may be read, and that label the sandbox before the call returns. */
#pragma once

#include "bpf/marks.h"
#include "schemas/labels.h"

/* Returns the watches that the supervisor has to hear of. */
static __always_inline __u8 take_watches(struct sandbox *sandbox, __u8 watches)
{
	return sandbox_take_labels(sandbox, watches & LABELS_BOTH) | (watches & WATCH_PLANTED);
}

static __always_inline void report_watches(struct sandbox *sandbox, struct kernel_report *report,
                                           __u8 watches)
{
	report->event.action = ACTION_ALLOW;
	report->event.operation = watches;
	report->event.time_ns = bpf_ktime_get_ns();
	process_describe(&report->event.process, current_task());
	sandbox_send(sandbox, report, sizeof(*report), true);
}

static __noinline int report_watched_open(struct sandbox *sandbox, __u8 watches, struct file *file)
{
	struct kernel_report report = { .event.type = EVENT_WATCHED_OPEN };

	if (bpf_d_path(&file->f_path, report.text.name, sizeof(report.text.name)) < 0)
		bpf_probe_read_kernel_str(report.text.name, sizeof(report.text.name),
		                          BPF_CORE_READ(file, f_path.dentry, d_name.name));
	report_watches(sandbox, &report, watches);
	return 0;
}

static __noinline int report_watched_move(struct sandbox *sandbox, __u8 watches,
                                          const struct dentry *dentry)
{
	struct kernel_report report = { .event.type = EVENT_WATCHED_MOVE };

	bpf_probe_read_kernel_str(report.text.name, sizeof(report.text.name),
	                          BPF_CORE_READ(dentry, d_name.name));
	report_watches(sandbox, &report, watches);
	return 0;
}

static __always_inline void watch_open(struct sandbox *sandbox, __u8 watches, struct file *file)
{
	if (!watches || !(file->f_mode & FMODE_READ) ||
	    !MODE_IS_REGULAR(BPF_CORE_READ(file, f_inode, i_mode)))
		return;
	watches = take_watches(sandbox, watches);
	if (watches)
		report_watched_open(sandbox, watches, file);
}

static __always_inline __u8 watches_of_inode(const struct sandbox *sandbox,
                                             const struct dentry *dentry)
{
	struct file_key key = { .inode = (__u64)BPF_CORE_READ(dentry, d_inode) };
	void *marks = bpf_map_lookup_elem(&files, &(__u32){ sandbox->slot });
	const struct file_mark *own = marks ? bpf_map_lookup_elem(marks, &key) : NULL;

	return own ? own->watches : 0;
}

/* A folder's mark cannot follow a file that gets a name outside it, so that counts as a read. */
static __always_inline void watch_move(struct sandbox *sandbox, const struct dentry *from,
                                       const struct dentry *to)
{
	__u8 watches;

	if (!sandbox->has_watched_files)
		return;
	watches = marks_of(sandbox, NULL, from).watches & LABELS_BOTH;
	if (!watches)
		return;
	watches &= ~marks_of(sandbox, NULL, to).watches & ~watches_of_inode(sandbox, from);
	if (watches && (watches = take_watches(sandbox, watches)))
		report_watched_move(sandbox, watches, from);
}
