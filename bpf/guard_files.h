/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* files.deny, exec.deny and files.read_only, and a VMM's own files. */
#pragma once

#include <linux/fcntl.h>
#include <linux/magic.h>

#include "bpf/marks.h"
#include "bpf/refuse.h"
#include "bpf/sieve.h"
#include "bpf/watched_files.h"

#define RENAME_EXCHANGE 0x2
#define SB_KERNMOUNT (1UL << 22)

static __always_inline struct sandbox *sandbox_with_marks(void)
{
	struct sandbox *sandbox = sandbox_of_current();

	return sandbox && sandbox->has_marked_files ? sandbox : NULL;
}

/* A file that was opened by a handle can lack a parent, and so could lie in any folder. */
static __always_inline bool is_adrift(const struct dentry *dentry)
{
	return dentry->d_parent == dentry && BPF_CORE_READ(dentry, d_name.len) == 1 &&
	       BPF_CORE_READ(dentry, d_sb, s_root) != dentry &&
	       !(BPF_CORE_READ(dentry, d_sb, s_flags) & SB_KERNMOUNT) &&
	       MODE_IS_REGULAR(BPF_CORE_READ(dentry, d_inode, i_mode));
}

SEC("lsm/file_open")
int BPF_PROG(guard_open, struct file *file)
{
	struct sandbox *sandbox = sandbox_of_current();
	struct file_mark mark;
	bool exec;

	if (!sandbox)
		return 0;
	if (sandbox->state != SANDBOX_RUNNING &&
	    !(sandbox->holds_vmm && sandbox->state == SANDBOX_PREPARED)) {
		bpf_send_signal(SIGKILL);
		return -EPERM;
	}
	if (!sandbox->has_marked_files)
		return 0;
	if (!sandbox->holds_vmm && !sieve_catches(sandbox, file))
		return is_adrift(file->f_path.dentry) ? -ESTALE : 0;
	mark = marks_of_file(sandbox, file);
	exec = file->f_flags & OPEN_FOR_EXEC;
	if (sandbox->holds_vmm && !(mark.flags & FILE_VMM)) {
		mark = (struct file_mark){ .object = NO_RULE, .reason = REASON_VMM_FILE };
		report_file(sandbox, &mark, EVENT_FILE_OPEN, ACTION_KILL, file);
		return -EPERM;
	}
	if (mark.open_action) {
		/* runc looks for /etc/passwd, and does without. The workload did not ask. */
		if (sandbox->init_started && !current_is_arriving())
			report_file(sandbox, &mark, exec ? EVENT_FILE_EXEC : EVENT_FILE_OPEN,
			            exec ? mark.exec_action : mark.open_action, file);
		return -EPERM;
	}
	if ((mark.flags & FILE_READ_ONLY) &&
	    ((file->f_mode & FMODE_WRITE) || (file->f_flags & O_TRUNC))) {
		report_file(sandbox, &mark, EVENT_FILE_OPEN, ACTION_DENY, file);
		return -EPERM;
	}
	if (is_adrift(file->f_path.dentry))
		return -ESTALE;
	watch_open(sandbox, mark.watches, file);
	return 0;
}

enum change {
	CHANGE_MOVES = 1 << 0,   /* what a route leads to would change with it */
	CHANGE_EXPOSES = 1 << 1, /* the file would get a name that no rule covers */
};

/* Only a change that would expose a denied file kills: ssh makes ~/.ssh with no ill intent. */
static __always_inline int check_change(struct sandbox *sandbox, const struct dentry *dentry,
                                        unsigned int change)
{
	struct file_mark mark = marks_of_name(sandbox, dentry);

	if (mark.open_action || (mark.flags & FILE_READ_ONLY)) {
		report_change(sandbox, &mark,
		              (change & CHANGE_EXPOSES) && mark.open_action ? mark.open_action
		                                                            : ACTION_DENY);
		return -EPERM;
	}
	if ((change & CHANGE_MOVES) && (mark.flags & FILE_ROUTE)) {
		report_change(sandbox, &mark, ACTION_DENY);
		return -EXDEV; /* mv then copies, and each file is judged at its new name */
	}
	return 0;
}

#define GUARD_CHANGE(hook, changed, change, ...)                             \
	SEC("lsm/" #hook)                                                    \
	int BPF_PROG(guard_##hook, __VA_ARGS__)                              \
	{                                                                    \
		struct sandbox *sandbox = sandbox_with_marks();              \
                                                                             \
		return sandbox ? check_change(sandbox, changed, change) : 0; \
	}

GUARD_CHANGE(path_mknod, name, 0, struct path *folder, struct dentry *name)
GUARD_CHANGE(path_mkdir, name, 0, struct path *folder, struct dentry *name)
GUARD_CHANGE(path_symlink, name, CHANGE_MOVES, struct path *folder, struct dentry *name)
GUARD_CHANGE(path_unlink, name, 0, struct path *folder, struct dentry *name)
GUARD_CHANGE(path_rmdir, name, 0, struct path *folder, struct dentry *name)
GUARD_CHANGE(path_truncate, BPF_CORE_READ(path, dentry), 0, struct path *path)
GUARD_CHANGE(path_chmod, BPF_CORE_READ(path, dentry), 0, struct path *path)
GUARD_CHANGE(path_chown, BPF_CORE_READ(path, dentry), 0, struct path *path)

/* A hard link to a symlink would turn a route aside as well as a new symlink does. */
SEC("lsm/path_link")
int BPF_PROG(guard_link, struct dentry *from, struct path *folder, struct dentry *to)
{
	struct sandbox *sandbox = sandbox_with_marks();
	int r;

	if (!sandbox)
		return 0;
	r = check_change(sandbox, from, CHANGE_EXPOSES) ?: check_change(sandbox, to, CHANGE_MOVES);
	if (!r)
		watch_move(sandbox, from, to);
	return r;
}

SEC("lsm/path_rename")
int BPF_PROG(guard_rename, struct path *old_folder, struct dentry *from, struct path *new_folder,
             struct dentry *to, unsigned int flags)
{
	struct sandbox *sandbox = sandbox_with_marks();
	int r;

	if (!sandbox)
		return 0;
	r = check_change(sandbox, from, CHANGE_EXPOSES | CHANGE_MOVES)
	            ?: check_change(sandbox, to, CHANGE_MOVES);
	if (r)
		return r;
	watch_move(sandbox, from, to);
	if (flags & RENAME_EXCHANGE)
		watch_move(sandbox, to, from);
	return 0;
}

/* An overlay has folders of its own, which no mark on those of its layers would reach. */
SEC("lsm/sb_kern_mount")
int BPF_PROG(guard_overlay, struct super_block *filesystem)
{
	struct sandbox *sandbox = sandbox_with_marks();

	if (sandbox && sandbox->init_started && !sandbox->privileged &&
	    filesystem->s_magic == OVERLAYFS_SUPER_MAGIC)
		return -EPERM;
	return 0;
}
