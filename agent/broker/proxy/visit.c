/* SPDX-License-Identifier: Apache-2.0 */
/* A request's way from its head to the end of its reply. */
#include "agent/broker/proxy/visitor.h"

static bool is_halted(const struct visit *visit)
{
	return visit->waiting || visit->trip.refusal.status || visit->stage > STAGE_RELAY;
}

/* `waiting` is set beforehand, since the hook may resume before it returns. */
static void heed(struct visit *visit, enum step step)
{
	visit->waiting &= step == STEP_WAIT;
	if (step == STEP_DONE && visit->stage <= STAGE_RELAY)
		refusal_fail(&visit->trip.refusal, 500, "internal", "the request got no answer");
}

static void show_head(struct visit *visit)
{
	if (!visit->inspector->request)
		return;
	visit->waiting = true;
	heed(visit, visit->inspector->request(&visit->exchange));
}

static void show_body(struct visit *visit)
{
	struct upload *up = &visit->up;

	up->loaded = true;
	if (!visit->inspector->request_body || (!up->data.size && !up->last))
		return;
	visit->waiting = true;
	buffer_extend(&up->data, 0);
	heed(visit, visit->inspector->request_body(&visit->exchange, &up->data, up->last));
}

static bool read_head(struct visit *visit)
{
	struct conduit *conduit = &visit->visitor->conduit;
	struct http_message *request = &visit->request;

	http_read_head(request, &conduit->in);
	if (!request->has_head && !request->fault && !conduit->ended)
		return false;
	if (visit_admit(visit))
		visit->stage =
			route_marks(visit->route, visit->exchange.method, visit->exchange.path)
				? STAGE_PREVIEW
				: STAGE_APPROVAL;
	return true;
}

static void start_trip(struct visit *visit)
{
	const struct exchange *exchange = &visit->exchange;
	const struct trip_request request = { .method = exchange->method,
		                              .path = exchange->path,
		                              .query = exchange->query,
		                              .headers = exchange->request,
		                              .length = visit->request.length,
		                              .chunked = visit->request.chunked,
		                              .websocket = visit->wants_websocket };

	visit->up.opened = true;
	trip_start(&visit->trip, &request);
}

static bool forward_request(struct visit *visit)
{
	struct conduit *conduit = &visit->visitor->conduit;
	const struct inspector *inspector = visit->inspector;
	struct upload *up = &visit->up;

	if (up->done || is_halted(visit))
		return false;
	if (!up->loaded) {
		size_t before = conduit->in.size;

		if (!trip_has_room(&visit->trip))
			return false;
		http_read_body(&visit->request, &conduit->in, conduit->ended, &up->data);
		if (visit->request.fault)
			return !refusal_deny(&visit->trip.refusal, 400, "bad_framing", "%s",
			                     visit->request.fault);
		up->last = visit->request.complete;
		if (!up->last && !up->data.size && conduit->in.size == before &&
		    (up->opened || inspector->request_body))
			return false;
		show_body(visit);
		if (is_halted(visit))
			return true;
	}
	up->loaded = false;
	if (!up->opened && (up->data.size || up->last || !inspector->request_body))
		start_trip(visit);
	if (up->opened)
		trip_send(&visit->trip, &up->data, up->last);
	up->done = up->last;
	return true;
}

static bool take_reply_head(struct visit *visit)
{
	const struct http_message *reply = &visit->trip.reply;

	if (!trip_receive_head(&visit->trip))
		return false;
	if (reply->status == 101) {
		visit_write_head(visit, reply->status, reply->phrase, &reply->headers,
		                 LENGTH_UNKNOWN);
		visit->frames_up.from_client = true;
		visit->stage = STAGE_TUNNEL;
	}
	return true;
}

static bool forward_reply(struct visit *visit)
{
	const struct http_message *reply = &visit->trip.reply;
	struct buffer *piece = &visit->reply_piece;

	if (is_halted(visit))
		return false;
	if (!reply->has_head)
		return take_reply_head(visit);
	if (!conduit_has_room(&visit->visitor->conduit) ||
	    (!trip_receive_body(&visit->trip, piece) && visit->status))
		return false;
	if (is_halted(visit))
		return true;
	/* Only after a first look at the body, so that a bad one still gets a refusal. */
	if (!visit->status)
		visit_write_head(visit, reply->status, reply->phrase, &reply->headers,
		                 reply->length);
	visit_write_body(visit, piece->data, piece->size, visit->trip.received_all);
	buffer_truncate(piece, 0);
	return true;
}

void visit_invite_body(struct visit *visit)
{
	static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";

	if (visit->wants_continue && !visit->request.complete)
		buffer_append(&visit->visitor->conduit.out, go_on, strlen(go_on));
	visit->wants_continue = false;
}

static bool take_step(struct visit *visit)
{
	bool moved;

	switch (visit->stage) {
	case STAGE_HEAD:
		return read_head(visit);
	case STAGE_PREVIEW:
		return visit_preview(visit);
	case STAGE_APPROVAL:
		/* The wait may have outlasted the token. */
		if (visit->approval_id && !visit_is_still_allowed(visit))
			return true;
		visit->stage = STAGE_INSPECTION;
		visit->inspected = true;
		show_head(visit);
		return true;
	case STAGE_INSPECTION:
		visit->stage = STAGE_RELAY;
		visit_invite_body(visit);
		return true;
	case STAGE_RELAY:
		moved = forward_request(visit);
		moved |= !is_halted(visit) && trip_move(&visit->trip);
		moved |= forward_reply(visit);
		return forward_reply(visit) || moved;
	case STAGE_TUNNEL:
		moved = trip_move(&visit->trip);
		return visit_pass_frames(visit) || moved;
	default:
		return trip_move(&visit->trip);
	}
}

bool visit_advance(struct visit *visit)
{
	struct refusal *refusal = &visit->trip.refusal;
	bool moved = false;

	/* Nobody is asked to approve what its sender has given up. */
	if (visit->visitor->conduit.leaving && (visit->waiting || visit->stage == STAGE_ANSWERING))
		refusal_deny(refusal, 400, "abandoned", "the client left while the request waited");
	if (!visit->waiting && !refusal->status)
		moved = take_step(visit);
	/* What has come is kept, so that the socket does not wake the loop for it again. */
	else if (!refusal->status && visit->trip.origin && visit->trip.origin->conduit.secured)
		moved = trip_move(&visit->trip);
	if (refusal->status && visit->stage != STAGE_OVER)
		visit_write_refusal(visit);
	return moved;
}
