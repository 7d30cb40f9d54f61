/* SPDX-License-Identifier: Apache-2.0 */
/* The API socket: one request on each connection. */
#include <sys/socket.h>

#include "agent/api/replies.h"
#include "agent/confine/confine.h"
#include "agent/daemon/daemon.h"
#include "agent/daemon/requests.h"
#include "base/alloc.h"
#include "base/text.h"

/* Connections that have not been handed to a supervisor, for each user but root. */
#define CONNECTIONS_PER_USER 64
#define USER_REQUEST_MAX (12u << 20)
#define FAREWELL_PATIENCE_MS 1000

void client_free(struct daemon *daemon, struct client *client)
{
	daemon_unwatch(daemon, &client->channel);
	channel_close(&client->channel);
	LIST_REMOVE(client, link);
	message_free(client->awaited);
	message_free(client->erasure);
	peer_free(&client->peer);
	free(client);
}

void client_answer(struct daemon *daemon, struct client *client, const Corpoclaw__Reply *reply)
{
	client->asked = true;
	if (channel_send(&client->channel, &reply->base) < 0 || !client->channel.out.size) {
		client_free(daemon, client);
		return;
	}
	message_free(TAKE_PTR(client->awaited));
	daemon_watch(daemon, &client->watch, &client->channel);
}

void client_refuse(struct daemon *daemon, struct client *client, const char *action,
                   const char *message)
{
	_cleanup_buffer_ struct buffer text = {};

	actions_log_refusal(daemon, &client->peer, action, message);
	text_escape_message(&text, message);
	client_answer(daemon, client, REPLY_FAILURE(text.data));
}

static void client_ready(struct daemon *daemon, struct watch *watch)
{
	_cleanup_message_ Corpoclaw__Request *request = NULL;
	struct client *client = (struct client *)watch;
	bool answering = client->channel.out.size;
	struct error err;
	int r;

	if (answering && channel_flush(&client->channel, 0) != -EAGAIN) {
		client_free(daemon, client);
		return;
	}
	r = channel_receive(&client->channel, &corpoclaw__request__descriptor, 0, (void *)&request);
	if (r == -EAGAIN)
		return;
	if (r == -EPIPE || client->asked) {
		client_free(daemon, client);
		return;
	}
	client->asked = true;
	r = r < 0 ? error_errno(&err, r, "cannot read the request")
	          : requests_serve(daemon, client, request, &err);
	if (r < 0)
		client_refuse(daemon, client, actions_word(request), err.message);
}

static int check_caller(const struct daemon *daemon, const struct peer *peer, struct error *err)
{
	const struct client *other;
	unsigned int connections = 0;

	if (peer->uid == 0)
		return 0;
	if (peer->uid >= SANDBOX_FIRST_ID && peer->uid <= HELPER_LAST_ID)
		return error_set(err, EPERM, "a sandbox may not call an agent");
	if (daemon->config.group && !peer_in_group(peer, daemon->config.group))
		return error_set(err, EPERM,
		                 "this agent serves only root and the group '%s'; use sudo, or "
		                 "join it and log in again",
		                 daemon->config.group);
	LIST_FOREACH(other, &daemon->clients, link)
		connections += other->peer.uid == peer->uid;
	if (connections > CONNECTIONS_PER_USER)
		return error_set(err, EMFILE, "%s has more than %d calls open", peer->name,
		                 CONNECTIONS_PER_USER);
	return 0;
}

void clients_accept(struct daemon *daemon)
{
	int fd = accept4(daemon->listen_fd, NULL, NULL, SOCK_CLOEXEC), r;
	struct client *client;
	struct error err;

	if (fd < 0)
		return;
	client = xcalloc(1, sizeof(*client));
	client->watch.ready = client_ready;
	client->channel.fd = fd;
	LIST_INSERT_HEAD(&daemon->clients, client, link);
	r = peer_of_socket(fd, &client->peer);
	r = r < 0 ? error_errno(&err, r, "cannot tell who is calling")
	          : check_caller(daemon, &client->peer, &err);
	if (r < 0) {
		client_refuse(daemon, client, "call", err.message);
		return;
	}
	client->channel.receive_max = client->peer.uid ? USER_REQUEST_MAX : 0;
	daemon_watch(daemon, &client->watch, &client->channel);
	/* Served at once if it can be, so that a burst of honest calls does not count as open. */
	client_ready(daemon, &client->watch);
}

/* `agent stop` is answered last of all, with the sandboxes that run on. */
void clients_close_all(struct daemon *daemon, const char *warning)
{
	struct client *client;

	while ((client = LIST_FIRST(&daemon->clients))) {
		if (client->awaits_stop)
			sandbox_requests_send_running(daemon, client, warning ?: "");
		channel_flush(&client->channel, client->peer.uid ? 0 : FAREWELL_PATIENCE_MS);
		client_free(daemon, client);
	}
}
