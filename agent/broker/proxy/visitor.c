/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/proxy/visitor.h"

#include "agent/broker/proxy/authority.h"
#include "base/alloc.h"

#define VISITORS_MAX 256
#define ROUNDS_MAX 16 /* then the others have their turn */
#define HEAD_MS 30000 /* also for the handshake */
#define IDLE_MS 300000
#define SILENCE_MS 900000    /* a model may think for ten minutes before its first byte */
#define HALF_CLOSED_MS 60000 /* such a client has most likely gone */
#define LINGER_MS 5000
#define ALPN "\x08http/1.1\x08http/1.0"

static SSL_CTX *server;
static LIST_HEAD(, visitor) visitors;
static size_t visitor_count;

static int choose_certificate(SSL *ssl, int *alert, _unused_ void *context)
{
	const char *name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
	struct visitor *visitor = SSL_get_app_data(ssl);
	const struct route *route = name ? plan_find(name, visitor->port) : NULL;

	free(visitor->name);
	visitor->name = xstrdup(route ? route->message->name : name ?: "");
	if (route && authority_dress(ssl, route->message->name))
		return SSL_TLSEXT_ERR_OK;
	*alert = SSL_AD_UNRECOGNIZED_NAME;
	return SSL_TLSEXT_ERR_ALERT_FATAL;
}

static int choose_protocol(_unused_ SSL *ssl, const uint8_t **out, uint8_t *out_size,
                           const uint8_t *offer, unsigned int size, _unused_ void *context)
{
	int r = SSL_select_next_proto((uint8_t **)out, out_size, (const uint8_t *)ALPN,
	                              strlen(ALPN), offer, size);

	return r == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

void visitors_open(void)
{
	server = conduit_context(TLS_server_method());
	/* Each connection proves its name anew. */
	SSL_CTX_set_options(server, SSL_OP_NO_TICKET);
	SSL_CTX_set_num_tickets(server, 0);
	SSL_CTX_set_tlsext_servername_callback(server, choose_certificate);
	SSL_CTX_set_alpn_select_cb(server, choose_protocol, NULL);
}

static void part(struct visitor *visitor)
{
	visitor->pumping = true;
	if (visitor->visit)
		visit_end(TAKE_PTR(visitor->visit));
	loop_timer_stop(&visitor->patience);
	loop_timer_stop(&visitor->nudge);
	conduit_close(&visitor->conduit);
	LIST_REMOVE(visitor, link);
	visitor_count--;
	token_freep(&visitor->token);
	free(visitor->token_text);
	free(visitor->name);
	free(visitor);
}

static void begin_visit(struct visitor *visitor)
{
	struct visit *visit = visitor->visit = xcalloc(1, sizeof(*visit));

	visit->visitor = visitor;
	visit->started_ns = loop_now_ns();
	loop_timer_start(&visitor->patience, HEAD_MS);
}

static bool take_round(struct visitor *visitor)
{
	struct conduit *conduit = &visitor->conduit;
	bool moved = conduit_fill(conduit);

	if (!visitor->visit && !visitor->closing && conduit->in.size && conduit_has_room(conduit))
		begin_visit(visitor);
	if (visitor->visit)
		moved |= visit_advance(visitor->visit);
	if (visitor->visit && visitor->visit->stage == STAGE_OVER) {
		visit_end(TAKE_PTR(visitor->visit));
		loop_timer_start(&visitor->patience, IDLE_MS);
		moved = true;
	}
	/* Closing with bytes unread would reset the connection, and could destroy the reply. */
	if (!visitor->visit && visitor->closing)
		buffer_truncate(&conduit->in, 0);
	return conduit_flush(conduit) || moved;
}

static bool is_finished(const struct visitor *visitor)
{
	const struct conduit *conduit = &visitor->conduit;

	if (conduit->deaf || conduit->hung_up)
		return true;
	return !visitor->visit && !conduit->out.size && (conduit->ended || visitor->broken);
}

static void pump(void *context)
{
	struct visitor *visitor = context;
	struct conduit *conduit = &visitor->conduit;
	const char *failure = conduit->secured ? NULL : conduit_handshake(conduit);
	int rounds = 0;

	if (failure) {
		/* A connection that says nothing asks for nothing. */
		if (BIO_number_read(SSL_get_rbio(conduit->ssl)))
			visitor_log_refusal(visitor, "handshake", failure);
		part(visitor);
		return;
	}
	visitor->pumping = true;
	while (conduit->secured && rounds < ROUNDS_MAX && take_round(visitor))
		rounds++;
	visitor->pumping = false;
	if (rounds == ROUNDS_MAX) {
		visitor_nudge(visitor);
	} else if (is_finished(visitor)) {
		if (!visitor->visit && !visitor->broken)
			conduit_shut(conduit);
		part(visitor);
		return;
	}
	if (visitor->visit) {
		trip_rest(&visitor->visit->trip);
		if (rounds && visitor->visit->stage != STAGE_HEAD)
			loop_timer_start(&visitor->patience,
			                 conduit->ended ? HALF_CLOSED_MS : SILENCE_MS);
	} else if (visitor->closing && !visitor->broken && !conduit->shut) {
		conduit_shut(conduit);
		loop_timer_start(&visitor->patience, conduit->shut ? LINGER_MS : IDLE_MS);
	}
	conduit_rest(conduit);
}

void visitor_nudge(struct visitor *visitor)
{
	if (!visitor->pumping)
		loop_timer_start(&visitor->nudge, 0);
}

static void lose_patience(void *context)
{
	struct visitor *visitor = context;
	struct visit *visit = visitor->visit;

	if (!visitor->conduit.secured)
		visitor_log_refusal(visitor, "timeout", "the handshake took more than 30 seconds");
	if (!visit) {
		part(visitor);
		return;
	}
	/* An approval has a limit of its own. */
	if (visit->waiting || visit->stage == STAGE_ANSWERING) {
		loop_timer_start(&visitor->patience, SILENCE_MS);
		return;
	}
	if (visit->stage == STAGE_HEAD)
		refusal_deny(&visit->trip.refusal, 408, "timeout",
		             "the head took more than 30 seconds");
	else
		refusal_fail(&visit->trip.refusal, 504, "timeout",
		             "nothing has moved for too long");
	pump(visitor);
}

void visitor_welcome(int fd, uint16_t port)
{
	struct visitor *visitor = xcalloc(1, sizeof(*visitor));

	*visitor = (struct visitor){ .conduit = { .wake = pump, .context = visitor },
		                     .port = port,
		                     .patience = { .due = lose_patience, .context = visitor },
		                     .nudge = { .due = pump, .context = visitor } };
	conduit_open(&visitor->conduit, fd, SSL_new(server));
	LIST_INSERT_HEAD(&visitors, visitor, link);
	if (++visitor_count > VISITORS_MAX) {
		visitor_log_refusal(visitor, "too_many", "256 connections are open already");
		part(visitor);
		return;
	}
	SSL_set_app_data(visitor->conduit.ssl, visitor);
	SSL_set_accept_state(visitor->conduit.ssl);
	loop_timer_start(&visitor->patience, HEAD_MS);
	conduit_rest(&visitor->conduit);
}

void visitors_review(void)
{
	for (struct visitor *visitor = LIST_FIRST(&visitors), *next; visitor; visitor = next) {
		next = LIST_NEXT(visitor, link);
		if (visitor->visit && visitor->visit->stage != STAGE_HEAD &&
		    !visit_is_still_allowed(visitor->visit))
			pump(visitor);
	}
}

void visitors_dismiss(void)
{
	while (!LIST_EMPTY(&visitors))
		part(LIST_FIRST(&visitors));
}
