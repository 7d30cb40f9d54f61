/* SPDX-License-Identifier: Apache-2.0 */
/* The command that init runs and the limits that it puts on it first. */
#pragma once

#include <linux/filter.h>
#include <stdint.h>

#include "base/buffer.h"

#define LAUNCH_SIZE_MAX (16u << 20)
#define LAUNCH_FILTERS 2

enum {
	LAUNCH_TERMINAL = 1 << 0,
	LAUNCH_STDERR_ON_TERMINAL = 1 << 1,
	LAUNCH_LANDLOCK = 1 << 2,
	LAUNCH_PARTIAL_TERMINAL = 1 << 3, /* gVisor's: init makes up for what it lacks */
	LAUNCH_PRIVILEGED = 1 << 4,       /* in a guest: the command keeps root's capabilities */
	LAUNCH_EXECS = 1 << 5,            /* init runs further commands */
	LAUNCH_SPARING = 1 << 6, /* gVisor's: calls are dear, and no signal starts ignored */
};

/* Lists end with NULL. */
struct launch {
	uint32_t flags;
	uint32_t uid; /* if init starts as another user, it becomes this one */
	uint16_t rows;
	uint16_t columns;
	uint64_t pids_limit;                       /* 0 for none */
	struct sock_fprog filters[LAUNCH_FILTERS]; /* seccomp programs; an empty one is skipped */
	const char *directory;
	const char *const *argv;
	const char *const *environment;
	const char *const *writable; /* for Landlock */
};

void launch_encode(const struct launch *launch, struct buffer *out);
/* The strings in `out` point into `data`. Call launch_free() whatever the result. */
int launch_decode(const void *data, size_t size, struct launch *out);
/* For a decoded launch only. */
void launch_free(struct launch *launch);
