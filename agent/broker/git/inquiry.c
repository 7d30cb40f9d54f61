/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/git/inquiry.h"

#include "agent/broker/proxy/loop.h"
#include "agent/broker/proxy/trip.h"
#include "base/alloc.h"

#define PATIENCE_MS 30000

struct inquiry {
	struct trip trip;
	struct buffer reply;
	struct loop_timer soon, patience;
	bool has_head;
	void (*done)(void *context, bool proven);
	void *context;
};

static enum descent read_on(struct inquiry *inquiry)
{
	struct trip *trip = &inquiry->trip;

	for (bool moved = true; moved && !trip->refusal.status;) {
		_cleanup_buffer_ struct buffer piece = {};
		enum descent descent;

		moved = trip_move(trip);
		inquiry->has_head = inquiry->has_head || trip_receive_head(trip);
		if (!inquiry->has_head)
			continue;
		if (trip->reply.status != 200)
			return DESCENT_UNPROVEN;
		moved |= trip_receive_body(trip, &piece);
		buffer_append(&inquiry->reply, piece.data, piece.size);
		descent = descent_read_reply(inquiry->reply.data, inquiry->reply.size);
		if (descent != DESCENT_OPEN || trip->received_all)
			return descent ?: DESCENT_UNPROVEN;
	}
	return trip->refusal.status ? DESCENT_UNPROVEN : DESCENT_OPEN;
}

static void wake(void *context)
{
	struct inquiry *inquiry = context;
	enum descent descent = read_on(inquiry);

	if (descent == DESCENT_OPEN)
		trip_rest(&inquiry->trip);
	else
		inquiry->done(inquiry->context, descent == DESCENT_PROVEN);
}

static void give_up(void *context)
{
	const struct inquiry *inquiry = context;

	inquiry->done(inquiry->context, false);
}

struct inquiry *inquiry_start(const struct exchange *exchange, const char *path,
                              const struct buffer *question,
                              void (*done)(void *context, bool proven), void *context)
{
	struct inquiry *inquiry = xcalloc(1, sizeof(*inquiry));
	struct route *route = plan_find(exchange->route->name, exchange->port);
	_cleanup_(headers_free) struct headers headers = {};
	_cleanup_buffer_ struct buffer body = {};

	*inquiry = (struct inquiry){
		.trip = { .route = route,
		          .port = exchange->port,
		          .wake = wake,
		          .context = inquiry },
		.soon = { .due = wake, .context = inquiry },
		.patience = { .due = give_up, .context = inquiry },
		.done = done,
		.context = context,
	};
	if (!route || !route_is_open(route)) {
		loop_timer_start(&inquiry->patience, 0);
		return inquiry;
	}
	/* Some forges serve the smart protocol only to an agent whose name starts like this. */
	headers_set(&headers, "User-Agent", "git/2.0 (corpoclaw)");
	headers_set(&headers, "Content-Type", "application/x-git-upload-pack-request");
	headers_set(&headers, "Accept", "application/x-git-upload-pack-result");
	trip_start(&inquiry->trip, &(struct trip_request){ .method = "POST",
	                                                   .path = path,
	                                                   .headers = &headers,
	                                                   .length = (int64_t)question->size,
	                                                   .decoded = true });
	buffer_append(&body, question->data, question->size);
	trip_send(&inquiry->trip, &body, true);
	loop_timer_start(&inquiry->soon, 0);
	loop_timer_start(&inquiry->patience, PATIENCE_MS);
	return inquiry;
}

void inquiry_free(struct inquiry *inquiry)
{
	loop_timer_stop(&inquiry->soon);
	loop_timer_stop(&inquiry->patience);
	trip_end(&inquiry->trip);
	buffer_free(&inquiry->reply);
	free(inquiry);
}
