/* SPDX-License-Identifier: Apache-2.0 */
/* A client that speaks streamable HTTP. Nothing of its request goes on but through the gateway. */
#include "agent/broker/mcp/gateway.h"
#include "agent/broker/mcp/rpc.h"
#include "agent/broker/proxy/exchange.h"
#include "base/alloc.h"
#include "policy-compiler/tools.h"

#define UNREAD_MAX (1U << 20) /* past it, a client that does not read misses notifications */

struct post {
	struct buffer body;
	struct call *call;
	bool is_streaming;
	size_t unread;
};

static void begin_answer(struct exchange *exchange, const struct delivery *delivery,
                         const char *type)
{
	_cleanup_(headers_free) struct headers headers = {};

	headers_set(&headers, "Content-Type", type);
	headers_set(&headers, "Cache-Control", "no-store");
	headers_set(&headers, "Mcp-Session-Id", delivery->session);
	headers_set(&headers, "CorpoClaw-Reason", delivery->reason);
	exchange_answer_begin(exchange, delivery->status, delivery->reason, &headers);
}

static void deliver(void *context, const struct delivery *delivery)
{
	struct exchange *exchange = context;
	struct post *post = exchange->inspection;
	_cleanup_buffer_ struct buffer text = {};

	if (delivery->last) {
		post->call = NULL;
		exchange_note(exchange, delivery->detail, NULL);
	} else if (post->unread > UNREAD_MAX && rpc_kind(delivery->message) == RPC_NOTIFICATION) {
		post->unread = exchange_answer_write(exchange, "", 0, false);
		return;
	}
	if (!post->is_streaming && delivery->last)
		begin_answer(exchange, delivery, delivery->message ? "application/json" : NULL);
	else if (!post->is_streaming)
		begin_answer(exchange, delivery, "text/event-stream");
	post->is_streaming |= !delivery->last;
	if (delivery->message) {
		buffer_printf(&text, "%s", post->is_streaming ? "event: message\ndata: " : "");
		json_write(&text, delivery->message);
		buffer_printf(&text, "%s", post->is_streaming ? "\n\n" : "\n");
	}
	post->unread = exchange_answer_write(exchange, text.data ?: "", text.size, delivery->last);
}

static struct caller caller_of(struct exchange *exchange)
{
	const struct headers *headers = exchange->request;
	const char *session = headers_get(headers, "mcp-session-id");

	return (struct caller){
		.deliver = deliver,
		.context = exchange,
		.token = exchange->token,
		.port = exchange->port,
		.client = session ?: token_id(exchange->token),
		.session = session ?: "",
		.version = headers_get(headers, "mcp-protocol-version"),
		.thread = headers_get(headers, "corpoclaw-thread-id"),
		.traceparent = headers_get(headers, "traceparent"),
		.key = headers_get(headers, "idempotency-key"),
		.mirrored_method = headers_get(headers, "mcp-method"),
		.mirrored_name = headers_get(headers, "mcp-name"),
	};
}

/* A WebSocket anywhere on the host could be another way to the tools. */
static bool claims(const struct exchange *exchange)
{
	const Terms__ToolServer *server = exchange->route->terms->mcp;

	return server && (server->program || tools_path_is_near(server, exchange->path) ||
	                  headers_get(exchange->request, "sec-websocket-key"));
}

static enum step take_head(struct exchange *exchange)
{
	const char *path = exchange->route->terms->mcp->path;
	const struct caller caller = caller_of(exchange);

	if (strcmp(exchange->path, path) != 0) {
		exchange_refuse(exchange, 404, "request_not_allowed", "the tools of %s are at %s",
		                exchange->route->name, path);
	} else if (!strcmp(exchange->method, "POST")) {
		exchange->inspection = xcalloc(1, sizeof(struct post));
		return STEP_GO;
	} else if (!strcmp(exchange->method, "DELETE")) {
		gateway_end_session(gateway_named(exchange->route->name), &caller);
		exchange_answer(exchange, 200, NULL, NULL, "", 0);
	} else {
		/* To a GET, this is how MCP says that there is no stream outside a request. */
		exchange_answer(exchange, 405, NULL, NULL, "", 0);
	}
	return STEP_DONE;
}

static enum step take_body(struct exchange *exchange, struct buffer *data, bool last)
{
	struct post *post = exchange->inspection;
	struct caller caller;

	if (post->body.size + data->size > RPC_REQUEST_MAX || !gateway_hold((ssize_t)data->size)) {
		exchange_refuse(exchange, 413, "malformed",
		                "a message has at most %u MiB, and less while many are open",
		                RPC_REQUEST_MAX >> 20);
		return STEP_DONE;
	}
	buffer_append(&post->body, data->data, data->size);
	buffer_truncate(data, 0);
	if (!last)
		return STEP_GO;
	caller = caller_of(exchange);
	gateway_hold(-(ssize_t)post->body.size);
	post->call = call_open(gateway_named(exchange->route->name), &caller, post->body.data ?: "",
	                       post->body.size);
	buffer_free(&post->body);
	return STEP_WAIT;
}

static void end(struct exchange *exchange)
{
	struct post *post = exchange->inspection;

	if (!post)
		return;
	if (post->call)
		call_abandon(post->call);
	gateway_hold(-(ssize_t)post->body.size);
	buffer_free(&post->body);
	free(post);
}

const struct inspector tools_inspector = {
	.claims = claims,
	.request = take_head,
	.request_body = take_body,
	.end = end,
};
