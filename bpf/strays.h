/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Containers that start in a governed pod's cgroup, and that no hook has announced. */
#pragma once

#include "bpf/task.h"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, SANDBOX_SLOTS);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
	__type(key, __u64);
	__type(value, struct pod_parent);
} pod_parents SEC(".maps");

/* For a task that is in no sandbox and has just loaded a program, of which nothing has run. */
static __always_inline void stop_if_stray(void)
{
	struct pod_parent *pod = NULL;
	__u64 container, first;
	int level = 1;

	if (!current_may_be_in_pod())
		return;
	for (; !pod && level < CGROUP_DEPTH_MAX; level++) {
		__u64 id = bpf_get_current_ancestor_cgroup_id(level);

		if (!id)
			return;
		pod = bpf_map_lookup_elem(&pod_parents, &id);
	}
	if (!pod || !claims_current(&pod->cgroup))
		return;
	container = bpf_get_current_ancestor_cgroup_id(level) ?: bpf_get_current_cgroup_id();
	first = __sync_val_compare_and_swap(&pod->pause, 0, container);
	if (!first || first == container)
		return;
	pod->has_stray = 1;
	bpf_send_signal(SIGKILL);
}
