/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One client of the SSH agent protocol. It gets a signature only over a login, and only once it has
 * proved who the server is: OpenSSH's session-bind extension shows the host key's own signature
 * over the session's id, and the login has to carry that id.
 */
#pragma once

#include "agent/ssh/signature.h"
#include "schemas/broker.pb-c.h"

#define SSH_MESSAGE_MAX (16u << 10)

struct ssh_refusal {
	const char *reason; /* a word for the log; NULL if there is no refusal */
	const char *detail;
};

/* What a session needs of the broker. */
struct ssh_keeper {
	const Broker__Plan *plan;
	/* The route's private key, or NULL. */
	const char *(*key_text)(void *context, const Broker__Route *route, size_t *size);
	/* Has the last word on a route that the host key fits. */
	struct ssh_refusal (*object)(void *context, size_t route, const char *user);
	/* `route` is NULL if none fits the server. */
	void (*record)(void *context, const Broker__Route *route, const char *fingerprint,
	               const char *login, struct ssh_refusal refusal);
	void *context;
};

/* It starts zeroed. */
struct ssh_session {
	struct buffer host_key; /* empty until it is bound */
	struct buffer id;
	bool spoilt; /* by a false proof, a second one, or forwarding */
};

/* Takes one message, and appends the reply. Neither has its size in front. */
void ssh_session_serve(struct ssh_session *session, const struct ssh_keeper *keeper,
                       struct reader message, struct buffer *reply);
void ssh_session_free(struct ssh_session *session);
