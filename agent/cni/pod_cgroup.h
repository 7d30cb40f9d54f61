/* SPDX-License-Identifier: Apache-2.0 */
/* The cgroup that the kubelet made for a pod. */
#pragma once

#include <stdbool.h>
#include <unistd.h>

/*
 * Its path below `root`, with a slash in front, or "" if there is none. `parent` is the runtime's
 * word, or NULL: containerd gives it from 1.7 on, and before that the kubelet's names lead there.
 */
char *pod_cgroup_find(const char *root, const char *parent, const char *uid);

/* Where the hierarchy of version 2 is mounted. */
static inline const char *pod_cgroup_root(void)
{
	bool pure = access("/sys/fs/cgroup/cgroup.controllers", F_OK) == 0;

	return pure ? "/sys/fs/cgroup" : "/sys/fs/cgroup/unified";
}
