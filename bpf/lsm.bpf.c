/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* File and module rules as LSM hooks: the call fails, and a kill lands before it returns. */
#include <linux/errno.h>

#include "bpf/task.h"

#define SIGKILL 9
#define OPEN_FOR_EXEC 0x20 /* __FMODE_EXEC */
#define FOLDER_DEPTH_MAX (1 << 20)

enum kernel_read_file_id {
	READING_MODULE,
};

enum kernel_load_data_id {
	LOADING_MODULE,
};

/* Rules follow the object: the key is an inode, which the supervisor keeps alive, not a path. */
INNER_MAP(file_table, BPF_MAP_TYPE_HASH, __u64, struct file_mark, 1);
PER_SANDBOX(files, struct file_table);

/*
 * Never attached. The supervisor runs it to mark what one of its own descriptors refers to, since
 * the device and inode numbers of stat(2) are not unique on btrfs or overlayfs.
 */
SEC("raw_tp")
int BPF_PROG(mark_file, __u32 slot, __u32 fd, __u64 mark_bits)
{
	struct file **table = BPF_CORE_READ(current_task(), files, fdt, fd);
	void *marks = bpf_map_lookup_elem(&files, &(__u32){ slot });
	struct file *file;
	__u64 inode;

	if (!marks || bpf_probe_read_kernel((void *)&file, sizeof(struct file *), (void *)(table + fd)))
		return -EBADF;
	inode = (__u64)BPF_CORE_READ(file, f_inode);
	return (int)bpf_map_update_elem(marks, &inode, &(__u64){ mark_bits }, BPF_ANY);
}

bool hooks_run;

/* Attached for a moment, to see whether this kernel runs our hooks at all. */
SEC("lsm/file_open")
int BPF_PROG(notice_open, struct file *file, int earlier)
{
	hooks_run = true;
	return earlier;
}

struct folder_walk {
	void *marks;
	struct dentry *dentry;
	struct file_mark mark;
	bool found;
};

static __always_inline bool walk_visit(struct folder_walk *walk, const struct inode *inode)
{
	const struct file_mark *mark = bpf_map_lookup_elem(walk->marks, &(__u64){ (__u64)inode });

	if (mark) {
		walk->mark = *mark;
		walk->found = true;
	}
	return mark;
}

static long walk_up(__u32 depth __attribute__((unused)), struct folder_walk *walk)
{
	struct dentry *child = walk->dentry, *parent = BPF_CORE_READ(child, d_parent);

	walk->dentry = parent;
	return parent == child || walk_visit(walk, BPF_CORE_READ(parent, d_inode));
}

static __always_inline int refuse(struct sandbox *sandbox, struct kernel_report *report)
{
	bool kill = report->event.action == ACTION_KILL;

	process_describe(&report->event.process, current_task());
	sandbox_report(sandbox, report);
	if (kill)
		bpf_send_signal(SIGKILL);
	return -EPERM;
}

static __always_inline int refuse_file(struct sandbox *sandbox, struct file *file,
				       const struct file_mark *mark)
{
	bool exec = file->f_flags & OPEN_FOR_EXEC;
	struct kernel_report report = { .event = {
		.type = exec ? EVENT_FILE_EXEC : EVENT_FILE_OPEN,
		.action = exec ? mark->exec_action : mark->open_action,
		.reason = mark->reason,
		.rule = mark->object,
	} };

	/* Only for the record. If it is too long, the supervisor gives the marked object's path. */
	if (bpf_d_path(&file->f_path, report.text.name, sizeof(report.text.name)) < 0)
		report.text.name[0] = '\0';
	return refuse(sandbox, &report);
}

SEC("lsm/file_open")
int BPF_PROG(guard_open, struct file *file, int earlier)
{
	struct sandbox *sandbox = sandbox_of_current();
	struct folder_walk walk = {};

	if (!sandbox || earlier)
		return earlier;
	if (sandbox->state != SANDBOX_RUNNING) {
		bpf_send_signal(SIGKILL);
		return -EPERM;
	}
	if (!sandbox->has_marked_files)
		return 0;
	walk.marks = bpf_map_lookup_elem(&files, &sandbox->slot);
	if (!walk.marks)
		return -EPERM;

	walk.dentry = BPF_CORE_READ(file, f_path.dentry);
	if (!walk_visit(&walk, BPF_CORE_READ(file, f_inode)) && sandbox->has_marked_folders)
		bpf_loop(FOLDER_DEPTH_MAX, walk_up, &walk, 0);
	return walk.found ? refuse_file(sandbox, file, &walk.mark) : 0;
}

static __always_inline int refuse_module(enum module_operation operation, const char *name)
{
	struct sandbox *sandbox = sandbox_of_current();
	struct kernel_report report = { .event = { .type = EVENT_MODULE, .operation = operation } };

	if (!sandbox)
		return 0;
	if (operation == MODULE_AUTOLOAD) {
		/* Honest programs probe for protocols and ciphers, so this never kills. */
		report.event.action = ACTION_DENY;
		report.event.reason = REASON_AUTOLOAD;
		bpf_probe_read_kernel_str(report.text.name, sizeof(report.text.name), name);
	} else {
		report.event.action = sandbox->module_action;
		report.event.reason = REASON_MODULE;
	}
	return refuse(sandbox, &report);
}

/* These two are reached only by a task that has CAP_SYS_MODULE and has escaped seccomp. */
SEC("lsm/kernel_read_file")
int BPF_PROG(guard_module_file, struct file *file, enum kernel_read_file_id id, bool contents,
	     int earlier)
{
	if (earlier || id != bpf_core_enum_value(enum kernel_read_file_id, READING_MODULE))
		return earlier;
	return refuse_module(MODULE_FINIT, NULL);
}

SEC("lsm/kernel_load_data")
int BPF_PROG(guard_module_data, enum kernel_load_data_id id, bool contents, int earlier)
{
	if (earlier || id != bpf_core_enum_value(enum kernel_load_data_id, LOADING_MODULE))
		return earlier;
	return refuse_module(MODULE_INIT, NULL);
}

SEC("lsm/kernel_module_request")
int BPF_PROG(guard_autoload, const char *name, int earlier)
{
	return earlier ?: refuse_module(MODULE_AUTOLOAD, name);
}
