/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The bounded reader behind our binary parsers. Reading past the end yields zeros and sets
 * `failed`, which stays set, so a parser may check once after a run of reads.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct reader {
	const uint8_t *next;
	size_t left;
	bool failed;
};

static inline struct reader reader_of(const void *data, size_t size)
{
	return (struct reader){ .next = data, .left = size };
}

/* NULL when fewer than `size` bytes are left. */
static inline const uint8_t *reader_bytes(struct reader *reader, size_t size)
{
	const uint8_t *start = reader->next;

	if (reader->failed || size > reader->left) {
		reader->failed = true;
		return NULL;
	}
	if (size)
		reader->next += size;
	reader->left -= size;
	return start;
}

/* A big-endian number of `width` bytes. */
static inline uint64_t reader_number(struct reader *reader, size_t width)
{
	const uint8_t *bytes = reader_bytes(reader, width);
	uint64_t value = 0;

	for (size_t i = 0; bytes && i < width; i++)
		value = value << 8 | bytes[i];
	return value;
}
