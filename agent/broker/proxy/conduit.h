/* SPDX-License-Identifier: Apache-2.0 */
/* A TLS connection that never blocks, with a queue each way. */
#pragma once

#include <openssl/ssl.h>
#include <stdbool.h>

#include "agent/broker/proxy/loop.h"
#include "base/buffer.h"

/* Nothing more is read into a queue of this size, and whoever fills `out` stops at it too. */
#define CONDUIT_WINDOW (64u << 10)

struct conduit {
	struct loop_watch watch;
	void (*wake)(void *context); /* something may have changed */
	void *context;
	SSL *ssl;
	struct buffer in, out;
	bool secured;  /* the handshake is over */
	bool readable; /* as far as we know */
	bool clogged;  /* the socket takes no more for now */
	bool ended;    /* nothing follows `in` */
	bool cut;      /* and that was not the peer's own word, or a FIN */
	bool deaf;     /* nothing more can be sent */
	bool leaving;  /* the peer has closed its side, though not all may have been read */
	bool hung_up;
	bool shut;
};

/* Settings that both sides share. */
SSL_CTX *conduit_context(const SSL_METHOD *method);
/* Takes both. `wake` and `context` are set already. */
void conduit_open(struct conduit *conduit, int fd, SSL *ssl);
/* NULL while it is under way or has succeeded; else why it failed. */
const char *conduit_handshake(struct conduit *conduit);
/* These two return whether anything changed. */
bool conduit_fill(struct conduit *conduit);
bool conduit_flush(struct conduit *conduit);
/* Says that nothing follows, if all has been sent. */
void conduit_shut(struct conduit *conduit);
/* Before going back to the loop. */
void conduit_rest(struct conduit *conduit);
/* May be repeated, and called on a zeroed one. */
void conduit_close(struct conduit *conduit);

static inline bool conduit_has_room(const struct conduit *conduit)
{
	return conduit->out.size < CONDUIT_WINDOW;
}
