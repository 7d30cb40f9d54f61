/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/git/pkt_line.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>

int pkt_read(const char *data, size_t size, struct pkt *out)
{
	char digits[5] = {};
	size_t length;

	for (size_t i = 0; i < 4; i++) {
		if (i == size)
			return 0;
		if (!isxdigit((unsigned char)data[i]))
			return -EBADMSG;
		digits[i] = data[i];
	}
	length = strtoul(digits, NULL, 16);
	if ((length && length < 4) || length > PKT_SIZE_MAX)
		return -EBADMSG;
	if (length > size)
		return 0;
	*out = length ? (struct pkt){ data + 4, length - 4 } : (struct pkt){};
	return (int)(length ?: 4);
}

bool pkt_starts_with(struct pkt line, const char *prefix)
{
	return line.text && line.size >= strlen(prefix) &&
	       !memcmp(line.text, prefix, strlen(prefix));
}

void pkt_printf(struct buffer *out, const char *format, ...)
{
	_cleanup_free_ char *text = NULL;
	va_list arguments;
	int size;

	va_start(arguments, format);
	size = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (size < 0 || size + 4 > PKT_SIZE_MAX)
		abort();
	buffer_printf(out, "%04x%s", size + 4, text);
}

void pkt_append_band(struct buffer *out, char band, const char *data, size_t size)
{
	for (size_t at = 0, length; at < size; at += length) {
		length = MIN(size - at, PKT_SIZE_MAX - 5);
		buffer_printf(out, "%04zx%c", length + 5, band);
		buffer_append(out, data + at, length);
	}
}
