/* SPDX-License-Identifier: Apache-2.0 */
/* The streaming parser against a plain one, which sees the whole stream and shares no code. */
#pragma once

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/macro.h"
#include "bpf/hello.h"

struct span {
	const uint8_t *at;
	size_t left;
	bool overrun;
};

static inline struct span span_take(struct span *from, size_t size)
{
	struct span part = { from->at, MIN(size, from->left), size > from->left };

	from->at += part.left;
	from->left -= part.left;
	from->overrun |= part.overrun;
	return part;
}

static inline size_t span_number(struct span *from, size_t width)
{
	struct span digits = span_take(from, width);
	size_t value = 0;

	for (size_t i = 0; i < digits.left; i++)
		value = value << 8 | digits.at[i];
	return value;
}

static inline struct span span_vector(struct span *from, size_t width)
{
	return span_take(from, span_number(from, width));
}

/* The one server name in a ClientHello's body. */
static inline bool plain_find_name(struct span body, struct span *name)
{
	struct span extensions;
	int names = 0;

	span_take(&body, 2 + 32);
	span_vector(&body, 1);
	span_vector(&body, 2);
	span_vector(&body, 1);
	extensions = span_vector(&body, 2);
	while (extensions.left) {
		size_t type = span_number(&extensions, 2);
		struct span data = span_vector(&extensions, 2), list;

		if (type != 0)
			continue;
		list = span_vector(&data, 2);
		type = span_number(&list, 1);
		*name = span_vector(&list, 2);
		if (type || data.left || data.overrun || list.left || list.overrun)
			return false;
		names++;
	}
	return names == 1 && !body.left && !body.overrun && !extensions.overrun && name->left &&
	       name->left < 255 && !memchr(name->at, 0, name->left);
}

struct plain_view {
	enum {
		STREAM_WHOLE,
		STREAM_CUT_SHORT,
		STREAM_FAULTY
	} state;
	unsigned int hellos; /* good ones, before any fault */
	char name[NAME_SIZE];
	size_t name_length;
};

static inline bool plain_take_hello(struct plain_view *view, struct span message)
{
	char lower[NAME_SIZE] = {};
	size_t type = span_number(&message, 1);
	struct span body = span_vector(&message, 3), name = {};

	if (type != 1 || message.left || view->hellos == 2 || !plain_find_name(body, &name))
		return false;
	for (size_t i = 0; i < name.left - (name.at[name.left - 1] == '.'); i++)
		lower[i] = (char)tolower(name.at[i]);
	if (view->hellos && (name.left != view->name_length || strcmp(lower, view->name) != 0))
		return false;
	memcpy(view->name, lower, sizeof(lower));
	view->name_length = name.left;
	view->hellos++;
	return true;
}

static inline struct plain_view plain_parse(const uint8_t *data, size_t size)
{
	static uint8_t message[HELLO_SIZE_MAX + 4 + TLS_RECORD_MAX];
	struct plain_view view = { .state = STREAM_FAULTY };
	struct span stream = { .at = data, .left = size };
	size_t held = 0;

	while (stream.left) {
		size_t type = span_number(&stream, 1), version = span_number(&stream, 2), length;
		struct span record = span_vector(&stream, 2);

		if (stream.overrun)
			break;
		if (version < 0x300 || version > 0x304 || record.left > TLS_RECORD_MAX)
			return view;
		if (type != 22 && view.hellos && !held && type >= 20 && type <= 23)
			continue;
		if (type != 22 || !record.left)
			return view;
		memcpy(message + held, record.at, record.left);
		held += record.left;
		if (held < 4)
			continue;
		length = message[1] << 16 | message[2] << 8 | message[3];
		if (length > HELLO_SIZE_MAX)
			return view;
		if (held < 4 + length)
			continue;
		if (!plain_take_hello(&view, (struct span){ .at = message, .left = held }))
			return view;
		held = 0;
	}
	view.state = stream.overrun || held ? STREAM_CUT_SHORT : STREAM_WHOLE;
	return view;
}

/* Gives the parser the stream from where it stands up to `end`, as one segment. */
static inline void hello_read_up_to(struct hello_parser *parser, const void *stream, size_t end)
{
	while (!parser->error && parser->offset < end)
		hello_step(parser, ((const uint8_t *)stream)[parser->offset], end - parser->offset);
}

static inline struct hello_parser hello_read(const void *stream, size_t size, size_t segment_size)
{
	struct hello_parser parser = {};

	while (!parser.error && parser.offset < size)
		hello_read_up_to(&parser, stream, MIN(size, parser.offset + segment_size));
	return parser;
}

static inline bool hello_holds_up(const void *stream, size_t size, size_t segment_size)
{
	struct hello_parser whole = hello_read(stream, size, size);
	struct hello_parser cut = hello_read(stream, size, segment_size);
	struct plain_view view = plain_parse(stream, size);

	return whole.error == cut.error && whole.hellos == cut.hellos &&
	       whole.offset == cut.offset && whole.offset <= size &&
	       !memcmp(&whole.name, &cut.name, sizeof(cut.name)) && whole.hellos == view.hellos &&
	       (!view.hellos || !memcmp(whole.name.name, view.name, NAME_SIZE)) &&
	       (view.state == STREAM_CUT_SHORT || !whole.error == (view.state == STREAM_WHOLE));
}
