/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The kernel's own surface. But for autoload, seccomp, the namespaces or a missing capability stop
 * these calls first: the hooks are for a task that has got past those.
 */
#pragma once

#include "bpf/refuse.h"

#define SOCKET_FAMILY_COUNT 64

enum kernel_read_file_id {
	READING_MODULE,
	READING_KEXEC_IMAGE,
};

enum kernel_load_data_id {
	LOADING_MODULE,
	LOADING_KEXEC_IMAGE,
};

static __always_inline struct sandbox *sandbox_of_workload(void)
{
	struct sandbox *sandbox = sandbox_of_current();

	return sandbox && sandbox->init_started ? sandbox : NULL;
}

static __always_inline int refuse_module(struct sandbox *sandbox, enum module_operation operation,
                                         const char *name)
{
	struct kernel_report report = { .event = { .type = EVENT_MODULE, .operation = operation } };

	if (operation == MODULE_AUTOLOAD) {
		/* Honest programs probe for protocols and ciphers, so this never kills. */
		report.event.action = ACTION_DENY;
		report.event.reason = REASON_AUTOLOAD;
		bpf_probe_read_kernel_str(report.text.name, sizeof(report.text.name), name);
	} else {
		report.event.action = sandbox->module_action;
		report.event.reason = REASON_MODULE;
	}
	report_call(sandbox, &report, name ? sizeof(report.text) : 0);
	return -EPERM;
}

SEC("lsm/kernel_read_file")
int BPF_PROG(guard_kernel_file, struct file *file, enum kernel_read_file_id id)
{
	struct sandbox *sandbox = sandbox_of_current();

	if (!sandbox)
		return 0;
	if (id == bpf_core_enum_value(enum kernel_read_file_id, READING_MODULE))
		return refuse_module(sandbox, MODULE_FINIT, NULL);
	if (id == bpf_core_enum_value(enum kernel_read_file_id, READING_KEXEC_IMAGE))
		return -EPERM;
	return 0;
}

SEC("lsm/kernel_load_data")
int BPF_PROG(guard_kernel_data, enum kernel_load_data_id id)
{
	struct sandbox *sandbox = sandbox_of_current();

	if (!sandbox)
		return 0;
	if (id == bpf_core_enum_value(enum kernel_load_data_id, LOADING_MODULE))
		return refuse_module(sandbox, MODULE_INIT, NULL);
	if (id == bpf_core_enum_value(enum kernel_load_data_id, LOADING_KEXEC_IMAGE))
		return -EPERM;
	return 0;
}

SEC("lsm/kernel_module_request")
int BPF_PROG(guard_autoload, const char *name)
{
	struct sandbox *sandbox = sandbox_of_current();

	return sandbox ? refuse_module(sandbox, MODULE_AUTOLOAD, name) : 0;
}

SEC("lsm/bpf")
int BPF_PROG(guard_bpf)
{
	struct sandbox *sandbox = sandbox_of_workload();

	if (sandbox && !sandbox->privileged)
		return -EPERM;
	return 0;
}

SEC("lsm/socket_create")
int BPF_PROG(guard_socket, unsigned int family, int type, int protocol, int for_kernel)
{
	struct sandbox *sandbox = sandbox_of_workload();

	if (!sandbox || for_kernel)
		return 0;
	if (family >= SOCKET_FAMILY_COUNT || !(sandbox->settings.socket_families >> family & 1))
		return -EAFNOSUPPORT;
	return 0;
}

/* This also guards process_vm_readv(), pidfd_getfd(), and `mem`, `root` and `fd` in /proc. */
SEC("lsm/ptrace_access_check")
int BPF_PROG(guard_ptrace, struct task_struct *target)
{
	struct sandbox *sandbox = sandbox_of_workload();
	struct cgroup *cgroup;

	if (!sandbox || sandbox->privileged)
		return 0;
	cgroup = BPF_CORE_READ(target, cgroups, dfl_cgrp);
	for (int level = 0; cgroup && level < CGROUP_DEPTH_MAX; level++) {
		if (cgroup_is_of(sandbox, BPF_CORE_READ(cgroup, kn, id)))
			return 0;
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
	}
	return -EPERM;
}
