/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/proxy/trip.h"

#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>

#include "agent/broker/proxy/secrets.h"
#include "policy-compiler/range.h"

bool trip_refuse_honeytoken(struct trip *trip, uint32_t honeytoken)
{
	route_report_sighting(trip->route, honeytoken);
	/* A workload that is only watched is not told which of its finds were bait. */
	return refusal_deny(&trip->refusal, 403, "honeytoken",
	                    "the request carries a value that may not leave the sandbox");
}

static bool may_upload(struct trip *trip, uint64_t size)
{
	const struct route *route = trip->route;

	return account_may_upload(route->account, route->terms, size) ||
	       refusal_deny(&trip->refusal, 413, "upload_budget",
	                    "this would pass the budget of %" PRIu64
	                    " bytes for uploads to %s, of which %" PRIu64 " are spent",
	                    route->terms->upload_bytes, route->message->name,
	                    route->account->uploaded);
}

bool trip_charge(struct trip *trip, size_t before)
{
	struct buffer *out = &trip->origin->conduit.out;

	if (trip->refusal.status || !may_upload(trip, out->size - before)) {
		buffer_truncate(out, before);
		return false;
	}
	trip->route->account->uploaded += out->size - before;
	trip->bytes_sent += out->size - before;
	return true;
}

static void write_text(struct buffer *out, const char *text)
{
	buffer_append(out, text, strlen(text));
}

/* A range could cut a secret in two, and a coding could hide it. */
static bool could_hide(const struct trip *trip, const char *name)
{
	if (!strcasecmp(name, "accept-encoding"))
		return trip->decoded;
	return secrets_needles()->count &&
	       (!strcasecmp(name, "range") || !strcasecmp(name, "if-range"));
}

static void write_head(struct trip *trip, const struct trip_request *request, struct buffer *out)
{
	write_text(out, request->method);
	write_text(out, " ");
	write_text(out, request->path);
	if (request->query && *request->query) {
		write_text(out, "?");
		write_text(out, request->query);
	}
	write_text(out, " HTTP/1.1\r\nHost: ");
	write_text(out, trip->route->message->name);
	if (trip->port != HTTPS_PORT)
		buffer_printf(out, ":%u", trip->port);
	write_text(out, "\r\n");
	for (size_t i = 0; request->headers && i < request->headers->count; i++) {
		const struct header *header = &request->headers->items[i];

		if (!could_hide(trip, header->name))
			header_write(out, header->name, header->value);
	}
	if (trip->decoded)
		header_write(out, "Accept-Encoding", "identity");
	if (request->websocket)
		write_text(out, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
	http_write_framing(out, request->chunked, request->length);
}

static bool write_credential(struct trip *trip, struct buffer *out)
{
	const struct route *route = trip->route;

	if (!route->terms->credential || trip->anonymous)
		return true;
	write_text(out, route->terms->credential->header);
	write_text(out, ": ");
	if (!secret_write(route->message, out))
		return refusal_fail(&trip->refusal, 503, "no_secret",
		                    "the secret for %s is missing or has expired",
		                    route->message->name);
	write_text(out, "\r\n");
	return true;
}

static bool is_repeatable(const struct trip_request *request)
{
	return !request->chunked && request->length <= 0 &&
	       (!strcmp(request->method, "GET") || !strcmp(request->method, "HEAD"));
}

void trip_start(struct trip *trip, const struct trip_request *request)
{
	struct plan *plan = plan_hold(trip->route->plan);
	struct buffer *head = &trip->replay;
	const struct needle *bait;

	trip->started = true;
	trip->chunked = request->chunked;
	trip->length_left = MAX(request->length, 0);
	trip->has_body = request->chunked || request->length > 0;
	trip->method_takes_body = !strcmp(request->method, "POST") ||
	                          !strcmp(request->method, "PUT") ||
	                          !strcmp(request->method, "PATCH");
	trip->websocket = request->websocket;
	trip->decoded = request->decoded || secrets_needles()->count;
	trip->reply.is_reply = true;
	trip->reply.answers_head = !strcmp(request->method, "HEAD");
	write_head(trip, request, head);
	if ((bait = needles_find(&plan->honeytokens, head->data, head->size))) {
		trip_refuse_honeytoken(trip, bait->label);
		return;
	}
	if (!write_credential(trip, head))
		return;
	write_text(head, "\r\n");
	if (!may_upload(trip, head->size + trip->length_left))
		return;
	trip->origin = origin_get(trip->route, trip->port, true, trip->wake, trip->context);
	buffer_append(&trip->origin->conduit.out, head->data, head->size);
	trip_charge(trip, 0);
	if (!trip->origin->reused || !is_repeatable(request))
		buffer_free(head);
}

bool trip_has_room(const struct trip *trip)
{
	return !trip->origin || conduit_has_room(&trip->origin->conduit);
}

void trip_send(struct trip *trip, struct buffer *data, bool last)
{
	size_t before;

	trip->length_left -= (int64_t)data->size;
	if (!trip->chunked && (trip->length_left < 0 || (last && trip->length_left)))
		refusal_fail(&trip->refusal, 500, "bad_framing", "the body's length has changed");
	if (!trip->refusal.status) {
		sieve_pass(&trip->outward, &trip->route->plan->honeytokens, data, last);
		if (trip->outward.caught)
			trip_refuse_honeytoken(trip, trip->outward.label);
	}
	if (!trip->refusal.status) {
		before = trip->origin->conduit.out.size;
		http_write_body(&trip->origin->conduit.out, trip->chunked, data->data, data->size,
		                last);
		trip->sent_all = trip_charge(trip, before) && last;
	}
	buffer_truncate(data, 0);
}

bool trip_move(struct trip *trip)
{
	struct origin *origin = trip->origin;
	size_t before;
	bool moved;

	if (!origin || trip->refusal.status)
		return false;
	if (origin->failure)
		return !refusal_fail(&trip->refusal, 502, "upstream_failed", "cannot reach %s: %s",
		                     trip->route->message->name, origin->failure);
	before = origin->conduit.in.size;
	moved = origin_move(origin);
	trip->bytes_received += origin->conduit.in.size - before;
	/* The upstream closed a kept connection just as it was used again. */
	if (origin->conduit.ended && !trip->bytes_received && trip->replay.size) {
		origin_put(origin, false);
		trip->origin =
			origin_get(trip->route, trip->port, false, trip->wake, trip->context);
		buffer_append(&trip->origin->conduit.out, trip->replay.data, trip->replay.size);
		buffer_free(&trip->replay);
		trip_charge(trip, 0);
	}
	return moved;
}

void trip_rest(struct trip *trip)
{
	if (trip->origin)
		origin_rest(trip->origin);
}

/*
 * A body that the upstream has left unread would become the start of the next request, and could
 * swallow that one's secret. Only a success says that it was read.
 */
static bool leaves_it_clean(const struct trip *trip)
{
	if (trip->has_body && !(trip->method_takes_body && trip->reply.status / 100 == 2))
		return false;
	return trip->sent_all && trip->received_all && trip->reply.keep_alive && !trip->websocket &&
	       !trip->refusal.status;
}

void trip_end(struct trip *trip)
{
	if (trip->origin && !trip->origin->conduit.secured) {
		trip->route->account->uploaded -= trip->origin->conduit.out.size;
		trip->bytes_sent -= trip->origin->conduit.out.size;
	}
	/* What the kernel still holds of a refused request stays here too. */
	if (trip->origin && trip->origin->conduit.secured && trip->refusal.denied)
		setsockopt(trip->origin->conduit.watch.fd, SOL_SOCKET, SO_LINGER,
		           &(struct linger){ .l_onoff = 1 }, sizeof(struct linger));
	if (trip->origin)
		origin_put(TAKE_PTR(trip->origin), leaves_it_clean(trip));
	if (trip->inflating)
		inflateEnd(&trip->inflater);
	http_message_clear(&trip->reply);
	buffer_free(&trip->replay);
	buffer_free(&trip->outward.held);
	buffer_free(&trip->inward.held);
	buffer_free(&trip->coded);
	if (trip->started)
		plan_release(trip->route->plan);
	trip->started = trip->inflating = false;
}
