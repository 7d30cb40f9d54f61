/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reading a sandbox's ring. A refusal takes less time to make than to log, so records are moved
 * out of the ring ahead of their turn. A burst then waits here, in memory that is held only so
 * long.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/buffer.h"

/* Past this, records stay in the ring. It also bounds how long one drain takes. */
#define EVENT_BACKLOG_BYTES (512 << 10)

/* Starts zeroed, and must not move once it is open. */
struct event_ring {
	struct ring_buffer *reader;
	struct buffer backlog;
	size_t fetch_ends_at;
};

typedef void event_take_fn(void *context, const void *record, size_t size);

int event_ring_open(struct event_ring *ring, int map_fd);
/* Passes on, in order, at least the records that were there at the call. False if there were none.
 */
bool event_ring_drain(struct event_ring *ring, event_take_fn *take, void *context);
void event_ring_close(struct event_ring *ring);

/* No descriptor announces these. */
static inline bool event_ring_has_backlog(const struct event_ring *ring)
{
	return ring->backlog.size;
}
