/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The byte 2, then sections that each end with a zero: the identifier's, one for each caveat and an
 * empty one. The signature comes last. A field is a type, a length as a varint, and its bytes.
 */
#include "agent/token/macaroon.h"
#include "base/alloc.h"
#include "base/reader.h"

#define FORMAT_VERSION 2

enum field {
	FIELD_END = 0,
	FIELD_LOCATION = 1,
	FIELD_IDENTIFIER = 2,
	FIELD_SIGNATURE = 6,
};

/* Not evidence/base64.h: that would have each brokered sandbox's supervisor load libcrypto. */
static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

static void put_byte(struct buffer *out, unsigned int byte)
{
	*(uint8_t *)buffer_extend(out, 1) = (uint8_t)byte;
}

static void put_field(struct buffer *out, enum field field, const void *data, size_t size)
{
	size_t rest = size;

	put_byte(out, field);
	for (; rest >= 0x80; rest >>= 7)
		put_byte(out, rest | 0x80);
	put_byte(out, rest);
	buffer_append(out, data, size);
}

static void put_section(struct buffer *out, const char *text)
{
	put_field(out, FIELD_IDENTIFIER, text, strlen(text));
	put_byte(out, FIELD_END);
}

static void encode(const struct buffer *bytes, struct buffer *out)
{
	unsigned int held = 0, bits = 0;

	for (size_t i = 0; i < bytes->size; i++) {
		held = (held & 0xff) << 8 | (uint8_t)bytes->data[i];
		for (bits += 8; bits >= 6; bits -= 6)
			put_byte(out, alphabet[held >> (bits - 6) & 63]);
	}
	if (bits)
		put_byte(out, alphabet[held << (6 - bits) & 63]);
}

void macaroon_write(const struct macaroon *macaroon, struct buffer *out)
{
	_cleanup_buffer_ struct buffer bytes = {};

	put_byte(&bytes, FORMAT_VERSION);
	put_section(&bytes, macaroon->identifier);
	for (size_t i = 0; i < macaroon->caveats.count; i++)
		put_section(&bytes, macaroon->caveats.items[i]);
	put_byte(&bytes, FIELD_END);
	put_field(&bytes, FIELD_SIGNATURE, macaroon->signature, sizeof(macaroon->signature));
	encode(&bytes, out);
}

static int digit_value(char digit)
{
	if (digit >= 'a' && digit <= 'z')
		return digit - 'a' + 26;
	if (digit >= 'A' && digit <= 'Z')
		return digit - 'A';
	if (digit >= '0' && digit <= '9')
		return digit - '0' + 52;
	if (digit == '-')
		return 62;
	return digit == '_' ? 63 : -1;
}

/* Spare bits must be zero, so that no two texts mean the same bytes. */
static bool decode(const char *text, size_t size, struct buffer *out)
{
	uint8_t *next = buffer_extend(out, size * 3 / 4);
	unsigned int held = 0, bits = 0;

	for (size_t i = 0; i < size; i++) {
		int value = digit_value(text[i]);

		if (value < 0)
			return false;
		held = (held & 0xff) << 6 | (unsigned int)value;
		bits += 6;
		if (bits >= 8) {
			bits -= 8;
			*next++ = (uint8_t)(held >> bits);
		}
	}
	return bits < 6 && !(held & ((1u << bits) - 1));
}

static bool take_byte(struct reader *reader, unsigned int byte)
{
	return reader->left && *reader->next == byte && reader_bytes(reader, 1);
}

/* Two bytes of length are more than a token has. */
static size_t take_length(struct reader *reader)
{
	size_t low = reader_number(reader, 1), high;

	if (low < 0x80)
		return low;
	high = reader_number(reader, 1);
	reader->failed |= !high || high >= 0x80;
	return (low & 0x7f) | high << 7;
}

static char *take_section(struct reader *reader)
{
	const uint8_t *text;
	size_t size;

	/* No signature covers a location, so there may be none but the empty one of some libraries.
	 */
	if (take_byte(reader, FIELD_LOCATION) && !take_byte(reader, 0))
		return NULL;
	if (!take_byte(reader, FIELD_IDENTIFIER))
		return NULL;
	size = take_length(reader);
	text = reader_bytes(reader, size);
	if (!text || !take_byte(reader, FIELD_END))
		return NULL;
	for (size_t i = 0; i < size; i++)
		if (text[i] < ' ' || text[i] == 0x7f)
			return NULL;
	return xstrndup((const char *)text, size);
}

int macaroon_read(const char *text, size_t size, struct macaroon *out, struct error *err)
{
	_cleanup_buffer_ struct buffer bytes = {};
	struct reader reader;

	*out = (struct macaroon){};
	if (!decode(text, size, &bytes))
		return error_set(err, EINVAL, "it is cut off, or is not base64url without padding");
	reader = reader_of(bytes.data, bytes.size);
	if (take_byte(&reader, FORMAT_VERSION))
		out->identifier = take_section(&reader);
	if (!out->identifier)
		return error_set(err, EINVAL, "it is not a version 2 macaroon without a location");
	while (!take_byte(&reader, FIELD_END)) {
		char *caveat;

		if (out->caveats.count == MACAROON_CAVEATS_MAX)
			return error_set(err, E2BIG, "it has more than %d caveats",
			                 MACAROON_CAVEATS_MAX);
		caveat = take_section(&reader);
		if (!caveat)
			return error_set(
				err, EINVAL,
				"caveat %zu is cut off, is not text, or is a third party's",
				out->caveats.count + 1);
		strings_add(&out->caveats, caveat);
	}
	if (!take_byte(&reader, FIELD_SIGNATURE) || !take_byte(&reader, sizeof(out->signature)) ||
	    reader.left != sizeof(out->signature))
		return error_set(err, EINVAL, "it does not end with a signature");
	memcpy(out->signature, reader.next, sizeof(out->signature));
	return 0;
}
