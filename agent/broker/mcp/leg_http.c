/* SPDX-License-Identifier: Apache-2.0 */
/* Streamable HTTP to the server. Every header is the gateway's own. */
#include "agent/broker/mcp/call.h"
#include "agent/broker/mcp/event_stream.h"
#include "agent/broker/mcp/mirror.h"
#include "agent/broker/proxy/trip.h"
#include "base/alloc.h"

#define LINGER_MS 2000
#define LINGERING_MAX 64
#define SESSION_MAX 1024

/* It outlives its call, so that the reply's end can be read and the connection kept. */
struct http_leg {
	struct trip trip;
	struct call *call; /* NULL once it lingers */
	struct loop_timer start, end;
	bool has_head, is_stream;
	struct buffer body;
	struct event_stream events;
};

static size_t lingering;

static void leg_free(void *context)
{
	struct http_leg *leg = context;

	loop_timer_stop(&leg->start);
	loop_timer_stop(&leg->end);
	trip_end(&leg->trip);
	buffer_free(&leg->body);
	event_stream_free(&leg->events);
	free(leg);
	lingering--;
}

static void linger(struct http_leg *leg, bool wanted)
{
	leg->call = NULL;
	loop_timer_start(&leg->end, ++lingering <= LINGERING_MAX && wanted ? LINGER_MS : 0);
}

void http_leg_leave(struct call *call)
{
	struct http_leg *leg = TAKE_PTR(call->leg.http);

	if (!leg)
		return;
	/* So that not a byte more of it is sent. */
	if (call->leg.open)
		refusal_fail(&leg->trip.refusal, 502, "abandoned", "the call has ended");
	call->redacted |= leg->trip.redacted && call->stage == STAGE_SENT;
	linger(leg, !call->leg.open);
}

static _printf_(2, 3) void fail(struct http_leg *leg, const char *format, ...)
{
	char why[sizeof(struct error)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(why, sizeof(why), format, arguments);
	va_end(arguments);
	if (leg->call)
		leg_end(leg->call, NULL, why);
}

/* An error about the request as a whole has no id, or one of the server's making. */
static bool answers(const struct http_leg *leg, const json_t *response)
{
	const json_t *id = json_object_get(response, "id");

	if (json_object_get(response, "error") && !json_is_integer(id))
		return true;
	return leg->call->leg.id && json_integer_value(id) == leg->call->leg.id;
}

static void take_message(void *context, const char *text, size_t size)
{
	struct http_leg *leg = context;
	struct error err;
	json_auto_t *message = leg->call ? rpc_read(text, size, &err) : NULL;
	enum rpc_kind kind = rpc_kind(message);

	if (!leg->call)
		return;
	if (!message && leg->trip.reply.status / 100 == 2)
		fail(leg, "the server's JSON is bad at %s", err.message);
	else if (kind == RPC_RESPONSE && answers(leg, message))
		leg_end(leg->call, json_incref(message), NULL);
	else if (kind == RPC_REQUEST || kind == RPC_NOTIFICATION)
		call_hear(leg->call->gateway, leg->call, message);
}

static void take_head(struct http_leg *leg)
{
	const struct http_message *reply = &leg->trip.reply;
	const char *session = headers_get(&reply->headers, "mcp-session-id");
	const char *type = headers_get(&reply->headers, "content-type") ?: "";
	struct call *call = leg->call;

	leg->has_head = true;
	leg->is_stream = !strncasecmp(type, "text/event-stream", strlen("text/event-stream"));
	if (!call)
		return;
	call->leg.status = reply->status;
	call->leg.unsent = reply->status / 100 == 4;
	if (session && strlen(session) <= SESSION_MAX && rpc_is(call->request, "initialize"))
		call->leg.session = xstrdup(session);
	if (!call->leg.id && reply->status / 100 == 2)
		leg_end(call, NULL, NULL);
}

static void take_piece(struct http_leg *leg, const struct buffer *piece)
{
	if (!leg->call)
		return;
	if (!leg->is_stream)
		buffer_append(&leg->body, piece->data, piece->size);
	if (leg->is_stream ? !event_stream_feed(&leg->events, piece->data, piece->size,
	                                        RPC_REPLY_MAX, take_message, leg)
	                   : leg->body.size > RPC_REPLY_MAX)
		refusal_fail(&leg->trip.refusal, 502, "bad_reply",
		             "the server's message is over %u MiB", RPC_REPLY_MAX >> 20);
}

static void take_end(struct http_leg *leg)
{
	const struct trip *trip = &leg->trip;

	if (leg->call && trip->refusal.status) {
		leg->call->leg.unsent |=
			!trip->sent_all || !trip->origin || !trip->origin->conduit.secured;
		leg->call->leg.denial = trip->refusal.denied ? trip->refusal.reason : NULL;
		fail(leg, "%s", trip->refusal.text);
	}
	if (leg->body.size)
		take_message(leg, leg->body.data, leg->body.size);
	fail(leg, "the server's reply, with status %u, has no answer in it", trip->reply.status);
	leg_free(leg);
}

static void advance(void *context)
{
	struct http_leg *leg = context;
	struct trip *trip = &leg->trip;
	/* A server that never pauses does not get the whole broker. */
	int turns = 64;

	for (bool moved = true; moved && turns; turns--) {
		_cleanup_buffer_ struct buffer piece = {};

		moved = trip_move(trip);
		if (!leg->has_head && trip_receive_head(trip))
			take_head(leg);
		if (leg->has_head && trip_receive_body(trip, &piece)) {
			moved = true;
			take_piece(leg, &piece);
		}
	}
	if (trip->refusal.status || trip->received_all)
		return take_end(leg);
	if (!turns)
		loop_timer_start(&leg->start, 0);
	trip_rest(trip);
}

/* Without a message, it ends the session. */
static struct http_leg *set_out(struct route *route, const struct caller *caller,
                                const json_t *message, const json_t *input_schema)
{
	const char *version = json_string_value(rpc_meta(message, META_VERSION));
	const char *parent = json_string_value(rpc_meta(message, "traceparent"));
	struct http_leg *leg = xcalloc(1, sizeof(*leg));
	_cleanup_(strings_free) struct strings mirrored = {};
	_cleanup_(headers_free) struct headers headers = {};
	_cleanup_buffer_ struct buffer body = {};

	if (version)
		mirror_headers(message, input_schema, &mirrored);
	for (size_t i = 0; i < mirrored.count; i += 2)
		headers_set(&headers, mirrored.items[i], mirrored.items[i + 1]);
	if (version || rpc_is_version(caller->version))
		headers_set(&headers, "MCP-Protocol-Version", version ?: caller->version);
	if (parent || rpc_is_traceparent(caller->traceparent))
		headers_set(&headers, "traceparent", parent ?: caller->traceparent);
	if (!version && *caller->session)
		headers_set(&headers, "Mcp-Session-Id", caller->session);
	headers_set(&headers, "User-Agent", "CorpoClaw/" CORPOCLAW_VERSION);
	headers_set(&headers, "Accept", "application/json, text/event-stream");
	if (message) {
		headers_set(&headers, "Content-Type", "application/json");
		json_write(&body, message);
	}
	leg->trip = (struct trip){
		.route = route, .port = caller->port, .wake = advance, .context = leg
	};
	leg->start = (struct loop_timer){ .due = advance, .context = leg };
	leg->end = (struct loop_timer){ .due = leg_free, .context = leg };
	trip_start(&leg->trip,
	           &(struct trip_request){ .method = message ? "POST" : "DELETE",
	                                   .path = route->terms->mcp->path,
	                                   .headers = &headers,
	                                   .length = message ? (int64_t)body.size : LENGTH_UNKNOWN,
	                                   .decoded = true });
	trip_send(&leg->trip, &body, true);
	loop_timer_start(&leg->start, 0);
	return leg;
}

void http_leg_start(struct call *call, struct route *route, const json_t *message,
                    const json_t *input_schema)
{
	call->leg.http = set_out(route, &call->caller, message, input_schema);
	call->leg.http->call = call;
}

void http_leg_tell(struct route *route, const struct caller *caller, const json_t *message)
{
	if (lingering < LINGERING_MAX)
		linger(set_out(route, caller, message, NULL), true);
}

void gateway_end_session(struct gateway *gateway, const struct caller *caller)
{
	struct route *route = gateway_route(gateway, caller->port);

	if (route && !route->terms->mcp->program && *caller->session)
		http_leg_tell(route, caller, NULL);
}
