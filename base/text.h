/* SPDX-License-Identifier: Apache-2.0 */
/* Small jobs on strings, and turning bytes of any origin into text that is safe to show. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/buffer.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/*
 * Appends valid UTF-8 with nothing that steers a terminal or reorders a line: control characters,
 * direction marks and invalid bytes become \xNN, and a backslash is doubled, so nothing is lost.
 */
void text_escape(struct buffer *out, const void *bytes, size_t size);
/* The same for a string. The caller frees the result. */
char *text_escaped(const char *text);
/* For prose of ours with foreign parts in it: as text_escape(), but backslashes and newlines stay.
 */
void text_escape_message(struct buffer *out, const char *message);

/* Prints the prefix and the message, escaped, as a line on standard error. */
void text_complain(const char *prefix, const char *format, va_list arguments) _printf_(2, 0);

/* The candidate that `word` is most likely a misspelling of, or NULL. The list ends with NULL. */
const char *text_nearest(const char *word, const char *const *candidates);

void text_hex(char *out, const void *bytes, size_t size); /* out holds 2 * size + 1 */
/* How many of these bytes are a UTF-8 byte order mark at their start: 3 or 0. */
size_t text_mark_size(const char *text, size_t size);
/* Of ASCII letters, in place. Returns `text`. */
char *text_lower(char *text);
/* Either may be NULL, which equals only NULL. */
bool text_equal(const char *a, const char *b);
bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *end);
/* What follows `folder` in `path`, "" for the folder itself, NULL when the path lies elsewhere. */
const char *text_path_below(const char *path, const char *folder);
