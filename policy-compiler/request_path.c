/* SPDX-License-Identifier: Apache-2.0 */
#include <ctype.h>
#include <string.h>

#include "policy-compiler/request.h"

static int hex_value(char digit)
{
	return isdigit((unsigned char)digit) ? digit - '0' : (digit | 0x20) - 'a' + 10;
}

/* -1 unless two hexadecimal digits follow. */
static int hex_byte(const char *at, const char *end)
{
	if (end - at < 2 || !isxdigit((unsigned char)at[0]) || !isxdigit((unsigned char)at[1]))
		return -1;
	return hex_value(at[0]) << 4 | hex_value(at[1]);
}

static const char *check_byte(int byte)
{
	if (byte < 0)
		return "has a '%' without two hexadecimal digits";
	if (byte < ' ' || byte == 0x7f)
		return "has a control character";
	if (byte == '\\')
		return "has a backslash, which some servers read as a slash";
	if (byte == ';')
		return "has a ';', at which some servers cut a segment";
	if (byte == 0xc0 || byte == 0xc1)
		return "has an overlong UTF-8 form";
	return NULL;
}

/* Whether a server that decodes twice would find the path's structure changed. */
static bool is_encoded_twice(const char *segment, const char *end)
{
	for (const char *at = segment; (at = strstr(at, "%25")); at++) {
		int byte = hex_byte(at + 3, end);

		if (byte >= 0 && (strchr("./%", byte) || check_byte(byte)))
			return true;
	}
	return false;
}

/* Whether a server that decodes slashes, or trims spaces, would find "", "." or ".." in it. */
static bool hides_dots(const char *segment)
{
	for (const char *at = segment;; at += 3) {
		while (*at == '.' || !strncmp(at, "%20", 3))
			at += *at == '.' ? 1 : 3;
		if (!*at || !strncmp(at, "%2F", 3))
			return true;
		at = strstr(at, "%2F");
		if (!at)
			return false;
	}
}

static const char *append_segment(const char *at, const char *end, struct buffer *out)
{
	for (; at < end; at++) {
		bool encoded = *at == '%';
		int byte = encoded ? hex_byte(at + 1, end) : (unsigned char)*at;
		const char *fault = check_byte(byte);

		if (fault)
			return fault;
		if (!encoded && strchr(" ?#", byte))
			return "has a space, a '?' or a '#'";
		if ((byte < 0x80 && isalnum(byte)) || strchr("-._~", byte) ||
		    (!encoded && strchr("!$&'()*+,=:@", byte)))
			*(char *)buffer_extend(out, 1) = (char)byte;
		else
			buffer_printf(out, "%%%02X", byte);
		at += encoded ? 2 : 0;
	}
	return NULL;
}

const char *request_path_normalise(const char *path, size_t size, struct buffer *out)
{
	const char *end = path + size;
	size_t root = out->size;

	if (!size || *path != '/')
		return "does not start with '/'";
	buffer_append(out, "/", 1);
	/* At the top of each round `out` ends with a slash. */
	for (const char *at = path, *next; at < end; at = next) {
		size_t start = out->size;
		const char *fault, *segment;

		next = memchr(at + 1, '/', end - at - 1) ?: end;
		fault = append_segment(at + 1, next, out);
		if (fault)
			return fault;
		segment = out->data + start;
		if (!strcmp(segment, "..")) {
			const char *parent = memrchr(out->data + root, '/', start - 1 - root);

			if (!parent)
				return "climbs above the root";
			buffer_truncate(out, parent + 1 - out->data);
		} else if (!*segment || !strcmp(segment, ".")) {
			buffer_truncate(out, start);
		} else if (hides_dots(segment)) {
			return "has a segment that some servers read as empty, '.' or '..'";
		} else if (is_encoded_twice(segment, out->data + out->size)) {
			return "is percent-encoded twice";
		} else if (next < end) {
			buffer_append(out, "/", 1);
		}
	}
	return out->size - root > REQUEST_PATH_MAX ? "is longer than 8192 bytes" : NULL;
}

void request_percent_decode(const char *text, size_t size, struct buffer *out)
{
	buffer_extend(out, 0);
	for (const char *at = text, *end = text + size; at < end; at++) {
		int byte = *at == '%' ? hex_byte(at + 1, end) : -1;

		*(char *)buffer_extend(out, 1) = byte < 0 ? *at : (char)byte;
		at += byte < 0 ? 0 : 2;
	}
}
