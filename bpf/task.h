/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Whose sandbox the current task is in. Every program that hooks a task asks this first. */
#pragma once

#include "bpf/kernel_types.h"
#include "bpf/sandbox.h"
#include "schemas/pod_cgroups.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_tracing.h>

#define CGROUP_DEPTH_MAX 32
#define PF_FORKNOEXEC 0x40
#define SIGKILL 9

/* The cgroup that all of this agent's sandboxes lie under, but for pods. */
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

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, POD_CGROUPS_MAX);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
	__type(key, __u64);
	__type(value, struct pod_cgroup);
} pod_cgroups SEC(".maps");

/* Set with the first of those, so that a host without pods pays for no lookups. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
	__type(key, __u32);
	__type(value, __u32);
} has_pods SEC(".maps");

/* No container is in the first PID namespace, so the host's own tasks pay for none either. */
static __always_inline bool current_may_be_in_pod(void)
{
	const __u32 *any = bpf_map_lookup_elem(&has_pods, &(__u32){ 0 });

	return any && *any && bpf_get_current_task_btf()->thread_pid->level;
}

/* Of the task's cgroup. For `kubectl exec`, a runtime may start its own program there. */
static __always_inline bool claims_current(const struct pod_cgroup *cgroup)
{
	const struct sandbox *sandbox = bpf_map_lookup_elem(&sandboxes, &cgroup->slot);
	struct bpf_pidns_info numbers;

	return sandbox && sandbox->cgroup_id == cgroup->owner &&
	       bpf_get_ns_current_pid_tgid(cgroup->runtime_device, cgroup->runtime_inode, &numbers,
	                                   sizeof(numbers));
}

/* SANDBOX_SLOTS, which is no slot, unless the task is in or below a container's cgroup. */
__noinline __u32 pod_slot_of_current(void)
{
	const struct pod_cgroup *container = NULL;

	for (int level = 1; !container && level < CGROUP_DEPTH_MAX; level++) {
		__u64 id = bpf_get_current_ancestor_cgroup_id(level);

		if (!id)
			break;
		container = bpf_map_lookup_elem(&pod_cgroups, &id);
	}
	return container && claims_current(container) ? container->slot : SANDBOX_SLOTS;
}

static __always_inline struct sandbox *pod_of_current(void)
{
	__u32 slot;

	if (!current_may_be_in_pod())
		return NULL;
	slot = pod_slot_of_current();
	return bpf_map_lookup_elem(&sandboxes, &slot);
}

static __always_inline bool cgroup_is_of(const struct sandbox *sandbox, __u64 id)
{
	const struct pod_cgroup *container = bpf_map_lookup_elem(&pod_cgroups, &id);

	return (container ? container->owner : id) == sandbox->cgroup_id;
}

/* NULL for every other task on the host. */
static __always_inline struct sandbox *sandbox_of_current(void)
{
	struct sandbox *sandbox;
	const __u32 *slot;
	__u64 id;

	if (bpf_current_task_under_cgroup(&agent_cgroup, 0) != 1)
		return pod_of_current();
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

static __always_inline __u32 pid_namespace_depth(struct task_struct *task)
{
	return BPF_CORE_READ(task, thread_pid, level);
}

/* Whether a runtime has put the task in a container, and it is still the runtime's program. */
static __always_inline bool current_is_arriving(void)
{
	struct task_struct *leader = BPF_CORE_READ(current_task(), group_leader);
	struct task_struct *parent = BPF_CORE_READ(leader, real_parent);

	return (BPF_CORE_READ(leader, flags) & PF_FORKNOEXEC) &&
	       pid_namespace_depth(parent) < pid_namespace_depth(leader);
}
