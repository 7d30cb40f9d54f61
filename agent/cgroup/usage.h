/* SPDX-License-Identifier: Apache-2.0 */
/* What the processes of a cgroup use. */
#pragma once

#include <stdint.h>

struct cgroup_usage {
	uint64_t cpu_ns;
	uint64_t memory_bytes;
	unsigned int processes;
};

/*
 * Adds that of a folder in cgroup v2. Where that has no memory controller, the memory is the sum of
 * its processes' resident sizes.
 */
void cgroup_add_usage(const char *path, struct cgroup_usage *usage);
