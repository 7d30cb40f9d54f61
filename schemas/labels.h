/* SPDX-License-Identifier: Apache-2.0 OR BSD-2-Clause OR GPL-2.0-only */
/* The one step by which a sandbox is tainted, for the kernel's programs and its supervisor alike.
 */
#pragma once

#include "schemas/sandbox_maps.h"

/*
 * Returns the labels that are new. Every caller looks at the whole set, so of two that race neither
 * goes on before the way out is closed.
 */
static inline __attribute__((always_inline)) __u32 sandbox_take_labels(struct sandbox *sandbox,
                                                                       __u32 labels)
{
	__u32 before = __sync_fetch_and_or(&sandbox->labels, labels);

	if ((before | labels) != LABELS_BOTH)
		return labels & ~before;
	if (sandbox->taint_narrows)
		__sync_lock_test_and_set(&sandbox->narrowed, 1);
	/* A person may let the sandbox go on, and the supervisor then clears both. */
	if (sandbox->taint_holds)
		__sync_lock_test_and_set(&sandbox->held, 1);
	return labels & ~before;
}
