/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Where values lie in a JSON text, so that one can be passed on, added or taken out while every
 * other byte stays. A tree could not even hold them all: OCI's limits go up to 2^64 - 1.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"

/* Of an object or an array. `start` is at a member's key. */
struct json_item {
	size_t start;
	size_t value;
	size_t end;
};

/* An object, with every number as a real, nested up to 2,048 deep. Errors have line and column. */
json_t *json_text_parse(const char *path, const struct buffer *text, struct error *err);
/* The member if it is a string without a NUL, else NULL. */
const char *json_text_string(const json_t *object, const char *key);

/* The rest are for a text that has parsed. `parent` is the offset of an opening bracket. */
size_t json_text_root(const struct buffer *text);
/* Steps to the next item; it starts zeroed. */
bool json_text_next(const struct buffer *text, size_t parent, struct json_item *item);
bool json_text_member(const struct buffer *text, size_t parent, const char *key,
                      struct json_item *out);
/* Adds a last item, on a line like its neighbour's. json_text_remove() gives the old text back. */
void json_text_append(struct buffer *text, size_t parent, const char *item);
void json_text_remove(struct buffer *text, size_t parent, const struct json_item *item);
void json_text_remove_nth(struct buffer *text, size_t parent, size_t index);

void text_splice(struct buffer *text, size_t start, size_t end, const char *replacement);
