/* SPDX-License-Identifier: Apache-2.0 */
/* Reads server-sent events, as the HTML standard has them. A zeroed struct is at the start. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

struct event_stream {
	struct buffer line, data;
	bool has_begun;
	bool after_return;
	bool is_foreign; /* the event at hand has a type other than "message" */
};

/* Calls `take` with each message's data. False once an event is over `most` bytes. */
bool event_stream_feed(struct event_stream *stream, const char *bytes, size_t size, size_t most,
                       void (*take)(void *context, const char *data, size_t size), void *context);
void event_stream_free(struct event_stream *stream);
