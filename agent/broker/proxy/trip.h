/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The upstream's half of a request, be it the workload's or the broker's own: the credential goes
 * in, the upload is counted, honeytokens are stopped, and the reply comes back decoded and without
 * secrets. Its owner, when it has started or is woken, repeats trip_move() and the calls that send
 * and receive until none changes anything, and then calls trip_rest().
 */
#pragma once

#include <zlib.h>

#include "agent/broker/proxy/message.h"
#include "agent/broker/proxy/origin.h"
#include "agent/broker/proxy/refusal.h"

struct trip_request {
	const char *method;
	const char *path;
	const char *query;             /* NULL or "" for none */
	const struct headers *headers; /* without Host, the framing and the credential */
	int64_t length;                /* LENGTH_UNKNOWN with no body, or a chunked one */
	bool chunked;
	bool websocket;
	bool decoded; /* the reply is wanted without a content coding, secrets or not */
};

/* Starts zeroed but for the first five. */
struct trip {
	struct route *route;
	uint16_t port;
	void (*wake)(void *context);
	void *context;
	bool anonymous; /* it goes without the credential */

	struct refusal refusal;    /* after which nothing moves */
	struct http_message reply; /* its headers are without the framing; `length` has that */
	bool sent_all, received_all;
	bool redacted;
	uint64_t bytes_sent, bytes_received;

	struct origin *origin;
	struct buffer replay; /* the whole of a request that can be repeated */
	int64_t length_left;
	bool has_body, method_takes_body;
	bool started, chunked, websocket, decoded, inflating, inflated_all;
	struct sieve outward, inward;
	struct buffer coded;
	z_stream inflater;
};

void trip_start(struct trip *trip, const struct trip_request *request);
/* Whether a body should be sent on now. More is queued all the same. */
bool trip_has_room(const struct trip *trip);
/* Empties `data`. Every request needs a `last`, even one without a body. */
void trip_send(struct trip *trip, struct buffer *data, bool last);
/* Whether anything was sent or has come. */
bool trip_move(struct trip *trip);
/* Whether the reply's head is there. Interim ones are dropped. */
bool trip_receive_head(struct trip *trip);
/* Fills the empty `data` with the next piece, if there is one. Whether anything changed. */
bool trip_receive_body(struct trip *trip, struct buffer *data);
void trip_rest(struct trip *trip);
/* At any time, and on one that has not started. */
void trip_end(struct trip *trip);

/* For bytes that have been put in the origin's queue since it had `before`: keeps or removes them.
 */
bool trip_charge(struct trip *trip, size_t before);
/* Refuses, and reports the sighting. Returns false. */
bool trip_refuse_honeytoken(struct trip *trip, uint32_t honeytoken);
