/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* How an LSM hook records a refusal. */
#pragma once

#include <linux/errno.h>

#include "bpf/task.h"

static __always_inline void report_call(struct sandbox *sandbox, struct kernel_report *report,
                                        __u32 text_size)
{
	bool kill = report->event.action == ACTION_KILL;

	process_describe(&report->event.process, current_task());
	sandbox_report(sandbox, report, text_size);
	if (kill)
		bpf_send_signal(SIGKILL);
}

/* The stack cannot hold a report and a walk at once, so these two have frames of their own. */

static __noinline int report_file(struct sandbox *sandbox, const struct file_mark *mark, __u8 type,
                                  __u8 action, struct file *file)
{
	struct kernel_report report = {
		.event = { .type = type,
		           .action = action,
		           .reason = mark->reason,
		           .rule = mark->object },
	};
	long size = bpf_d_path(&file->f_path, report.text.name, sizeof(report.text.name));

	/* Only for the record. If it is too long, the supervisor gives the rule's path. */
	barrier_var(size);
	if ((__u64)size > sizeof(report.text.name)) {
		report.text.name[0] = '\0';
		size = 0;
	}
	report_call(sandbox, &report, size);
	return 0;
}

/* These hooks may not ask for a path. */
static __noinline int report_change(struct sandbox *sandbox, const struct file_mark *mark,
                                    __u8 action)
{
	struct kernel_report report = { .event = { .type = EVENT_FILE_CHANGE,
		                                   .action = action,
		                                   .reason = mark->reason,
		                                   .rule = mark->object } };

	report_call(sandbox, &report, 0);
	return 0;
}
