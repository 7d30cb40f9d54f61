/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/enforce/event_ring.h"

#include <bpf/libbpf.h>
#include <stdint.h>
#include <string.h>

#include "schemas/sandbox_maps.h"

#define RECORDS_BETWEEN_FETCHES 32

/* A record lies in the backlog as in the ring: after a word with its size, and padded to words. */
static size_t words_of(size_t size)
{
	return 1 + (size + sizeof(uint64_t) - 1) / sizeof(uint64_t);
}

static int keep_record(void *context, void *record, size_t size)
{
	struct event_ring *ring = context;
	uint64_t *place = buffer_extend(&ring->backlog, words_of(size) * sizeof(*place));

	*place = size;
	memcpy(place + 1, record, size);
	return ring->backlog.size < ring->fetch_ends_at ? 0 : -EAGAIN;
}

/* A ringful at most, however fast more come. */
static void fetch(struct event_ring *ring)
{
	ring->fetch_ends_at = ring->backlog.size + (size_t)EVENT_RING_BYTES;
	ring_buffer__consume(ring->reader);
}

int event_ring_open(struct event_ring *ring, int map_fd)
{
	ring->reader = ring_buffer__new(map_fd, keep_record, ring, NULL);
	return ring->reader ? 0 : -errno;
}

bool event_ring_drain(struct event_ring *ring, event_take_fn *take, void *context)
{
	_cleanup_buffer_ struct buffer due = {};
	size_t count = 0;

	fetch(ring);
	due = ring->backlog;
	ring->backlog = (struct buffer){};
	for (size_t at = 0; at < due.size;) {
		const uint64_t *place = (const void *)(due.data + at);

		take(context, place + 1, *place);
		at += words_of(*place) * sizeof(*place);
		if (++count % RECORDS_BETWEEN_FETCHES == 0 &&
		    ring->backlog.size < EVENT_BACKLOG_BYTES)
			fetch(ring);
	}
	return count;
}

void event_ring_close(struct event_ring *ring)
{
	ring_buffer__free(TAKE_PTR(ring->reader));
	buffer_free(&ring->backlog);
}
