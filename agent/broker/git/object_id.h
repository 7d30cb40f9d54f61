/* SPDX-License-Identifier: Apache-2.0 */
/* The name of a git object: SHA-1, padded with zeros, or SHA-256. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/text.h"

#define SHA1_ID_SIZE 20
#define SHA256_ID_SIZE 32

struct object_id {
	uint8_t bytes[SHA256_ID_SIZE];
};

struct object_id_text {
	char text[2 * SHA256_ID_SIZE + 1];
};

/* Reads 2 * id_size digits, in lower case as git writes them. */
static inline bool object_id_parse(const char *text, size_t id_size, struct object_id *out)
{
	*out = (struct object_id){};
	for (size_t i = 0; i < 2 * id_size; i++) {
		bool is_digit = text[i] >= '0' && text[i] <= '9';

		if (!is_digit && (text[i] < 'a' || text[i] > 'f'))
			return false;
		out->bytes[i / 2] =
			out->bytes[i / 2] << 4 | (is_digit ? text[i] - '0' : text[i] - 'a' + 10);
	}
	return true;
}

static inline struct object_id_text object_id_format(const struct object_id *id, size_t id_size)
{
	struct object_id_text out;

	text_hex(out.text, id->bytes, id_size);
	return out;
}

static inline int object_id_compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct object_id));
}

static inline bool object_id_is_zero(const struct object_id *id)
{
	return !object_id_compare(id, &(struct object_id){});
}
