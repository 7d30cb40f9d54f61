/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The few kernel constants and fields that we read. CO-RE finds the fields' offsets at load. */
#pragma once

#include <linux/types.h>

#define AF_INET 2
#define AF_INET6 10
#define FMODE_READ 0x1
#define FMODE_WRITE 0x2
#define OPEN_FOR_EXEC 0x20 /* __FMODE_EXEC, in f_flags */
#define MODE_IS_REGULAR(mode) (((mode) & 0170000) == 0100000)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct inode {
	unsigned short i_mode;
};

struct qstr {
	__u32 len;
	const char *name;
};

struct super_block {
	unsigned long s_flags;
	unsigned long s_magic;
	struct dentry *s_root;
};

struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
	struct super_block *d_sb;
	struct inode *d_inode;
};

struct path {
	struct dentry *dentry;
};

struct file {
	struct path f_path;
	struct inode *f_inode;
	unsigned int f_flags;
	unsigned int f_mode;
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

struct kernfs_node {
	__u64 id;
};

struct cgroup_subsys_state {
	struct cgroup_subsys_state *parent;
	struct cgroup *cgroup;
};

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
};

struct css_set {
	struct cgroup *dfl_cgrp;
};

struct task_struct {
	unsigned int flags;
	int tgid;
	char comm[16];
	struct task_struct *real_parent;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	struct mm_struct *mm;
	struct files_struct *files;
	struct css_set *cgroups;
};

struct linux_binprm {
	struct file *file;
	const char *filename;
	char buf[256];
};

struct in6_addr___own {
	__be32 words[4];
};

struct sock_common {
	__be32 skc_daddr;
	__be16 skc_dport;
	unsigned short skc_family;
	struct in6_addr___own skc_v6_daddr;
};

struct sk_buff {
	__u8 ip_summed : 2;
	__u16 csum_start; /* csum_offset follows it */
	__u16 mac_header;
};

struct pt_regs___x86 {
	unsigned long orig_ax;
};

/* It is the start of a task_struct. */
struct thread_info___x86 {
	__u32 status;
};

struct pt_regs___arm64 {
	__u64 pstate;
	__s32 syscallno;
};

#pragma clang attribute pop
