/* SPDX-License-Identifier: Apache-2.0 */
/* What holds of the broker's readers for any input. Each returns what is wrong, or NULL. */
#pragma once

#include <ctype.h>
#include <string.h>

#include "agent/broker/proxy/message.h"
#include "policy-compiler/request.h"

static inline bool buffers_equal(const struct buffer *a, const struct buffer *b)
{
	return a->size == b->size && (!a->size || !memcmp(a->data, b->data, a->size));
}

static inline const char *path_fault(const char *text, size_t size)
{
	_cleanup_buffer_ struct buffer normal = {}, again = {}, once = {}, twice = {};

	if (request_path_normalise(text, size, &normal))
		return NULL;
	if (request_path_normalise(normal.data, normal.size, &again) ||
	    !buffers_equal(&normal, &again))
		return "the normal form is not its own";
	for (size_t i = 0; i < normal.size; i++)
		if (!isgraph((unsigned char)normal.data[i]) || strchr("?#", normal.data[i]))
			return "it would not stay one path in a request line";
	/* As the laxest of servers has it. */
	request_percent_decode(normal.data, normal.size, &once);
	request_percent_decode(once.data, once.size, &twice);
	if (strlen(twice.data) != twice.size || strpbrk(twice.data, "\\;") ||
	    strstr(twice.data, "//"))
		return "decoding it changes its structure";
	buffer_append(&twice, "/", 1);
	if (strstr(twice.data, "/../") || strstr(twice.data, "/./"))
		return "decoding it brings out a dot segment";
	return NULL;
}

/*
 * Reads one message, `step` bytes at a time, and writes it anew with its body in one piece. Returns
 * how many bytes it took, or 0 if it was refused or is not whole.
 */
static inline size_t rewrite_message(const char *text, size_t size, bool is_reply, size_t step,
                                     struct buffer *out)
{
	_cleanup_(http_message_clear) struct http_message message = { .is_reply = is_reply };
	_cleanup_buffer_ struct buffer in = {}, body = {};
	size_t given = 0;

	while (given < size && !message.complete && !message.fault) {
		size_t count = MIN(step, size - given);

		buffer_append(&in, text + given, count);
		given += count;
		http_read_head(&message, &in);
		if (message.has_head)
			http_read_body(&message, &in, false, &body);
	}
	if (!message.complete || message.fault)
		return 0;
	if (is_reply)
		buffer_printf(out, "HTTP/1.1 %u %s\r\n", message.status, message.phrase);
	else
		buffer_printf(out, "%s %s HTTP/1.1\r\n", message.method, message.target);
	headers_drop_hop_by_hop(&message.headers);
	headers_write(&message.headers, out);
	http_write_framing(out, false, (int64_t)body.size);
	buffer_append(out, "\r\n", 2);
	buffer_append(out, body.data, body.size);
	return given - in.size;
}

/* Writing adds a Content-Length and spaces, which may take a head past the reader's limits. */
static inline bool head_is_within_limits(const char *text)
{
	const char *end = strstr(text, "\r\n\r\n");
	size_t fields = 0;

	for (const char *at = text; at < end; at++)
		fields += *at == '\n';
	return fields <= HEAD_FIELDS_MAX && end + 4 - text <= HEAD_SIZE_MAX;
}

static inline const char *message_fault(const char *text, size_t size, bool is_reply)
{
	_cleanup_buffer_ struct buffer whole = {}, dripped = {}, again = {};
	size_t taken = rewrite_message(text, size, is_reply, SIZE_MAX, &whole);

	if (rewrite_message(text, size, is_reply, 1, &dripped) != taken ||
	    !buffers_equal(&whole, &dripped))
		return "its reading depends on how it arrives";
	if (!taken)
		return NULL;
	if (head_is_within_limits(whole.data) &&
	    (rewrite_message(whole.data, whole.size, is_reply, SIZE_MAX, &again) != whole.size ||
	     !buffers_equal(&whole, &again)))
		return "what is written reads as another message";
	for (const char *at = whole.data; strncmp(at, "\r\n\r\n", 4); at++) {
		if (!strncmp(at, "\r\n", 2) && !isblank((unsigned char)at[2]))
			at++;
		else if (iscntrl((unsigned char)*at) && *at != '\t')
			return "the head that is written has a fold or a control character";
	}
	return NULL;
}
