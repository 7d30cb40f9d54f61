/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/arena.h"

#include <stdint.h>
#include <stdlib.h>

#include "base/alloc.h"

#define CHUNK_SIZE 16384

struct arena_chunk {
	struct arena_chunk *previous;
	uint64_t data[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
	void *start;

	size = (size + 7) & ~(size_t)7;
	if (!arena->chunks || size > arena->left) {
		size_t room = MAX(size, CHUNK_SIZE);
		struct arena_chunk *chunk = xcalloc(1, sizeof(*chunk) + room);

		chunk->previous = arena->chunks;
		*arena = (struct arena){ chunk, (char *)chunk->data, room };
	}
	start = arena->next;
	arena->next += size;
	arena->left -= size;
	return start;
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
	void *copy = arena_alloc(arena, size);

	return size ? memcpy(copy, data, size) : copy;
}

char *arena_string(struct arena *arena, const char *text)
{
	return arena_copy(arena, text, strlen(text) + 1);
}

void arena_free(struct arena *arena)
{
	while (arena->chunks) {
		struct arena_chunk *chunk = arena->chunks;

		arena->chunks = chunk->previous;
		free(chunk);
	}
	*arena = (struct arena){};
}
