/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/attach/backlog.h"

#include <string.h>

static void trim(struct backlog *backlog, struct buffer *stream)
{
	size_t excess = stream->size - MIN(stream->size, (size_t)BACKLOG_OUTPUT_MAX);

	buffer_drop_front(stream, excess);
	backlog->dropped += excess;
}

void backlog_add(struct backlog *backlog, int stream, const void *data, size_t size)
{
	struct buffer *kept = &backlog->streams[stream == STDERR_FILENO];

	buffer_append(kept, data, size);
	/* Not each time, which would move a megabyte for every line. */
	if (kept->size >= (size_t)2 * BACKLOG_OUTPUT_MAX)
		trim(backlog, kept);
}

void backlog_add_notice(struct backlog *backlog, const char *text)
{
	struct buffer *notices = &backlog->notices;

	buffer_printf(notices, "%s", text);
	if (notices->size && notices->data[notices->size - 1] != '\n')
		buffer_printf(notices, "\n");
	while (notices->size > BACKLOG_NOTICES_MAX)
		buffer_drop_front(notices, strcspn(notices->data, "\n") + 1);
}

static ProtobufCBinaryData newest(struct backlog *backlog, struct buffer *stream)
{
	trim(backlog, stream);
	return (ProtobufCBinaryData){ stream->size, (uint8_t *)stream->data };
}

Corpoclaw__Backlog backlog_message(struct backlog *backlog)
{
	Corpoclaw__Backlog message = CORPOCLAW__BACKLOG__INIT;

	message.output = newest(backlog, &backlog->streams[0]);
	message.errors = newest(backlog, &backlog->streams[1]);
	message.dropped_bytes = backlog->dropped;
	message.notices = backlog->notices.data ?: "";
	return message;
}

void backlog_free(struct backlog *backlog)
{
	buffer_free(&backlog->streams[0]);
	buffer_free(&backlog->streams[1]);
	buffer_free(&backlog->notices);
	backlog->dropped = 0;
}
