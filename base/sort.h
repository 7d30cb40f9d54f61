/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include <stdlib.h>
#include <string.h>

/* Sorts any array, drops the repeats, and returns how many are left. It may be NULL if empty. */
static inline size_t sort_unique(void *items, size_t count, size_t size, comparison_fn_t compare)
{
	char *bytes = items;
	size_t kept = 0;

	if (count)
		qsort(items, count, size, compare);
	for (size_t i = 0; i < count; i++)
		if (!kept || compare(bytes + (kept - 1) * size, bytes + i * size))
			memmove(bytes + kept++ * size, bytes + i * size, size);
	return kept;
}
