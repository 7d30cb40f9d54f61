/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reads one HTTP/1 message with llhttp, in its strict mode, and refuses on top of that whatever two
 * parsers could frame differently.
 */
#pragma once

#include <llhttp.h>

#include "agent/broker/proxy/headers.h"

#define HEAD_SIZE_MAX (32u << 10)
#define HEAD_FIELDS_MAX 128
#define LENGTH_UNKNOWN (-1)

/* Starts zeroed but for the first two. */
struct http_message {
	bool is_reply;
	bool answers_head; /* and so has no body */

	const char *fault; /* once it is set, nothing more is read */
	bool has_head;
	bool complete;
	struct buffer head; /* as it came, but with a NUL after each part */
	const char *method;
	const char *target;
	unsigned int status;
	const char *phrase;
	struct headers headers;
	bool is_old;     /* HTTP/1.0 */
	bool keep_alive; /* as its sender has it */
	bool chunked;
	int64_t length; /* what Content-Length says, or LENGTH_UNKNOWN */

	llhttp_t parser;
	struct buffer *body;
	const char
		*checked; /* in the input: up to here it is body, or framing that was looked at */
	size_t framing_size; /* since the last byte of a body */
	bool after_cr;
};

/* Each takes from the front of `in` what belongs to the message. */
void http_read_head(struct http_message *message, struct buffer *in);
/* Appends to `out`, without the transfer coding. `ended`: nothing will follow `in`. */
void http_read_body(struct http_message *message, struct buffer *in, bool ended,
                    struct buffer *out);
/* Frees what it holds, and zeroes it. */
void http_message_clear(struct http_message *message);

/* Appends a piece of a body, and with `last` its end. */
void http_write_body(struct buffer *out, bool chunked, const void *data, size_t size, bool last);
/* Appends the header that announces such a body. */
void http_write_framing(struct buffer *out, bool chunked, int64_t length);
