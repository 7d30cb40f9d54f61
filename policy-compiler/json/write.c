/* SPDX-License-Identifier: Apache-2.0 */
/* Jansson's own writer turns 0.1 into 0.10000000000000001, which is another number to some. */
#include <float.h>
#include <math.h>
#include <openssl/sha.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy-compiler/json/text.h"

#define PUT(out, literal) buffer_append(out, literal, sizeof(literal) - 1)

static void write_string(struct buffer *out, const char *text, size_t size)
{
	static const char special[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
	size_t start = 0;

	PUT(out, "\"");
	for (size_t at = 0; at < size; at++) {
		unsigned char byte = text[at];
		const char *known;

		if (byte >= ' ' && byte != '"' && byte != '\\')
			continue;
		known = memchr(special, byte, sizeof(special) - 1);
		buffer_append(out, text + start, at - start);
		if (known)
			buffer_append(out, (const char[]){ '\\', letters[known - special] }, 2);
		else
			buffer_printf(out, "\\u%04x", byte);
		start = at + 1;
	}
	buffer_append(out, text + start, size - start);
	PUT(out, "\"");
}

/* The fewest digits that read back as the number. Returns how many stand before the point. */
static int shortest_digits(double size, char digits[static DBL_DECIMAL_DIG + 1])
{
	int count = size < DBL_MIN ? 1 : DBL_DIG;
	char text[32];

	for (;; count++) {
		snprintf(text, sizeof(text), "%#.*e", count - 1, size);
		if (count == DBL_DECIMAL_DIG || strtod(text, NULL) == size)
			break;
	}
	digits[0] = text[0];
	memcpy(digits + 1, text + 2, count - 1);
	while (digits[count - 1] == '0')
		count--;
	digits[count] = '\0';
	return (int)strtol(strchr(text, 'e') + 1, NULL, 10) + 1;
}

/* As ECMAScript's Number::toString. */
static void write_real(struct buffer *out, double number)
{
	static const char zeros[] = "000000000000000000000";
	char digits[DBL_DECIMAL_DIG + 1];
	int point, count;

	if (number == 0)
		return PUT(out, "0");
	if (number < 0)
		PUT(out, "-");
	point = shortest_digits(fabs(number), digits);
	count = (int)strlen(digits);
	if (point > 21 || point <= -6)
		buffer_printf(out, "%c%s%se%+d", *digits, count > 1 ? "." : "", digits + 1,
		              point - 1);
	else if (point <= 0)
		buffer_printf(out, "0.%.*s%s", -point, zeros, digits);
	else if (point < count)
		buffer_printf(out, "%.*s.%s", point, digits, digits + point);
	else
		buffer_printf(out, "%s%.*s", digits, point - count, zeros);
}

/* In UTF-16 the characters from U+E000 to U+FFFF come after those that take two units. */
static int utf16_rank(unsigned char byte)
{
	return byte == 0xee || byte == 0xef ? byte + 0x10 : byte;
}

static int compare_as_utf16(const void *first, const void *second)
{
	const char *a = *(const char *const *)first, *b = *(const char *const *)second;

	for (; *a && *a == *b; a++)
		b++;
	return utf16_rank(*a) - utf16_rank(*b);
}

static void write_value(struct buffer *out, const json_t *value, bool sorted);

static void write_object(struct buffer *out, json_t *object, bool sorted)
{
	_cleanup_free_ const char **keys =
		(const char **)xcalloc(json_object_size(object) + 1, sizeof(*keys));
	size_t count = 0;
	const char *key;
	json_t *member;

	json_object_foreach(object, key, member)
		keys[count++] = key;
	if (sorted)
		qsort((void *)keys, count, sizeof(*keys), compare_as_utf16);
	PUT(out, "{");
	for (size_t i = 0; i < count; i++) {
		if (i)
			PUT(out, ",");
		write_string(out, keys[i], strlen(keys[i]));
		PUT(out, ":");
		write_value(out, json_object_get(object, keys[i]), sorted);
	}
	PUT(out, "}");
}

static void write_value(struct buffer *out, const json_t *value, bool sorted)
{
	switch (json_typeof(value)) {
	case JSON_OBJECT:
		return write_object(out, (json_t *)value, sorted);
	case JSON_ARRAY:
		PUT(out, "[");
		for (size_t i = 0; i < json_array_size(value); i++) {
			if (i)
				PUT(out, ",");
			write_value(out, json_array_get(value, i), sorted);
		}
		return PUT(out, "]");
	case JSON_STRING:
		return write_string(out, json_string_value(value), json_string_length(value));
	case JSON_INTEGER:
		return buffer_printf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
	case JSON_REAL:
		return write_real(out, json_real_value(value));
	case JSON_TRUE:
		return PUT(out, "true");
	case JSON_FALSE:
		return PUT(out, "false");
	case JSON_NULL:
		return PUT(out, "null");
	}
}

void json_write(struct buffer *out, const json_t *value)
{
	write_value(out, value, false);
}

void json_write_canonical(struct buffer *out, const json_t *value)
{
	write_value(out, value, true);
}

struct json_hash json_hash(const json_t *value)
{
	_cleanup_buffer_ struct buffer text = {};
	struct json_hash hash = { "sha256:" };
	uint8_t digest[SHA256_DIGEST_LENGTH];

	json_write_canonical(&text, value);
	SHA256((const uint8_t *)text.data, text.size, digest);
	text_hex(strchr(hash.text, '\0'), digest, sizeof(digest));
	return hash;
}
