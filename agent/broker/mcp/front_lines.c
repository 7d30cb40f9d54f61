/* SPDX-License-Identifier: Apache-2.0 */
/* A client that speaks stdio, through `corpoclaw mcp`. Its first line is "NAME TOKEN". */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "agent/broker/mcp/gateway.h"
#include "agent/broker/mcp/lines.h"
#include "agent/broker/mcp/rpc.h"
#include "base/alloc.h"

#define CLIENTS_MAX 32
#define CLIENT_CALLS_MAX 64
#define UNREAD_MAX (1U << 20) /* past it, nothing is read, and notifications are dropped */
#define UNREAD_FATAL (64U << 20)
#define GREETING_MS 30000

struct pending {
	struct client *client;
	struct call *call;
	LIST_ENTRY(pending) link;
};

struct client {
	struct loop_watch watch;
	struct loop_timer nudge, patience;
	struct line_reader reader;
	struct line_writer writer;
	struct gateway *gateway;
	struct token *token;
	uint16_t port;
	char name[24], version[11];
	char *session;
	LIST_HEAD(, pending) open_calls;
	size_t open_count;
	struct pending *barrier; /* what follows it must not overtake it */
	bool has_ended, is_refused;
};

static size_t client_count;

static struct caller caller_of(const struct client *client)
{
	return (struct caller){ .token = client->token,
		                .port = client->port,
		                .client = client->name,
		                .session = client->session ?: "",
		                .version = client->version,
		                .unchecked = true };
}

static void client_close(void *context)
{
	struct client *client = context;
	const struct caller caller = caller_of(client);

	for (struct pending *pending = LIST_FIRST(&client->open_calls), *next; pending;
	     pending = next) {
		next = LIST_NEXT(pending, link);
		call_abandon(pending->call);
		free(pending);
	}
	if (client->gateway)
		gateway_end_session(client->gateway, &caller);
	loop_want(&client->watch, 0);
	loop_timer_stop(&client->nudge);
	loop_timer_stop(&client->patience);
	closep(&client->watch.fd);
	buffer_free(&client->reader.bytes);
	buffer_free(&client->writer.bytes);
	token_freep(&client->token);
	free(client->session);
	free(client);
	client_count--;
}

static void note_session(struct client *client, const struct delivery *delivery)
{
	const json_t *result = json_object_get(delivery->message, "result");
	const char *version = json_plain_string(json_object_get(result, "protocolVersion"));

	if (!rpc_is_version(version))
		return;
	memcpy(client->version, version, sizeof(client->version));
	free(client->session);
	client->session = xstrdup(delivery->session ?: "");
}

static void deliver(void *context, const struct delivery *delivery)
{
	struct pending *pending = context;
	struct client *client = pending->client;
	enum rpc_kind asked = rpc_kind(call_message(pending->call));
	bool is_unwanted = delivery->last ? asked == RPC_NOTIFICATION || asked == RPC_RESPONSE
	                                  : line_writer_waiting(&client->writer) > UNREAD_MAX &&
	                                            rpc_kind(delivery->message) == RPC_NOTIFICATION;

	if (delivery->message && !is_unwanted &&
	    line_writer_waiting(&client->writer) <= UNREAD_FATAL)
		line_writer_add(&client->writer, delivery->message);
	client->is_refused |= line_writer_waiting(&client->writer) > UNREAD_FATAL;
	loop_timer_start(&client->nudge, 0);
	if (!delivery->last)
		return;
	if (rpc_is(call_message(pending->call), "initialize"))
		note_session(client, delivery);
	if (client->barrier == pending)
		client->barrier = NULL;
	client->open_count--;
	LIST_REMOVE(pending, link);
	free(pending);
}

static void take_message(struct client *client, const char *line, size_t size)
{
	struct pending *pending = xcalloc(1, sizeof(*pending));
	struct caller caller = caller_of(client);

	caller.deliver = deliver;
	caller.context = pending;
	pending->client = client;
	pending->call = call_open(client->gateway, &caller, line, size);
	LIST_INSERT_HEAD(&client->open_calls, pending, link);
	client->open_count++;
	if (rpc_kind(call_message(pending->call)) != RPC_REQUEST ||
	    rpc_is(call_message(pending->call), "initialize"))
		client->barrier = pending;
}

/* NULL, or why not. */
static const char *admit(struct client *client, const char *name, const char *token)
{
	const struct plan *plan = plan_current();
	const struct route *route = NULL;

	for (size_t i = 0; i < plan->message->n_routes; i++)
		if (plan->routes[i].terms->mcp && !strcasecmp(plan->routes[i].message->name, name))
			route = route ?: &plan->routes[i];
	if (!route || !route_is_open(route))
		return "the policy has no tool server of that name, or no longer";
	client->gateway = gateway_named(route->message->name);
	if (token_open(token, strlen(token), plan->message->token_key.data, &client->token, NULL) <
	    0)
		return "$" TOKEN_VARIABLE " does not hold a token of this sandbox's";
	client->port = route->message->ports[0];
	return gateway_objection(route, client->token, NULL, NULL)
	               ? "the token has expired, is revoked, or is for other hosts"
	               : NULL;
}

static void take_greeting(struct client *client, char *line)
{
	const char *name = strsep(&line, " "), *why = admit(client, name, line ?: "");

	buffer_printf(&client->writer.bytes, "%s%s\n", why ? "refused: " : "ok", why ?: "");
	client->is_refused = why;
	if (why)
		gateway_log_refusal(client->gateway ? client->gateway->name : "", why);
	else
		loop_timer_stop(&client->patience);
}

static bool takes_more(const struct client *client)
{
	return !client->is_refused && !client->barrier && client->open_count < CLIENT_CALLS_MAX &&
	       line_writer_waiting(&client->writer) <= UNREAD_MAX;
}

static void serve(void *context)
{
	struct client *client = context;
	bool is_alive = line_writer_flush(&client->writer, client->watch.fd);
	char *line;
	size_t size;

	while (is_alive && takes_more(client) &&
	       (line = line_reader_next(&client->reader, &size))) {
		if (client->gateway)
			take_message(client, line, size);
		else
			take_greeting(client, line);
	}
	if (takes_more(client) && line_reader_waiting(&client->reader) > RPC_REQUEST_MAX) {
		json_auto_t *error =
			rpc_error(NULL, RPC_INVALID_REQUEST,
		                  rpc_words("a message has at most %u MiB", RPC_REQUEST_MAX >> 20));

		line_writer_add(&client->writer, error);
		client->is_refused = true;
	}
	if (!is_alive || !line_writer_flush(&client->writer, client->watch.fd) ||
	    client->is_refused)
		return client_close(client);
	if (client->has_ended && takes_more(client) && !client->open_count &&
	    !line_writer_waiting(&client->writer))
		return client_close(client);
	loop_want(&client->watch, EPOLLERR |
	                                  (takes_more(client) && !client->has_ended ? EPOLLIN : 0) |
	                                  (line_writer_waiting(&client->writer) ? EPOLLOUT : 0));
}

static void on_socket(void *context, uint32_t events)
{
	struct client *client = context;
	ssize_t count =
		events & EPOLLIN ? line_reader_fill(&client->reader, client->watch.fd) : -EAGAIN;

	if ((count < 0 && count != -EAGAIN) || (events & (EPOLLERR | EPOLLHUP)))
		return client_close(client);
	/* What was asked is still answered: a script may have closed its pipe at once. */
	if (!count) {
		client->has_ended = true;
		buffer_append(&client->reader.bytes, "\n", 1);
	}
	serve(client);
}

void tools_accept(int fd, _unused_ uint16_t port)
{
	static unsigned int last_number;
	struct client *client;

	if (client_count >= CLIENTS_MAX)
		return closep(&fd);
	client_count++;
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	client = xcalloc(1, sizeof(*client));
	*client = (struct client){ .watch = { .ready = on_socket, .context = client, .fd = fd },
		                   .nudge = { .due = serve, .context = client },
		                   .patience = { .due = client_close, .context = client } };
	snprintf(client->name, sizeof(client->name), "stdio-%u", ++last_number);
	loop_timer_start(&client->patience, GREETING_MS);
	serve(client);
}
