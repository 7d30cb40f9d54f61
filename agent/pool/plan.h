/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The refill policy: which pools get the memory, and which VM starts or ends next. It does no I/O.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/clock.h"

/* Hand-outs that follow each other without a pause hold the refill back for this long at most. */
#define POOL_HOLD_MAX_NS (5 * NS_PER_SECOND)

struct pool_plan {
	unsigned int size;
	uint64_t vm_bytes; /* 0 while the template cannot be used */
	unsigned int ready;
	unsigned int starting;
	uint64_t retry_at; /* after a failure */

	/* What pool_plan_make() decides. */
	unsigned int share; /* how many VMs the budget has room for */
	unsigned int to_end;
	unsigned int to_start;
};

struct pool_conditions {
	uint64_t now;
	uint64_t budget_bytes;
	unsigned int starting_max; /* at a time, in all pools */
	unsigned int ending;       /* VMs that were told to go, and still have their memory */
	uint64_t held_since;       /* 0 unless a hand-out is starting its command */
};

void pool_plan_make(struct pool_plan *pools, size_t count,
                    const struct pool_conditions *conditions);
