/* SPDX-License-Identifier: Apache-2.0 */
/* JSON as the key broker's protocol has it. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"

/* An object with no member twice. NULL on failure. */
json_t *member_parse_object(const char *text, size_t size, struct error *err);
/* Sorted and without blanks: RFC 8785, for the strings and objects that the protocol hashes. */
char *member_canonical(const json_t *value);

json_t *member_of_base64(const void *data, size_t size);
json_t *member_of_base64url(const void *data, size_t size);
/* Each appends, and is false for NULL or any other form. */
bool member_read_base64(const json_t *value, struct buffer *out);
bool member_read_base64url(const json_t *value, struct buffer *out);
