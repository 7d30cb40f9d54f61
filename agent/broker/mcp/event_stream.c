/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/mcp/event_stream.h"

#include <string.h>

#include "base/text.h"

static bool is(const char *text, size_t size, const char *word)
{
	return size == strlen(word) && !memcmp(text, word, size);
}

static void take_field(struct event_stream *stream, const char *line, size_t size)
{
	const char *end = line + size, *colon = memchr(line, ':', size) ?: end;
	const char *value = colon + (colon < end);

	value += value < end && *value == ' ';
	if (is(line, colon - line, "data")) {
		buffer_append(&stream->data, value, end - value);
		buffer_append(&stream->data, "\n", 1);
	} else if (is(line, colon - line, "event")) {
		stream->is_foreign = value < end && !is(value, end - value, "message");
	}
}

static void end_line(struct event_stream *stream,
                     void (*take)(void *context, const char *data, size_t size), void *context)
{
	const char *line = stream->line.data ?: "";
	size_t skip = stream->has_begun ? 0 : text_mark_size(line, stream->line.size);

	stream->has_begun = true;
	if (stream->line.size > skip) {
		take_field(stream, line + skip, stream->line.size - skip);
	} else {
		if (stream->data.size > 1 && !stream->is_foreign)
			take(context, stream->data.data, stream->data.size - 1);
		buffer_free(&stream->data);
		stream->is_foreign = false;
	}
	buffer_free(&stream->line);
}

bool event_stream_feed(struct event_stream *stream, const char *bytes, size_t size, size_t most,
                       void (*take)(void *context, const char *data, size_t size), void *context)
{
	for (size_t at = 0; at < size;) {
		size_t start = at + (stream->after_return && bytes[at] == '\n');

		for (at = start; at < size && bytes[at] != '\r' && bytes[at] != '\n';)
			at++;
		if (stream->line.size + stream->data.size + (at - start) > most)
			return false;
		buffer_append(&stream->line, bytes + start, at - start);
		stream->after_return = at < size && bytes[at] == '\r';
		if (at++ < size)
			end_line(stream, take, context);
	}
	return true;
}

void event_stream_free(struct event_stream *stream)
{
	buffer_free(&stream->line);
	buffer_free(&stream->data);
}
