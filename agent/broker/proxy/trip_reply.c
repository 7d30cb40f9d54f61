/* SPDX-License-Identifier: Apache-2.0 */
#include <string.h>

#include "agent/broker/proxy/secrets.h"
#include "agent/broker/proxy/trip.h"

#define ANY_HEADER (MAX_WBITS + 32) /* gzip's or zlib's */
#define INTERIM_BYTES_MAX (1u << 20)

/* `what` is never the upstream's own text, which could hold a secret. */
static bool refuse_reply(struct trip *trip, const char *what)
{
	return refusal_fail(&trip->refusal, 502, "bad_reply", "the reply of %s is refused: %s",
	                    trip->route->message->name, what);
}

static bool take_coding(struct trip *trip)
{
	struct http_message *reply = &trip->reply;
	const char *coding = headers_get(&reply->headers, "content-encoding");

	if (!trip->decoded || !coding || !*coding || !strcasecmp(coding, "identity") ||
	    reply->complete)
		return true;
	if (strcasecmp(coding, "gzip") && strcasecmp(coding, "x-gzip") &&
	    strcasecmp(coding, "deflate"))
		return refuse_reply(trip,
		                    "it has a content coding that the broker cannot see through");
	if (inflateInit2(&trip->inflater, ANY_HEADER) != Z_OK)
		abort();
	trip->inflating = true;
	headers_set(&reply->headers, "content-encoding", NULL);
	reply->length = LENGTH_UNKNOWN;
	return true;
}

static bool take_head(struct trip *trip)
{
	struct http_message *reply = &trip->reply;
	const struct route *route = trip->route;

	if (reply->status == 101 &&
	    (!trip->websocket || !headers_have_word(&reply->headers, "upgrade", "websocket") ||
	     headers_get(&reply->headers, "sec-websocket-extensions")))
		return refuse_reply(trip, "it switches to a protocol that was not asked for");
	if (reply->status == 206 && secrets_needles()->count)
		return refuse_reply(trip, "it is a range, which could hold a part of a secret");
	if (reply->status == 401 && route->terms->credential && !trip->anonymous)
		secret_report_stale(route->message->secret);
	if (!take_coding(trip))
		return false;
	headers_drop_hop_by_hop(&reply->headers);
	/* It would send the workload to a place that the policy may not name. */
	headers_set(&reply->headers, "alt-svc", NULL);
	trip->redacted |= secrets_mask(reply->head.data, reply->head.size);
	account_note_cookies(route->account, &reply->headers);
	return true;
}

bool trip_receive_head(struct trip *trip)
{
	struct http_message *reply = &trip->reply;
	struct conduit *conduit;

	if (!trip->origin || trip->refusal.status)
		return false;
	conduit = &trip->origin->conduit;
	while (!reply->has_head) {
		bool answers_head = reply->answers_head;

		http_read_head(reply, &conduit->in);
		if (reply->fault)
			return refuse_reply(trip, reply->fault);
		if (!reply->has_head && conduit->ended)
			return refusal_fail(&trip->refusal, 502, "upstream_failed",
			                    "%s closed the connection without a reply",
			                    trip->route->message->name);
		if (!reply->has_head)
			return false;
		if (reply->status >= 200 || reply->status == 101)
			return take_head(trip);
		if (trip->bytes_received > INTERIM_BYTES_MAX)
			return refuse_reply(trip, "it is one interim reply after another");
		http_message_clear(reply);
		reply->is_reply = true;
		reply->answers_head = answers_head;
	}
	return true;
}

/* A window at a time, however much it expands. Whether it has given all that it can. */
static bool inflate_some(struct trip *trip, struct buffer *data)
{
	z_stream *stream = &trip->inflater;
	int r;

	if (trip->inflated_all && !trip->coded.size)
		return true;
	if (trip->inflated_all)
		inflateReset(stream);
	stream->next_in = (uint8_t *)trip->coded.data;
	stream->avail_in = trip->coded.size;
	stream->next_out = buffer_extend(data, CONDUIT_WINDOW);
	stream->avail_out = CONDUIT_WINDOW;
	r = inflate(stream, Z_SYNC_FLUSH);
	buffer_truncate(data, CONDUIT_WINDOW - stream->avail_out);
	buffer_drop_front(&trip->coded, trip->coded.size - stream->avail_in);
	trip->inflated_all = r == Z_STREAM_END;
	if (r != Z_OK && r != Z_STREAM_END && r != Z_BUF_ERROR)
		return refuse_reply(trip, "its compression is malformed");
	if (trip->coded.size || (!stream->avail_out && !trip->inflated_all))
		return false;
	if (trip->reply.complete && !trip->inflated_all && stream->total_in)
		return refuse_reply(trip, "its compression is cut short");
	return true;
}

bool trip_receive_body(struct trip *trip, struct buffer *data)
{
	struct http_message *reply = &trip->reply;
	struct conduit *conduit;
	size_t before, coded;
	bool last, changed;

	if (trip->refusal.status || trip->received_all)
		return false;
	conduit = &trip->origin->conduit;
	before = conduit->in.size;
	if (!trip->coded.size)
		http_read_body(reply, &conduit->in, conduit->ended && !conduit->cut,
		               trip->inflating ? &trip->coded : data);
	coded = trip->coded.size;
	last = (!trip->inflating || inflate_some(trip, data)) && reply->complete;
	changed = last || data->size || conduit->in.size != before || trip->coded.size != coded;
	if (reply->fault || (!changed && conduit->cut))
		refuse_reply(trip, reply->fault ?: "the connection broke");
	if (trip->refusal.status) {
		buffer_truncate(data, 0);
		return true;
	}
	if (!changed)
		return false;
	sieve_pass(&trip->inward, secrets_needles(), data, last);
	trip->redacted |= trip->inward.caught;
	trip->received_all = last;
	return true;
}
