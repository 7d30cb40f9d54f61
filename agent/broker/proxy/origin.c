/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/proxy/origin.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "agent/broker/proxy/locate.h"
#include "agent/broker/proxy/relayed.h"
#include "base/alloc.h"

#define LAST_ATTEMPT_MS 30000
#define IDLE_MS 30000
#define IDLE_MAX 64
#define ALPN "\x08http/1.1"

static SSL_CTX *anonymous, *identified;
static LIST_HEAD(, origin) idle;
static size_t idle_count;
static unsigned int era;
static bool is_relayed;

static SSL_CTX *make_context(void)
{
	SSL_CTX *context = conduit_context(TLS_client_method());

	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
	/* A `ca_file` may hold an intermediate. */
	X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
	X509_VERIFY_PARAM_set_hostflags(SSL_CTX_get0_param(context),
	                                X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS |
	                                        X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
	SSL_CTX_set_alpn_protos(context, (const uint8_t *)ALPN, strlen(ALPN));
	return context;
}

void origins_open(bool relayed)
{
	anonymous = make_context();
	is_relayed = relayed;
	/* Else the host could end a reply within an echoed secret, and read the first part. */
	if (relayed)
		SSL_CTX_clear_options(anonymous, SSL_OP_IGNORE_UNEXPECTED_EOF);
}

void origins_take_svid(const Broker__Svid *svid)
{
	BIO *chain = BIO_new_mem_buf(svid->chain.data, (int)svid->chain.len);
	BIO *secret = BIO_new_mem_buf(svid->key.data, (int)svid->key.len);
	X509 *leaf = chain ? PEM_read_bio_X509(chain, NULL, NULL, "") : NULL;
	EVP_PKEY *key = secret ? PEM_read_bio_PrivateKey(secret, NULL, NULL, "") : NULL;

	SSL_CTX_free(identified);
	identified = make_context();
	if (!leaf || !key || !SSL_CTX_use_cert_and_key(identified, leaf, key, NULL, 1))
		SSL_CTX_free(TAKE_PTR(identified));
	for (X509 *link; identified && (link = PEM_read_bio_X509(chain, NULL, NULL, ""));)
		SSL_CTX_add0_chain_cert(identified, link);
	X509_free(leaf);
	EVP_PKEY_free(key);
	BIO_free(chain);
	BIO_free(secret);
	ERR_clear_error();
	origins_retire();
}

static void destroy(struct origin *origin)
{
	if (!origin->wake) {
		LIST_REMOVE(origin, link);
		idle_count--;
	}
	if (origin->location)
		locate_cancel(origin->location);
	loop_timer_stop(&origin->timer);
	conduit_close(&origin->conduit);
	buffer_free(&origin->conduit.out);
	plan_release(origin->route->plan);
	free(origin);
}

void origins_retire(void)
{
	era++;
	while (!LIST_EMPTY(&idle))
		destroy(LIST_FIRST(&idle));
}

static void open_conduit(struct origin *origin, int fd)
{
	struct route *route = origin->route;
	SSL *ssl = SSL_new(route->terms->svid ? identified : anonymous);

	if (!ssl || !SSL_set1_verify_cert_store(ssl, route_roots(route)) ||
	    !X509_VERIFY_PARAM_set1_host(SSL_get0_param(ssl), route->message->name, 0) ||
	    !SSL_set_tlsext_host_name(ssl, route->message->name))
		abort();
	SSL_set_connect_state(ssl);
	conduit_open(&origin->conduit, fd, ssl);
	origin->conduit.clogged = true;
	conduit_rest(&origin->conduit);
}

/* `failure` is that of the attempt before. */
static void try_next(struct origin *origin, const char *failure)
{
	struct buffer queued = origin->conduit.out;

	origin->conduit.out = (struct buffer){};
	conduit_close(&origin->conduit);
	if (origin->route->terms->svid && !identified) {
		failure = "the broker has no SVID to show";
		origin->tried = origin->addresses.count;
	}
	while (!origin->conduit.ssl && origin->tried < origin->addresses.count) {
		struct address address = origin->addresses.items[origin->tried++];
		int fd = is_relayed ? relayed_dial(origin->route->message->name, origin->port)
		                    : location_connect(address, origin->port);

		if (fd < 0)
			failure = strerrordesc_np(-fd);
		else
			open_conduit(origin, fd);
	}
	origin->conduit.out = queued;
	if (origin->conduit.ssl) {
		loop_timer_start(&origin->timer, origin->tried < origin->addresses.count
		                                         ? ATTEMPT_MS
		                                         : LAST_ATTEMPT_MS);
		return;
	}
	loop_timer_stop(&origin->timer);
	origin->failure = relayed_failure(origin->route->message->name) ?: failure;
	origin->wake(origin->context);
}

static void located(void *context, const struct addresses *addresses, const char *failure)
{
	struct origin *origin = context;

	origin->location = NULL;
	origin->addresses = *addresses;
	try_next(origin, failure);
}

static void timer_due(void *context)
{
	struct origin *origin = context;

	if (origin->wake)
		try_next(origin, "connecting took too long");
	else
		destroy(origin);
}

static void conduit_woke(void *context)
{
	struct origin *origin = context;
	struct conduit *conduit = &origin->conduit;

	if (!conduit->secured) {
		const char *failure = conduit_handshake(conduit);

		if (failure) {
			try_next(origin, failure);
			return;
		}
		if (!conduit->secured) {
			conduit_rest(conduit);
			return;
		}
		loop_timer_stop(&origin->timer);
	}
	if (origin->wake)
		origin->wake(origin->context);
	else if (conduit_fill(conduit) || conduit->hung_up)
		destroy(origin);
}

struct origin *origin_get(struct route *route, uint16_t port, bool may_reuse,
                          void (*wake)(void *context), void *context)
{
	struct origin *origin = may_reuse ? LIST_FIRST(&idle) : NULL;

	while (origin && (origin->route != route || origin->port != port))
		origin = LIST_NEXT(origin, link);
	if (origin) {
		LIST_REMOVE(origin, link);
		idle_count--;
		loop_timer_stop(&origin->timer);
		origin->reused = true;
	} else {
		origin = xcalloc(1, sizeof(*origin));
		*origin = (struct origin){ .conduit = { .wake = conduit_woke, .context = origin },
			                   .route = route,
			                   .port = port,
			                   .era = era,
			                   .timer = { .due = timer_due, .context = origin } };
		origin->addresses.count = is_relayed;
		if (is_relayed)
			loop_timer_start(&origin->timer, 0);
		else
			origin->location = locate(route, located, origin);
		plan_hold(route->plan);
	}
	origin->wake = wake;
	origin->context = context;
	return origin;
}

bool origin_move(struct origin *origin)
{
	bool sent = origin->conduit.secured && conduit_flush(&origin->conduit);

	return (origin->conduit.secured && conduit_fill(&origin->conduit)) || sent;
}

void origin_rest(struct origin *origin)
{
	if (origin->conduit.secured)
		conduit_rest(&origin->conduit);
}

void origin_put(struct origin *origin, bool clean)
{
	struct conduit *conduit = &origin->conduit;

	if (clean)
		conduit_fill(conduit);
	if (!clean || conduit->in.size || conduit->out.size || conduit->ended || conduit->deaf ||
	    conduit->hung_up || origin->era != era || idle_count == IDLE_MAX) {
		destroy(origin);
		return;
	}
	origin->wake = NULL;
	LIST_INSERT_HEAD(&idle, origin, link);
	idle_count++;
	loop_timer_start(&origin->timer, IDLE_MS);
	conduit_rest(conduit);
}
