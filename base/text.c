/* SPDX-License-Identifier: Apache-2.0 */
#include "base/text.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

static bool steers_display(uint32_t point)
{
	return point < 0x20 || (point >= 0x7f && point <= 0x9f) || point == 0x61c ||
	       point == 0x200e || point == 0x200f || (point >= 0x2028 && point <= 0x202e) ||
	       (point >= 0x2066 && point <= 0x2069);
}

/* The length of the harmless character at `bytes`, or 0. */
static size_t printable_length(const uint8_t *bytes, size_t size)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	size_t length = __builtin_clz(~((uint32_t)bytes[0] << 24)); /* leading ones */
	uint32_t point = bytes[0] & (0x7f >> length);

	if (length == 0)
		return !steers_display(point);
	if (length == 1 || length > 4 || length > size)
		return 0;
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		point = point << 6 | (bytes[i] & 0x3f);
	}
	if (point < smallest[length] || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
		return 0;
	return steers_display(point) ? 0 : length;
}

/* Most text is one such run. */
static size_t plain_length(const uint8_t *bytes, size_t size)
{
	size_t length = 0;

	while (length < size && bytes[length] >= ' ' && bytes[length] <= '~' &&
	       bytes[length] != '\\')
		length++;
	return length;
}

static void escape(struct buffer *out, const uint8_t *bytes, size_t size, bool prose)
{
	buffer_extend(out, 0);
	for (size_t at = 0; at < size;) {
		size_t length =
			prose && bytes[at] == '\n' ? 1 : plain_length(bytes + at, size - at);

		length = length ?: printable_length(bytes + at, size - at);
		if (!length) {
			buffer_printf(out, "\\x%02x", bytes[at++]);
			continue;
		}
		if (bytes[at] == '\\' && !prose)
			buffer_append(out, "\\", 1);
		buffer_append(out, bytes + at, length);
		at += length;
	}
}

void text_escape(struct buffer *out, const void *bytes, size_t size)
{
	escape(out, bytes, size, false);
}

void text_escape_message(struct buffer *out, const char *message)
{
	escape(out, (const uint8_t *)message, strlen(message), true);
}

char *text_escaped(const char *text)
{
	struct buffer out = {};

	text_escape(&out, text, strlen(text));
	return buffer_take(&out);
}

void text_complain(const char *prefix, const char *format, va_list arguments)
{
	_cleanup_buffer_ struct buffer shown = {};
	char message[8192];

	vsnprintf(message, sizeof(message), format, arguments);
	text_escape_message(&shown, message);
	fprintf(stderr, "%s%s\n", prefix, shown.data);
}

#define WORD_MAX 40

/* Edits between two words, ignoring case; swapping neighbours is one edit. */
static size_t distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	uint8_t cost[WORD_MAX + 1][WORD_MAX + 1];

	for (size_t i = 0; i <= a_length; i++) {
		for (size_t j = 0; j <= b_length; j++) {
			int best;

			if (!i || !j) {
				cost[i][j] = i + j;
				continue;
			}
			best = cost[i - 1][j - 1] +
			       (tolower((uint8_t)a[i - 1]) != tolower((uint8_t)b[j - 1]));
			best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[a_length][b_length];
}

const char *text_nearest(const char *word, const char *const *candidates)
{
	size_t length = strlen(word), best = length / 3 + 2;
	const char *nearest = NULL;

	for (; length <= WORD_MAX && *candidates; candidates++) {
		size_t other = strlen(*candidates);
		size_t edits =
			other <= WORD_MAX ? distance(word, length, *candidates, other) : best;

		if (edits < best) {
			best = edits;
			nearest = *candidates;
		}
	}
	return nearest;
}

void text_hex(char *out, const void *bytes, size_t size)
{
	static const char digits[] = "0123456789abcdef";

	for (const uint8_t *byte = bytes; size--; byte++) {
		*out++ = digits[*byte >> 4];
		*out++ = digits[*byte & 15];
	}
	*out = '\0';
}

size_t text_mark_size(const char *text, size_t size)
{
	const size_t mark = strlen(BYTE_ORDER_MARK);

	return size >= mark && !memcmp(text, BYTE_ORDER_MARK, mark) ? mark : 0;
}

char *text_lower(char *text)
{
	for (char *at = text; *at; at++)
		if (*at >= 'A' && *at <= 'Z')
			*at += 'a' - 'A';
	return text;
}

bool text_equal(const char *a, const char *b)
{
	return a && b ? !strcmp(a, b) : a == b;
}

bool text_starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

const char *text_path_below(const char *path, const char *folder)
{
	size_t length = strcmp(folder, "/") ? strlen(folder) : 0;

	if (strncmp(path, folder, length) != 0 || (path[length] && path[length] != '/'))
		return NULL;
	return path + length + (path[length] == '/');
}

bool text_ends_with(const char *text, const char *end)
{
	size_t length = strlen(text), tail = strlen(end);

	return length >= tail && !strcmp(text + length - tail, end);
}
