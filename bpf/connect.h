/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Streaming parsers for a CONNECT request and for a proxy's answer. Like bpf/hello.h they take a
 * byte at a time, and are plain C.
 *
 * The request is held to the one spelling that every proxy reads alike: single spaces, CRLF, no
 * folded line, no body, and no Host but the target.
 */
#pragma once

#include "schemas/sandbox_maps.h"

#define HEAD_INLINE static inline __attribute__((always_inline))

#define HEAD_SIZE_MAX 32768
#define TARGET_NAME_MAX 254 /* with a trailing dot */
#define HEADER_WORD_SIZE 32

enum head_field {
	HEAD_START, /* "CONNECT ", or an answer's version and status */
	HEAD_TARGET_NAME,
	HEAD_TARGET_PORT,
	HEAD_VERSION,
	HEAD_LINE_END,
	HEAD_HEADER_NAME,
	HEAD_HEADER_VALUE,
	HEAD_HOST_NAME,
	HEAD_HOST_PORT,
	HEAD_LENGTH,
	HEAD_LAST_LINE_END,
	HEAD_DONE,
};

enum header {
	HEADER_HOST,
	HEADER_CONTENT_LENGTH,
	HEADER_TRANSFER_ENCODING,
	HEADER_OTHER,
};

HEAD_INLINE void head_require(struct head_parser *head, int condition)
{
	if (!condition)
		head->error = HEAD_MALFORMED;
}

HEAD_INLINE void head_move(struct head_parser *head, enum head_field field)
{
	head->field = field;
	head->at = 0;
}

HEAD_INLINE __u8 head_lower(__u8 byte)
{
	return byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte;
}

HEAD_INLINE int head_is_digit(__u8 byte)
{
	return byte >= '0' && byte <= '9';
}

/* Of a host's name or a header's, in lower case. */
HEAD_INLINE int head_is_name_byte(__u8 byte)
{
	return (byte >= 'a' && byte <= 'z') || head_is_digit(byte) || byte == '-' || byte == '_' ||
	       byte == '.';
}

HEAD_INLINE int head_is_blank(__u8 byte)
{
	return byte == ' ' || byte == '\t';
}

/* Takes a byte of a header's name. At its colon, the result says which header it is. */
HEAD_INLINE enum header head_header_byte(struct head_parser *head, __u8 byte)
{
	static const char words[HEADER_OTHER][HEADER_WORD_SIZE] = { "host:", "content-length:",
		                                                    "transfer-encoding:" };
	__u32 at = head->at++, ruled_out = at ? head->ruled_out : 0;

	for (int i = 0; i < HEADER_OTHER; i++)
		ruled_out |= ((__u8)words[i][at % HEADER_WORD_SIZE] != byte) << i;
	head->ruled_out = ruled_out;
	for (int i = 0; i < HEADER_OTHER; i++)
		if (!(ruled_out >> i & 1))
			return i;
	return HEADER_OTHER;
}

HEAD_INLINE void head_digit(struct head_parser *head, __u8 byte, __u32 digits_max)
{
	head->number = (head->at ? head->number * 10 : 0) + byte - '0';
	head_require(head, head_is_digit(byte) && ++head->at <= digits_max);
}

/* A name whose last label starts with a digit is some spelling of an IPv4 address. */
HEAD_INLINE void request_target_byte(struct head_parser *head, struct far_end *target, __u8 byte)
{
	__u32 at = head->at++;
	int label_starts = !at || head->previous == '.';

	if (byte == ':') {
		head->name_length = at - label_starts;
		target->name.name[head->name_length % NAME_SIZE] = '\0';
		head_require(head, at);
		if (head->numeric)
			head->error = HEAD_ADDRESS;
		head_move(head, HEAD_TARGET_PORT);
		return;
	}
	head_require(head, head_is_name_byte(byte) && at < TARGET_NAME_MAX &&
	                           !(label_starts && byte == '.'));
	if (!at && byte == '[')
		head->error = HEAD_ADDRESS;
	if (label_starts)
		head->numeric = head_is_digit(byte);
	target->name.name[at % NAME_SIZE] = (char)byte;
}

/* Some read a port with a leading zero as octal. */
HEAD_INLINE void request_port_byte(struct head_parser *head, struct far_end *target, __u8 byte)
{
	int of_target = head->field == HEAD_TARGET_PORT;

	if (byte != (of_target ? ' ' : '\r')) {
		head_digit(head, byte, 5);
		head_require(head, head->number && head->number <= 0xffff);
		return;
	}
	head_require(head, head->at && (of_target || head->number == target->port));
	if (of_target && head->at)
		target->port = head->number;
	head_move(head, of_target ? HEAD_VERSION : HEAD_LINE_END);
}

HEAD_INLINE void request_host_byte(struct head_parser *head, const struct far_end *target,
                                   __u8 byte)
{
	__u32 at = head->at;

	if (byte == ':' || byte == '\r') {
		head_require(head, at >= head->name_length);
		head_move(head, byte == ':' ? HEAD_HOST_PORT : HEAD_LINE_END);
	} else if (at || !head_is_blank(byte)) {
		head_require(head, at < head->name_length
		                           ? byte == (__u8)target->name.name[at % NAME_SIZE]
		                           : at == head->name_length && byte == '.');
		head->at++;
	}
}

HEAD_INLINE void request_header_byte(struct head_parser *head, __u8 byte)
{
	int first = !head->at;
	enum header header = head_header_byte(head, byte);

	if (first && byte == '\r') {
		head_move(head, HEAD_LAST_LINE_END);
	} else if (byte == ':') {
		head_require(head, !first && header != HEADER_TRANSFER_ENCODING);
		if (header == HEADER_CONTENT_LENGTH)
			head_move(head, HEAD_LENGTH);
		else
			head_move(head, header == HEADER_HOST ? HEAD_HOST_NAME : HEAD_HEADER_VALUE);
	} else {
		head_require(head, head_is_name_byte(byte));
	}
}

/* `target` starts zeroed, and is whole once it has a port. Not to be called after an error. */
HEAD_INLINE void request_step(struct head_parser *head, struct far_end *target, __u8 byte)
{
	static const char method[] = "CONNECT ", version[16] = "HTTP/1.1\r";
	__u32 at = head->at;

	switch (head->field) {
	case HEAD_START:
		if (byte != (__u8)method[at % 8])
			head->error = HEAD_NOT_CONNECT;
		if (++head->at == 8)
			head_move(head, HEAD_TARGET_NAME);
		break;
	case HEAD_TARGET_NAME:
		request_target_byte(head, target, head_lower(byte));
		break;
	case HEAD_TARGET_PORT:
	case HEAD_HOST_PORT:
		request_port_byte(head, target, byte);
		break;
	case HEAD_VERSION:
		head_require(head, byte == (__u8)version[at % sizeof(version)] ||
		                           (at == 7 && byte == '0'));
		if (++head->at == 9)
			head_move(head, HEAD_LINE_END);
		break;
	case HEAD_HEADER_NAME:
		request_header_byte(head, head_lower(byte));
		break;
	case HEAD_HEADER_VALUE:
		if (byte == '\r')
			head_move(head, HEAD_LINE_END);
		else
			head_require(head, byte == '\t' || (byte >= ' ' && byte <= '~'));
		break;
	case HEAD_HOST_NAME:
		request_host_byte(head, target, head_lower(byte));
		break;
	case HEAD_LENGTH:
		head_require(head, at ? byte == '\r' : byte == '0' || head_is_blank(byte));
		head->at = byte == '0';
		if (at)
			head_move(head, HEAD_LINE_END);
		break;
	case HEAD_LINE_END:
	case HEAD_LAST_LINE_END:
		head_require(head, byte == '\n');
		head_move(head, head->field == HEAD_LINE_END ? HEAD_HEADER_NAME : HEAD_DONE);
		break;
	default:
		head->error = HEAD_MALFORMED;
	}
	head->previous = byte;
	head_require(head, ++head->size <= HEAD_SIZE_MAX);
}

HEAD_INLINE void answer_status_byte(struct head_parser *head, __u8 byte)
{
	static const char pattern[16] = "HTTP/1.# ###";
	__u8 wanted = pattern[head->at++ % sizeof(pattern)];

	head_require(head, wanted == '#' ? head_is_digit(byte) : byte == wanted);
	head->status = wanted == '#' ? head->status * 10 + byte - '0' : 0;
	if (head->at == 12)
		head_move(head, HEAD_HEADER_VALUE);
}

/* Where the body ends is known only from a single Content-Length, which is left in `number`. */
HEAD_INLINE int answer_has_length(const struct head_parser *head)
{
	return head->has_length && !head->unframed;
}

/* Reads the head of an answer. The proxy is not the adversary, so a bare LF ends a line too. */
HEAD_INLINE void answer_step(struct head_parser *head, __u8 byte)
{
	head_require(head, ++head->size <= HEAD_SIZE_MAX);
	if (head->field == HEAD_START) {
		answer_status_byte(head, byte);
	} else if (byte == '\n') {
		head_move(head, head->field == HEAD_HEADER_NAME && !head->at ? HEAD_DONE
		                                                             : HEAD_HEADER_NAME);
	} else if (head->field == HEAD_LENGTH && byte != '\r' && !head_is_blank(byte)) {
		head_digit(head, byte, 9);
		head->has_length = 1;
	} else if (head->field == HEAD_HEADER_NAME && byte != '\r') {
		enum header header = head_header_byte(head, head_lower(byte));

		if (byte != ':')
			return;
		if (header == HEADER_TRANSFER_ENCODING ||
		    (header == HEADER_CONTENT_LENGTH && head->has_length))
			head->unframed = 1;
		head_move(head, header == HEADER_CONTENT_LENGTH ? HEAD_LENGTH : HEAD_HEADER_VALUE);
	}
}
