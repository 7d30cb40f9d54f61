/* SPDX-License-Identifier: Apache-2.0 */
/* A stdio server. It takes itself to have one client, and all of the sandbox's share it. */
#include "agent/broker/mcp/call.h"
#include "agent/broker/mcp/lines.h"
#include "base/alloc.h"

#define QUEUED_MAX (16U << 20)
#define LAST_WORDS_MAX 512

struct pipes {
	struct gateway *gateway;
	struct loop_watch input, output, errors; /* the server's */
	struct line_writer writer;
	struct line_reader reader;
	struct buffer last_words; /* the end of its standard error */
	char *failure;
	json_t *greeting; /* its answer to `initialize`, which some servers give only once */
	bool is_initialized;
};

static void shut(struct loop_watch *watch)
{
	if (watch->fd >= 0)
		loop_want(watch, 0);
	closep(&watch->fd);
}

static void on_errors(void *context, _unused_ uint32_t events)
{
	struct pipes *pipes = context;
	struct buffer *words = &pipes->last_words;
	char piece[65536];
	ssize_t count = read(pipes->errors.fd, piece, sizeof(piece));

	if (!count || (count < 0 && errno != EAGAIN))
		shut(&pipes->errors);
	buffer_append(words, piece, MAX(count, 0));
	if (words->size > LAST_WORDS_MAX)
		buffer_drop_front(words, words->size - LAST_WORDS_MAX);
}

static void give_up(struct pipes *pipes, const char *why)
{
	struct call *call;

	on_errors(pipes, 0);
	pipes->failure = xasprintf("%s\n%s", why, pipes->last_words.data ?: "");
	shut(&pipes->input);
	shut(&pipes->output);
	buffer_free(&pipes->reader.bytes);
	buffer_free(&pipes->writer.bytes);
	TAILQ_FOREACH(call, &pipes->gateway->calls, link)
		if (call->leg.open && call->is_stdio)
			leg_end(call, NULL, pipes->failure);
}

static void on_input(void *context, _unused_ uint32_t events)
{
	struct pipes *pipes = context;

	if (line_writer_flush(&pipes->writer, pipes->input.fd))
		loop_want(&pipes->input, line_writer_waiting(&pipes->writer) ? EPOLLOUT : 0);
	else
		give_up(pipes, "the server has ended");
}

void pipes_tell(struct pipes *pipes, const json_t *message)
{
	if (pipes->failure || line_writer_waiting(&pipes->writer) > QUEUED_MAX)
		return;
	line_writer_add(&pipes->writer, message);
	loop_want(&pipes->input, EPOLLOUT);
}

static void greet(struct call *call, const json_t *greeting)
{
	/* The server has no sessions, but an HTTP client needs one to keep its ids to itself. */
	call->leg.session = xstrdup(call->id);
	leg_end(call, json_deep_copy(greeting), NULL);
}

static bool take_upload(struct route *route, const json_t *message)
{
	_cleanup_buffer_ struct buffer text = {};

	if (!route->terms->upload_bytes)
		return true;
	json_write(&text, message);
	if (!account_may_upload(route->account, route->terms, text.size))
		return false;
	route->account->uploaded += text.size;
	return true;
}

void pipes_start(struct call *call, struct route *route, const json_t *message)
{
	struct pipes *pipes = call->gateway->pipes;
	bool initializes = rpc_is(message, "notifications/initialized");

	call->leg.unsent =
		!pipes || pipes->failure || line_writer_waiting(&pipes->writer) > QUEUED_MAX;
	if (call->leg.unsent)
		return leg_end(call, NULL,
		               pipes && pipes->failure ? pipes->failure
		                                       : "the server takes no requests");
	if (!take_upload(route, message)) {
		call->leg.unsent = true;
		call->leg.denial = "upload_budget";
		return leg_end(call, NULL, "this would pass the rule's budget for uploads");
	}
	if (pipes->greeting && rpc_is(message, "initialize"))
		return greet(call, pipes->greeting);
	if (!initializes || !pipes->is_initialized)
		pipes_tell(pipes, message);
	pipes->is_initialized |= initializes;
	if (!call->leg.id)
		leg_end(call, NULL, NULL);
}

/* A message that names no request goes to a call only if it can be no other's. */
static struct call *owner_of(const struct pipes *pipes, const json_t *message)
{
	const json_t *id =
		rpc_meta(message, META_SUBSCRIPTION) ?: rpc_param(message, "progressToken");
	struct call *call, *found = NULL;

	if (rpc_kind(message) == RPC_RESPONSE)
		id = json_object_get(message, "id") ?: json_null();
	TAILQ_FOREACH(call, &pipes->gateway->calls, link) {
		if (!call->leg.open || !call->is_stdio)
			continue;
		if (id && json_integer_value(id) == call->leg.id)
			return call;
		if (id || rpc_is(call->request, "subscriptions/listen"))
			continue;
		if (found)
			return NULL;
		found = call;
	}
	return found;
}

/* It may have been an answer, and its caller would wait for ever. */
static void fail_calls(struct pipes *pipes, const struct error *err)
{
	_cleanup_free_ char *why = xasprintf("the server's JSON is bad at %s", err->message);
	struct call *call;

	TAILQ_FOREACH(call, &pipes->gateway->calls, link)
		if (call->leg.open && call->is_stdio &&
		    !rpc_is(call->request, "subscriptions/listen"))
			leg_end(call, NULL, why);
}

static void take_line(struct pipes *pipes, const char *line, size_t size)
{
	struct error err;
	json_auto_t *message = rpc_read(line, size, &err);
	enum rpc_kind kind = rpc_kind(message);
	struct call *call = owner_of(pipes, message);

	/* Servers do print other things there. */
	if (!message && *line == '{' && strstr(line, "\"jsonrpc\""))
		fail_calls(pipes, &err);
	if (kind == RPC_REQUEST || kind == RPC_NOTIFICATION)
		call_hear(pipes->gateway, call, message);
	if (kind != RPC_RESPONSE || !call)
		return;
	if (!rpc_is(call->request, "initialize") || !json_object_get(message, "result"))
		return leg_end(call, json_incref(message), NULL);
	pipes->greeting = pipes->greeting ?: json_incref(message);
	greet(call, message);
}

static void on_output(void *context, _unused_ uint32_t events)
{
	struct pipes *pipes = context;
	ssize_t count = line_reader_fill(&pipes->reader, pipes->output.fd);
	const char *line;
	size_t size;

	while ((line = line_reader_next(&pipes->reader, &size)))
		take_line(pipes, line, size);
	if (count <= 0 && count != -EAGAIN)
		give_up(pipes, "the server has ended");
	else if (line_reader_waiting(&pipes->reader) > RPC_REPLY_MAX)
		give_up(pipes, "the server was cut off for a message of over 16 MiB");
}

void tools_attach(const char *name, int input, int output, int errors)
{
	struct pipes *pipes = xcalloc(1, sizeof(*pipes));

	*pipes = (struct pipes){ .gateway = gateway_named(name),
		                 .input = { .ready = on_input, .context = pipes, .fd = input },
		                 .output = { .ready = on_output, .context = pipes, .fd = output },
		                 .errors = { .ready = on_errors, .context = pipes, .fd = errors } };
	pipes->gateway->pipes = pipes;
	loop_want(&pipes->output, EPOLLIN);
	loop_want(&pipes->errors, EPOLLIN);
}
