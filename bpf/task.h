/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Whose sandbox the current task is in. Every program that hooks a task asks this first. */
#pragma once

#include "bpf/kernel_types.h"
#include "bpf/sandbox.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_tracing.h>

#define CGROUP_DEPTH_MAX 32

/* The cgroup that all of this agent's sandboxes lie under. */
struct {
	__uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
	__uint(max_entries, 1);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} agent_cgroup SEC(".maps");

/* The id of a sandbox's `workload` cgroup, to its slot. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 2 * SANDBOX_SLOTS);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
	__type(key, __u64);
	__type(value, __u32);
} cgroups SEC(".maps");

/* NULL for every other task on the host, after one comparison. */
static __always_inline struct sandbox *sandbox_of_current(void)
{
	struct sandbox *sandbox;
	const __u32 *slot;
	__u64 id;

	if (bpf_current_task_under_cgroup(&agent_cgroup, 0) != 1)
		return NULL;
	id = bpf_get_current_cgroup_id();
	slot = bpf_map_lookup_elem(&cgroups, &id);
	for (int level = 1; !slot && id && level < CGROUP_DEPTH_MAX; level++) {
		id = bpf_get_current_ancestor_cgroup_id(level);
		slot = bpf_map_lookup_elem(&cgroups, &id);
	}
	sandbox = slot ? bpf_map_lookup_elem(&sandboxes, slot) : NULL;
	return sandbox && sandbox->cgroup_id == id ? sandbox : NULL;
}

static __always_inline struct task_struct *current_task(void)
{
	return (struct task_struct *)bpf_get_current_task(); /* NOLINT(performance-no-int-to-ptr) */
}

static __always_inline void process_describe(struct process_info *out, struct task_struct *task)
{
	out->pid = BPF_CORE_READ(task, tgid);
	out->parent_pid = BPF_CORE_READ(task, real_parent, tgid);
	BPF_CORE_READ_INTO(&out->name, task, comm);
}
