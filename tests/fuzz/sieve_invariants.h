/* SPDX-License-Identifier: Apache-2.0 */
/* What holds of the masking of secrets for any input. Each returns what is wrong, or NULL. */
#pragma once

#include "agent/broker/proxy/websocket.h"
#include "base/alloc.h"
#include "base/reader.h"
#include "tests/fuzz/http_invariants.h"

/* They overlap themselves and each other, and one starts another. */
static const char *const sieve_secrets[] = { "abab", "ababcab", "cabca" };

static inline struct needles *sieve_needles(void)
{
	static struct needles needles;

	for (size_t i = 0; i < ARRAY_SIZE(sieve_secrets); i++)
		needles_add(&needles, sieve_secrets[i], strlen(sieve_secrets[i]), i);
	return &needles;
}

static inline void mask_slowly(const char *text, size_t size, struct buffer *out)
{
	size_t start = out->size;

	buffer_append(out, text, size);
	for (size_t at = 0; at < size; at++)
		for (size_t i = 0; i < ARRAY_SIZE(sieve_secrets); i++) {
			size_t length = strlen(sieve_secrets[i]);

			if (length <= size - at && !memcmp(text + at, sieve_secrets[i], length))
				memset(out->data + start + at, NEEDLE_MASK, length);
		}
}

static inline const char *sieve_fault(const char *text, size_t size, size_t step)
{
	_cleanup_buffer_ struct buffer wanted = {}, got = {};
	const char *fault = NULL;
	struct sieve sieve = {};

	mask_slowly(text, size, &wanted);
	for (size_t at = 0; at < size; at += step) {
		_cleanup_buffer_ struct buffer piece = {};
		size_t count = MIN(step, size - at);

		buffer_append(&piece, text + at, count);
		sieve_pass(&sieve, sieve_needles(), &piece, at + count == size);
		buffer_append(&got, piece.data, piece.size);
		if (sieve.held.size && text[at + count - 1] == '\n')
			fault = "a whole line was held back";
	}
	buffer_free(&sieve.held);
	return buffers_equal(&wanted, &got) ? fault : "the stream is not masked as the whole is";
}

/* Appends each whole message of frames that are well formed: its opcode, its text and a line feed.
 */
static inline void list_messages(const struct buffer *frames, bool mask, struct buffer *out)
{
	struct reader reader = reader_of(frames->data, frames->size);
	_cleanup_buffer_ struct buffer message = {};
	unsigned int opcode = 0;

	for (;;) {
		unsigned int first = reader_number(&reader, 1), second = reader_number(&reader, 1);
		_cleanup_buffer_ struct buffer control = {};
		struct buffer *text = first & 8 ? &control : &message;
		uint64_t size = second & 127;
		const uint8_t *key, *payload;

		if (size >= 126)
			size = reader_number(&reader, size == 126 ? 2 : 8);
		key = reader_bytes(&reader, second & 128 ? 4 : 0);
		payload = reader_bytes(&reader, size);
		if (reader.failed)
			return;
		for (size_t i = 0; i < size; i++)
			*(uint8_t *)buffer_extend(text, 1) =
				payload[i] ^ (second & 128 ? key[i % 4] : 0);
		if (!(first & 8) && first & 15)
			opcode = first & 15;
		if (!(first & 128))
			continue;
		buffer_printf(out, "%u ", first & 8 ? first & 15 : opcode);
		if (mask)
			mask_slowly(text->data, text->size, out);
		else
			buffer_append(out, text->data, text->size);
		buffer_append(out, "\n", 1);
		buffer_truncate(text, 0);
	}
}

static inline const char *frames_fault(const char *data, size_t size, bool from_client, size_t step)
{
	_cleanup_(websocket_clear) struct websocket socket = { .from_client = from_client };
	_cleanup_buffer_ struct buffer all = {}, in = {}, out = {}, wanted = {}, got = {};

	buffer_append(&all, data, size);
	for (size_t at = 0; at < size; at += step) {
		buffer_append(&in, data + at, MIN(step, size - at));
		if (websocket_pass(&socket, sieve_needles(), &in, &out))
			return NULL;
	}
	list_messages(&all, true, &wanted);
	list_messages(&out, false, &got);
	return buffers_equal(&wanted, &got) ? NULL : "other messages leave than came";
}
