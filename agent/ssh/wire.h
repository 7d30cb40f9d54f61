/* SPDX-License-Identifier: Apache-2.0 */
/* SSH's data types, from RFC 4251. */
#pragma once

#include <arpa/inet.h>
#include <string.h>

#include "base/buffer.h"
#include "base/reader.h"

/* A string's bytes, as a reader of their own. */
static inline struct reader ssh_string(struct reader *reader)
{
	size_t size = reader_number(reader, 4);
	const uint8_t *bytes = reader_bytes(reader, size);

	return reader->failed ? (struct reader){ .failed = true } : reader_of(bytes, size);
}

static inline bool ssh_equals(struct reader string, const void *bytes, size_t size)
{
	return !string.failed && string.left == size &&
	       (!size || !memcmp(string.next, bytes, size));
}

static inline bool ssh_is(struct reader string, const char *text)
{
	return ssh_equals(string, text, strlen(text));
}

static inline bool ssh_read_whole(const struct reader *reader)
{
	return !reader->failed && !reader->left;
}

static inline void ssh_put_number(struct buffer *out, uint32_t number)
{
	buffer_append(out, &(uint32_t){ htonl(number) }, 4);
}

static inline void ssh_put_string(struct buffer *out, const void *bytes, size_t size)
{
	ssh_put_number(out, size);
	buffer_append(out, bytes, size);
}

static inline void ssh_put_text(struct buffer *out, const char *text)
{
	ssh_put_string(out, text, strlen(text));
}
