/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Finds and masks given values in bytes that the other side may choose. Neither the time taken nor
 * what is held back depends on how nearly those bytes match: either would give a secret away, a
 * byte at a time.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"

#define NEEDLE_MASK '*'
#define NEEDLE_BUCKETS (1u << 14)

struct needle {
	char *text;
	size_t size;
	uint32_t label;
	uint64_t hash; /* of its start */
};

/* A zeroed struct is empty. */
struct needles {
	struct needle *items;
	size_t count;
	size_t longest;
	size_t window; /* how many bytes are hashed; 0 until the tables below are made */
	uint64_t entering[256], leaving[256];
	bool may_hold[256];
	bool buckets[NEEDLE_BUCKETS];
};

void needles_add(struct needles *needles, const void *text, size_t size, uint32_t label);
/* Also in base64 at any offset, percent-encoded, escaped for JSON and in hexadecimal. */
void needles_add_forms(struct needles *needles, const void *text, size_t size, uint32_t label);
void needles_clear(struct needles *needles);
/* One that is in the text, or NULL. */
const struct needle *needles_find(struct needles *needles, const char *text, size_t size);
/* Overwrites each, so that lengths stay as they are. Whether there was any. */
bool needles_mask(struct needles *needles, char *text, size_t size);

/* The same over a stream. Starts zeroed. */
struct sieve {
	struct buffer held;
	size_t owed; /* so many of those are the rest of a value whose start has left, masked */
	bool caught;
	uint32_t label; /* of a needle that was caught */
};

/*
 * Turns `data` into what may leave now. Unless it is the `last`, a word at its end stays behind, or
 * as much of it as a needle is long.
 */
void sieve_pass(struct sieve *sieve, struct needles *needles, struct buffer *data, bool last);
