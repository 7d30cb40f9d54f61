/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/ssh/door.h"

#include <sys/socket.h>

#include "agent/broker/envelope.h"
#include "agent/broker/proxy/loop.h"
#include "agent/broker/proxy/monitor.h"
#include "agent/broker/proxy/plan.h"
#include "agent/broker/proxy/secrets.h"
#include "agent/broker/ssh/session.h"
#include "base/alloc.h"

#define CLIENTS_MAX 64
#define SIZE_BYTES 4

struct ssh_client {
	struct loop_watch watch;
	struct buffer in; /* one message at most */
	struct token *token;
	struct ssh_session session;
};

static unsigned int client_count;

static const char *key_text(_unused_ void *context, const Broker__Route *route, size_t *size)
{
	const struct buffer *value = secret_value(route->secret);

	*size = value ? value->size : 0;
	return value ? value->data : NULL;
}

/* To a token, a login is the request "SSH /USER". */
static struct ssh_refusal object(void *context, size_t index, const char *user)
{
	const struct ssh_client *client = context;
	const struct route *route = &plan_current()->routes[index];
	_cleanup_free_ char *path = xasprintf("/%s", user);
	struct deed deed = route_deed(route);
	const char *objection;

	if (!route_is_open(route))
		return (struct ssh_refusal){ "narrowed", "the sandbox's egress has been narrowed" };
	deed.method = "SSH";
	deed.path = path;
	objection = token_objection(client->token, &deed);
	return (struct ssh_refusal){ objection ? "token_scope" : NULL, objection };
}

static void record(_unused_ void *context, const Broker__Route *route, const char *fingerprint,
                   const char *login, struct ssh_refusal refusal)
{
	Corpoclaw__CredentialUse use = CORPOCLAW__CREDENTIAL_USE__INIT;
	Corpoclaw__Decision decision = CORPOCLAW__DECISION__INIT;
	_cleanup_buffer_ struct buffer detail = {};

	buffer_printf(&detail, "%s%s%s", login, refusal.reason ? ": " : "", refusal.detail ?: "");
	decision.verdict = refusal.reason ? CORPOCLAW__VERDICT__VERDICT_DENY
	                                  : CORPOCLAW__VERDICT__VERDICT_ALLOW;
	decision.reason = (char *)(refusal.reason ?: "rule");
	decision.rule = route ? route->rule : "";
	use.decision = &decision;
	use.kind = "ssh_key";
	use.action = "sign";
	use.subject = (char *)fingerprint;
	use.detail = (ProtobufCBinaryData){ detail.size, (uint8_t *)detail.data };
	monitor_report(BROKER_REPORT(CREDENTIAL, .credential = &use));
}

static bool take_token(struct ssh_client *client, struct reader text)
{
	if (token_open((const char *)text.next, text.left, plan_current()->message->token_key.data,
	               &client->token, NULL) == 0)
		return true;
	record(NULL, NULL, "", "", (struct ssh_refusal){ "bad_token", "not this sandbox's token" });
	return false;
}

/* A client that waits for each reply always has room for the next. */
static bool answer(struct ssh_client *client, struct reader message)
{
	const struct ssh_keeper keeper = { plan_current()->message, key_text, object, record,
		                           client };
	_cleanup_buffer_ struct buffer reply = {}, framed = {};

	ssh_session_serve(&client->session, &keeper, message, &reply);
	ssh_put_string(&framed, reply.data, reply.size);
	return send(client->watch.fd, framed.data, framed.size, MSG_NOSIGNAL) ==
	       (ssize_t)framed.size;
}

static size_t bytes_missing(const struct buffer *in)
{
	struct reader reader = reader_of(in->data, in->size);

	return SIZE_BYTES + reader_number(&reader, SIZE_BYTES) - in->size;
}

static bool hear(struct ssh_client *client)
{
	static uint8_t bytes[SSH_MESSAGE_MAX];
	struct buffer *in = &client->in;
	size_t missing = bytes_missing(in);
	struct reader message;
	ssize_t size;

	if (missing > sizeof(bytes))
		return false;
	size = recv(client->watch.fd, bytes, missing, 0);
	if (size <= 0)
		return size < 0 && errno == EAGAIN;
	buffer_append(in, bytes, size);
	if (bytes_missing(in))
		return true;
	message = reader_of(in->data + SIZE_BYTES, in->size - SIZE_BYTES);
	if (!(client->token ? answer(client, message) : take_token(client, message)))
		return false;
	buffer_truncate(in, 0);
	return true;
}

static void on_input(void *context, _unused_ uint32_t events)
{
	struct ssh_client *client = context;

	if (hear(client))
		return;
	loop_want(&client->watch, 0);
	close(client->watch.fd);
	buffer_free(&client->in);
	token_freep(&client->token);
	ssh_session_free(&client->session);
	free(client);
	client_count--;
}

void ssh_door_welcome(int fd, _unused_ uint16_t port)
{
	struct ssh_client *client;

	if (client_count == CLIENTS_MAX) {
		record(NULL, NULL, "", "", (struct ssh_refusal){ "too_many", "too many clients" });
		close(fd);
		return;
	}
	client_count++;
	client = xcalloc(1, sizeof(*client));
	client->watch = (struct loop_watch){ .ready = on_input, .context = client, .fd = fd };
	loop_want(&client->watch, EPOLLIN);
}
