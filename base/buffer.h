/* SPDX-License-Identifier: Apache-2.0 */
/* A growing run of bytes. A zeroed struct is an empty buffer; once written, a NUL follows the data.
 */
#pragma once

#include <stddef.h>

#include "base/cleanup.h"
#include "base/macro.h"

struct buffer {
	char *data;
	size_t size;
	size_t capacity;
};

/* Adds `size` bytes for the caller to fill, and returns where they start. */
void *buffer_extend(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_printf(struct buffer *buffer, const char *format, ...) _printf_(2, 3);
void buffer_truncate(struct buffer *buffer, size_t size);
void buffer_drop_front(struct buffer *buffer, size_t size);
/* Hands the contents to the caller as a string, never NULL, and leaves the buffer empty. */
char *buffer_take(struct buffer *buffer);
void buffer_free(struct buffer *buffer);
/* Zeroes it first. Growing may have left copies, so give a secret all its room at the start. */
void buffer_wipe(struct buffer *buffer);

#define _cleanup_buffer_ _cleanup_(buffer_free)
