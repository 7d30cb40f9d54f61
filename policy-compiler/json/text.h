/* SPDX-License-Identifier: Apache-2.0 */
/* JSON as text: read so that every other parser would read the same, and written one way. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"

#define JSON_NESTING_MAX 64
/* Above it, a parser that has only doubles reads another number. */
#define JSON_INTEGER_MAX 9007199254740991LL

/* NULL for anything but a string that is whole as a C string. */
const char *json_plain_string(const json_t *value);
bool json_is_word(const json_t *value, const char *word);

/* Refuses repeated keys and deep nesting. If an integer is past 64 bits, all past 53 become
 * doubles. */
json_t *json_read(const char *text, size_t size, struct error *err);
/* Fails on what parsers disagree on: a NUL, a huge integer, keys that differ only in case. */
int json_check_plain(const json_t *value, struct error *err);
/* Whether a parser that ignores letter case, as Go's does, takes the two for one key. */
bool json_keys_alike(const char *a, const char *b);

/* On one line, with the keys in their own order. */
void json_write(struct buffer *out, const json_t *value);
/* As RFC 8785 has it, except that a 64-bit integer keeps its digits. */
void json_write_canonical(struct buffer *out, const json_t *value);

struct json_hash {
	char text[sizeof("sha256:") + 64];
};

/* Of the canonical form. */
struct json_hash json_hash(const json_t *value);
