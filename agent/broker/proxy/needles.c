/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/proxy/needles.h"

#include <ctype.h>
#include <openssl/crypto.h>

#include "base/alloc.h"

#define WINDOW_MAX 32

struct match {
	size_t start;
	const struct needle *needle;
};

void needles_add(struct needles *needles, const void *text, size_t size, uint32_t label)
{
	for (size_t i = 0; i < needles->count; i++)
		if (needles->items[i].size == size && !memcmp(needles->items[i].text, text, size))
			return;
	if (!size)
		return;
	*ARRAY_PUSH(needles->items, needles->count) = (struct needle){
		.text = memcpy(xcalloc(size + 1, 1), text, size), .size = size, .label = label
	};
	needles->longest = MAX(needles->longest, size);
	needles->window = 0;
}

void needles_clear(struct needles *needles)
{
	for (size_t i = 0; i < needles->count; i++)
		explicit_bzero(needles->items[i].text, needles->items[i].size);
	while (needles->count)
		free(needles->items[--needles->count].text);
	free(TAKE_PTR(needles->items));
	needles->longest = needles->window = 0;
}

static uint64_t rotate(uint64_t value, size_t bits)
{
	return value << bits | value >> (64 - bits);
}

static uint64_t hash_window(const struct needles *needles, const uint8_t *bytes)
{
	uint64_t hash = 0;

	for (size_t i = 0; i < needles->window; i++)
		hash = rotate(hash, 1) ^ needles->entering[bytes[i]];
	return hash;
}

/* A rolling hash under a random key, so that a near miss looks like any other bytes. */
static void make_tables(struct needles *needles)
{
	needles->window = WINDOW_MAX;
	for (size_t i = 0; i < needles->count; i++)
		needles->window = MIN(needles->window, needles->items[i].size);
	arc4random_buf(needles->entering, sizeof(needles->entering));
	for (int byte = 0; byte < 256; byte++) {
		needles->leaving[byte] = rotate(needles->entering[byte], needles->window);
		needles->may_hold[byte] = isalnum(byte) || (byte && strchr("+/=-_.~%\\", byte));
	}
	memset(needles->buckets, 0, sizeof(needles->buckets));
	for (size_t i = 0; i < needles->count; i++) {
		struct needle *needle = &needles->items[i];

		needle->hash = hash_window(needles, (uint8_t *)needle->text);
		needles->buckets[needle->hash % NEEDLE_BUCKETS] = true;
		for (size_t j = 0; j < needle->size; j++)
			needles->may_hold[(uint8_t)needle->text[j]] = true;
	}
}

/* The longest that starts here. */
static const struct needle *needle_at(const struct needles *needles, uint64_t hash,
                                      const uint8_t *at, size_t left)
{
	const struct needle *best = NULL;

	for (const struct needle *one = needles->items; one < needles->items + needles->count;
	     one++)
		if (one->hash == hash && one->size <= left && (!best || one->size > best->size) &&
		    !CRYPTO_memcmp(one->text, at, one->size))
			best = one;
	return best;
}

/* Returns how many there are, in order. They may overlap. The caller frees them. */
static size_t find_all(struct needles *needles, const char *text, size_t size, struct match **out)
{
	const uint8_t *bytes = (const uint8_t *)text;
	size_t count = 0, window;
	uint64_t hash;

	if (needles->count && !needles->window)
		make_tables(needles);
	window = needles->window;
	if (!needles->count || size < window)
		return 0;
	hash = hash_window(needles, bytes);
	for (size_t at = 0;; at++) {
		if (__builtin_expect(needles->buckets[hash % NEEDLE_BUCKETS], false)) {
			const struct needle *needle =
				needle_at(needles, hash, bytes + at, size - at);

			if (needle)
				*ARRAY_PUSH(*out, count) = (struct match){ at, needle };
		}
		if (at == size - window)
			return count;
		hash = rotate(hash, 1) ^
		       (needles->leaving[bytes[at]] ^ needles->entering[bytes[at + window]]);
	}
}

const struct needle *needles_find(struct needles *needles, const char *text, size_t size)
{
	_cleanup_free_ struct match *matches = NULL;

	return find_all(needles, text, size, &matches) ? matches->needle : NULL;
}

bool needles_mask(struct needles *needles, char *text, size_t size)
{
	_cleanup_free_ struct match *matches = NULL;
	size_t count = find_all(needles, text, size, &matches);

	for (size_t i = 0; i < count; i++)
		memset(text + matches[i].start, NEEDLE_MASK, matches[i].needle->size);
	return count;
}

void sieve_pass(struct sieve *sieve, struct needles *needles, struct buffer *data, bool last)
{
	_cleanup_free_ struct match *matches = NULL;
	size_t count, leaving, masked_to = sieve->owed;

	if (sieve->held.size) {
		size_t size = data->size;

		buffer_extend(data, sieve->held.size);
		memmove(data->data + sieve->held.size, data->data, size);
		memcpy(data->data, sieve->held.data, sieve->held.size);
		buffer_truncate(&sieve->held, 0);
	}
	if (!data->size)
		return;
	count = find_all(needles, data->data, data->size, &matches);
	leaving = data->size;
	while (!last && leaving && data->size - leaving + 1 < needles->longest &&
	       needles->may_hold[(uint8_t)data->data[leaving - 1]])
		leaving--;
	/* Unmasked, since it may be the start of a longer value. */
	if (leaving < data->size)
		buffer_append(&sieve->held, data->data + leaving, data->size - leaving);
	memset(data->data, NEEDLE_MASK, sieve->owed);
	for (size_t i = 0; i < count; i++) {
		if (matches[i].start < leaving)
			masked_to = MAX(masked_to, matches[i].start + matches[i].needle->size);
		memset(data->data + matches[i].start, NEEDLE_MASK, matches[i].needle->size);
		sieve->caught = true;
		sieve->label = matches[i].needle->label;
	}
	sieve->owed = masked_to > leaving ? masked_to - leaving : 0;
	buffer_truncate(data, leaving);
}
