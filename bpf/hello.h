/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A streaming parser for the start of a TLS client's stream. It takes one byte, or one run of bytes
 * that do not matter, at a time, so the edges of segments and records may fall anywhere. It is
 * plain C: the unit tests and the fuzzer run it in user space.
 *
 * It accepts only what no server can read another way: every length must add up, there is exactly
 * one name, and a hello ends where its record ends. After the first hello may come records that are
 * not handshake, and one more hello with the same name, as after a HelloRetryRequest.
 */
#pragma once

#include "schemas/sandbox_maps.h"

#define HELLO_INLINE static inline __attribute__((always_inline))

#define TLS_CHANGE_CIPHER_SPEC 20
#define TLS_ALERT 21
#define TLS_HANDSHAKE 22
#define TLS_APPLICATION_DATA 23
#define TLS_CLIENT_HELLO 1
#define TLS_SERVER_HELLO 2
#define TLS_EXTENSION_SERVER_NAME 0
#define TLS_RECORD_MAX (16384 + 2048)
#define TLS_VERSION_AND_RANDOM 34

#define HELLO_SIZE_MAX 49152
#define HELLO_NAME_MAX 254 /* with a trailing dot */

enum hello_field {
	FIELD_MESSAGE_TYPE,
	FIELD_MESSAGE_LENGTH,
	FIELD_SESSION_ID_LENGTH,
	FIELD_CIPHERS_LENGTH,
	FIELD_COMPRESSION_LENGTH,
	FIELD_EXTENSIONS_LENGTH,
	FIELD_EXTENSION_TYPE,
	FIELD_EXTENSION_LENGTH,
	FIELD_NAME_LIST_LENGTH,
	FIELD_NAME_TYPE,
	FIELD_NAME_LENGTH,
	FIELD_NAME_BYTE,
};

HELLO_INLINE __u32 hello_field_width(__u32 field)
{
	const __u32 narrow = 1 << FIELD_MESSAGE_TYPE | 1 << FIELD_SESSION_ID_LENGTH |
	                     1 << FIELD_COMPRESSION_LENGTH | 1 << FIELD_NAME_TYPE |
	                     1 << FIELD_NAME_BYTE;

	return field == FIELD_MESSAGE_LENGTH ? 3 : 2 - (narrow >> (field & 15) & 1);
}

HELLO_INLINE void hello_require(struct hello_parser *parser, int condition)
{
	if (!condition)
		parser->error = HELLO_MALFORMED;
}

HELLO_INLINE int hello_in_progress(const struct hello_parser *parser)
{
	return parser->field != FIELD_MESSAGE_TYPE;
}

HELLO_INLINE void hello_record_header(struct hello_parser *parser, __u8 byte)
{
	int fine = 1;

	switch (parser->header_at++) {
	case 0:
		parser->record_type = byte;
		fine = byte == TLS_HANDSHAKE ||
		       (parser->hellos && !hello_in_progress(parser) &&
		        byte >= TLS_CHANGE_CIPHER_SPEC && byte <= TLS_APPLICATION_DATA);
		break;
	case 1:
		fine = byte == 3; /* the major version */
		break;
	case 2:
		fine = byte <= 4;
		break;
	case 3:
		parser->record_length = byte << 8;
		break;
	default:
		parser->header_at = 0;
		parser->record_left = parser->record_length | byte;
		hello_require(parser, parser->record_left <= TLS_RECORD_MAX &&
		                              (parser->record_left ||
		                               parser->record_type != TLS_HANDSHAKE));
	}
	if (!fine)
		parser->error =
			parser->offset - parser->start <= 2 ? HELLO_NOT_TLS : HELLO_MALFORMED;
}

HELLO_INLINE void hello_name_byte(struct hello_parser *parser, __u8 byte)
{
	char *slot = &parser->name.name[parser->name_at++ & (NAME_SIZE - 1)];
	int last = parser->name_at == parser->name_length;

	hello_require(parser, byte != 0);
	if (byte >= 'A' && byte <= 'Z')
		byte |= 0x20;
	if (last && byte == '.')
		byte = 0;

	if (parser->name_known)
		hello_require(parser, *slot == (char)byte);
	else
		*slot = (char)byte;
	if (last) {
		parser->has_name = parser->name_known = 1;
		parser->field = FIELD_EXTENSION_TYPE;
	}
}

/* Acts on a field once all its bytes are in. */
HELLO_INLINE void hello_field_done(struct hello_parser *parser, __u32 value)
{
	switch (parser->field++) {
	case FIELD_MESSAGE_TYPE:
		hello_require(parser, value == TLS_CLIENT_HELLO && parser->hellos < 2);
		parser->has_name = 0;
		break;
	case FIELD_MESSAGE_LENGTH:
		hello_require(parser, value <= HELLO_SIZE_MAX);
		parser->message_left = value;
		parser->skip = TLS_VERSION_AND_RANDOM;
		break;
	case FIELD_SESSION_ID_LENGTH:
	case FIELD_CIPHERS_LENGTH:
	case FIELD_COMPRESSION_LENGTH:
		parser->skip = value;
		break;
	case FIELD_EXTENSIONS_LENGTH:
		hello_require(parser, value == parser->message_left);
		break;
	case FIELD_EXTENSION_TYPE:
		parser->extension_type = value;
		break;
	case FIELD_EXTENSION_LENGTH:
		parser->extension_length = value;
		if (parser->extension_type == TLS_EXTENSION_SERVER_NAME) {
			hello_require(parser, !parser->has_name);
		} else {
			parser->skip = value;
			parser->field = FIELD_EXTENSION_TYPE;
		}
		break;
	case FIELD_NAME_LIST_LENGTH:
		hello_require(parser, value + 2 == parser->extension_length);
		break;
	case FIELD_NAME_TYPE:
		hello_require(parser, value == 0);
		break;
	case FIELD_NAME_LENGTH:
		hello_require(parser,
		              value + 5 == parser->extension_length && value >= 1 &&
		                      value <= HELLO_NAME_MAX &&
		                      (!parser->name_known || value == parser->name_length));
		parser->name_length = value;
		parser->name_at = 0;
		break;
	default:
		parser->field = FIELD_NAME_BYTE;
		hello_name_byte(parser, value);
	}
	hello_require(parser, parser->skip <= parser->message_left);
}

HELLO_INLINE void hello_message_done(struct hello_parser *parser)
{
	int between_fields = !parser->field_at && (parser->field == FIELD_EXTENSION_TYPE ||
	                                           parser->field == FIELD_EXTENSIONS_LENGTH);

	if (!between_fields || parser->record_left) {
		parser->error = HELLO_MALFORMED;
	} else if (!parser->has_name) {
		parser->error = HELLO_NAMELESS;
	} else {
		parser->hello_ends[parser->hellos++ & 1] = parser->offset;
		parser->field = FIELD_MESSAGE_TYPE;
	}
}

/*
 * `byte` is the next one in the stream, and the first of `available`. Advances parser->offset by at
 * least one. Must not be called once parser->error is set.
 */
HELLO_INLINE void hello_step(struct hello_parser *parser, __u8 byte, __u32 available)
{
	__u32 taken = available < parser->record_left ? available : parser->record_left;

	if (!parser->record_left) {
		parser->offset++;
		hello_record_header(parser, byte);
		return;
	}
	if (parser->record_type == TLS_HANDSHAKE && parser->skip < taken)
		taken = parser->skip ?: 1;
	parser->offset += taken;
	parser->record_left -= taken;
	if (parser->record_type != TLS_HANDSHAKE)
		return;

	if (parser->field > FIELD_MESSAGE_LENGTH)
		parser->message_left -= taken;
	if (parser->skip) {
		parser->skip -= taken;
	} else {
		parser->value = (parser->field_at ? parser->value << 8 : 0) | byte;
		if (++parser->field_at == hello_field_width(parser->field)) {
			parser->field_at = 0;
			hello_field_done(parser, parser->value);
		}
	}
	if (!parser->error && parser->field > FIELD_MESSAGE_LENGTH && !parser->message_left)
		hello_message_done(parser);
}
