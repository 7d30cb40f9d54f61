/* SPDX-License-Identifier: Apache-2.0 */
#include "base/buffer.h"

#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include "base/alloc.h"

void *buffer_extend(struct buffer *buffer, size_t size)
{
	size_t start = buffer->size;

	if (size > SIZE_MAX / 4 - start)
		abort();
	if (!buffer->data || start + size >= buffer->capacity) {
		buffer->capacity = MAX(start + size + 64, buffer->capacity * 2);
		buffer->data = xreallocarray(buffer->data, buffer->capacity, 1);
	}
	buffer->size += size;
	buffer->data[buffer->size] = '\0';
	return buffer->data + start;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
	void *end = buffer_extend(buffer, size);

	if (size)
		memcpy(end, data, size);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	char *end = buffer_extend(buffer, 0);
	size_t room = buffer->capacity - buffer->size;
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = vsnprintf(end, room, format, arguments);
	va_end(arguments);
	if (length < 0)
		abort();
	if ((size_t)length < room) {
		buffer->size += length;
		return;
	}

	va_start(arguments, format);
	vsnprintf(buffer_extend(buffer, length), (size_t)length + 1, format, arguments);
	va_end(arguments);
}

void buffer_truncate(struct buffer *buffer, size_t size)
{
	if (size < buffer->size) {
		buffer->size = size;
		buffer->data[size] = '\0';
	}
}

void buffer_drop_front(struct buffer *buffer, size_t size)
{
	size_t rest = buffer->size - MIN(size, buffer->size);

	if (rest)
		memmove(buffer->data, buffer->data + size, rest);
	buffer_truncate(buffer, rest);
}

char *buffer_take(struct buffer *buffer)
{
	char *data = buffer->data ?: xstrdup("");

	*buffer = (struct buffer){};
	return data;
}

void buffer_free(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){};
}

void buffer_wipe(struct buffer *buffer)
{
	if (buffer->data)
		explicit_bzero(buffer->data, buffer->capacity);
	buffer_free(buffer);
}
