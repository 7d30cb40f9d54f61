/* SPDX-License-Identifier: Apache-2.0 */
/* Standard base64 with padding, and base64url without. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

void base64_encode(struct buffer *out, const void *data, size_t size);
/* Takes only what base64_encode() writes, so that no two texts mean the same bytes. */
bool base64_decode(struct buffer *out, const char *text, size_t length);

void base64url_encode(struct buffer *out, const void *data, size_t size);
/* As strict as base64_decode(). */
bool base64url_decode(struct buffer *out, const char *text, size_t length);
