/* SPDX-License-Identifier: Apache-2.0 */
/* Many small allocations with one lifetime. A zeroed struct is an empty arena. */
#pragma once

#include <stddef.h>

struct arena {
	struct arena_chunk *chunks;
	char *next;
	size_t left;
};

/* Zeroed, and aligned for pointers and 64-bit numbers. */
void *arena_alloc(struct arena *arena, size_t size);
void *arena_copy(struct arena *arena, const void *data, size_t size);
char *arena_string(struct arena *arena, const char *text);
void arena_free(struct arena *arena);
