/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The few kernel fields that we read. CO-RE finds their offsets when the programs load. */
#pragma once

#include <linux/types.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct inode;

struct dentry {
	struct dentry *d_parent;
	struct inode *d_inode;
};

struct path {
	struct dentry *dentry;
};

struct file {
	struct path f_path;
	struct inode *f_inode;
	unsigned int f_flags;
};

struct fdtable {
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct mm_struct {
	unsigned long arg_start;
	unsigned long arg_end;
};

struct pid {
	unsigned int level;
};

struct task_struct {
	int tgid;
	char comm[16];
	struct task_struct *real_parent;
	struct pid *thread_pid;
	struct mm_struct *mm;
	struct files_struct *files;
};

struct linux_binprm {
	const char *filename;
};

#pragma clang attribute pop
