/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/proxy/conduit.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <sys/socket.h>

#define RECORD_SIZE (16u << 10)

SSL_CTX *conduit_context(const SSL_METHOD *method)
{
	SSL_CTX *context = SSL_CTX_new(method);

	if (!context)
		abort();
	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	/* HTTP's framing shows a cut-off body, and many servers end without close_notify. */
	SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
	SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_NO_AUTO_CHAIN |
	                                  SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_read_ahead(context, 1);
	return context;
}

static void socket_ready(void *context, uint32_t events)
{
	struct conduit *conduit = context;

	conduit->hung_up |= !!(events & (EPOLLERR | EPOLLHUP));
	conduit->leaving |= !!(events & EPOLLRDHUP);
	conduit->readable |= conduit->hung_up || events & EPOLLIN;
	conduit->clogged &= !conduit->hung_up && !(events & EPOLLOUT);
	conduit->wake(conduit->context);
}

void conduit_open(struct conduit *conduit, int fd, SSL *ssl)
{
	*conduit = (struct conduit){
		.watch = { .ready = socket_ready, .context = conduit, .fd = fd },
		.wake = conduit->wake,
		.context = conduit->context,
		.ssl = ssl,
	};
	if (!ssl || !SSL_set_fd(ssl, fd))
		abort();
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	/* So that little is left to leave when the broker is stopped. */
	setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){ CONDUIT_WINDOW }, sizeof(int));
}

/* Whether the call that returned `result` only has to be repeated later. */
static bool must_wait(struct conduit *conduit, int result)
{
	int cause = SSL_get_error(conduit->ssl, result);

	conduit->clogged |= cause == SSL_ERROR_WANT_WRITE;
	conduit->readable &= cause != SSL_ERROR_WANT_READ;
	return !conduit->hung_up && (cause == SSL_ERROR_WANT_READ || cause == SSL_ERROR_WANT_WRITE);
}

const char *conduit_handshake(struct conduit *conduit)
{
	const char *reason;
	int r;

	ERR_clear_error();
	errno = 0;
	r = SSL_do_handshake(conduit->ssl);
	conduit->secured = r == 1;
	conduit->readable |= conduit->secured;
	if (conduit->secured || must_wait(conduit, r))
		return NULL;
	if (SSL_get_verify_result(conduit->ssl) != X509_V_OK)
		reason = X509_verify_cert_error_string(SSL_get_verify_result(conduit->ssl));
	else
		reason = ERR_reason_error_string(ERR_peek_error());
	ERR_clear_error();
	return reason ?: (errno ? strerrordesc_np(errno) : "the connection was closed");
}

bool conduit_fill(struct conduit *conduit)
{
	struct buffer *in = &conduit->in;
	size_t before = in->size;

	while (conduit->readable && !conduit->ended && in->size < CONDUIT_WINDOW) {
		char record[RECORD_SIZE];
		int r = SSL_read(conduit->ssl, record, sizeof(record));

		if (r <= 0 && must_wait(conduit, r))
			break;
		if (r <= 0) {
			conduit->ended = conduit->leaving = true;
			conduit->cut = SSL_get_error(conduit->ssl, r) != SSL_ERROR_ZERO_RETURN;
			conduit->deaf |= conduit->cut;
			ERR_clear_error();
			return true;
		}
		buffer_append(in, record, r);
		/* The loop tells of what the socket still has, which saves a read that fails. */
		conduit->readable =
			r == sizeof(record) || SSL_has_pending(conduit->ssl) || conduit->hung_up;
	}
	return in->size != before;
}

bool conduit_flush(struct conduit *conduit)
{
	struct buffer *out = &conduit->out;
	size_t sent = 0;

	while (sent < out->size && !conduit->clogged && !conduit->deaf) {
		int r = SSL_write(conduit->ssl, out->data + sent,
		                  (int)MIN(out->size - sent, RECORD_SIZE));

		if (r > 0) {
			sent += r;
		} else if (must_wait(conduit, r)) {
			break;
		} else {
			conduit->deaf = true;
			ERR_clear_error();
		}
	}
	if (conduit->deaf)
		sent = out->size;
	buffer_drop_front(out, sent);
	return sent;
}

void conduit_shut(struct conduit *conduit)
{
	if (conduit->shut || conduit->out.size)
		return;
	if (!conduit->deaf) {
		int r = SSL_shutdown(conduit->ssl);

		if (r < 0 && must_wait(conduit, r) && conduit->clogged)
			return;
		ERR_clear_error();
	}
	shutdown(conduit->watch.fd, SHUT_WR);
	conduit->shut = true;
}

void conduit_rest(struct conduit *conduit)
{
	bool reads = !conduit->ended && conduit->in.size < CONDUIT_WINDOW;
	uint32_t events = EPOLLERR | (reads ? EPOLLIN : 0) | (conduit->clogged ? EPOLLOUT : 0);

	if (!reads && !conduit->ended && !conduit->leaving)
		events |= EPOLLRDHUP;
	/* A hang-up would be reported without end. What came before it is read as room is made. */
	loop_want(&conduit->watch, conduit->hung_up ? 0 : events);
}

void conduit_close(struct conduit *conduit)
{
	if (!conduit->ssl)
		return;
	loop_want(&conduit->watch, 0);
	SSL_free(TAKE_PTR(conduit->ssl));
	closep(&conduit->watch.fd);
	buffer_free(&conduit->in);
	buffer_free(&conduit->out);
}
