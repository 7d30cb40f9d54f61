/* SPDX-License-Identifier: Apache-2.0 */
#include "sinks/tls_stream.h"

#include <linux/sockios.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <stdbool.h>
#include <sys/ioctl.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/openssl.h"

#define CONNECT_TIMEOUT_NS (10 * NS_PER_SECOND)
#define SEND_TIMEOUT_NS (60 * NS_PER_SECOND)

DEFINE_CLEANUP(struct addrinfo *, freeaddrinfo)
DEFINE_CLEANUP(struct tls_stream *, tls_stream_close)

struct tls_stream {
	SSL_CTX *context;
	char *host, *port;
};

static int tls_error(struct error *err, const char *what)
{
	const char *reason = ERR_reason_error_string(ERR_peek_error());

	ERR_clear_error();
	return error_set(err, EPROTO, "%s: %s", what, reason ?: "the connection was closed");
}

/* Calls `add` for each, which is told its place. False if there is none, or one is not taken. */
static bool add_certificates(SSL_CTX *context, const char *pem, bool (*add)(SSL_CTX *, X509 *, int))
{
	_cleanup_(BIO_freep) BIO *text = BIO_new_mem_buf(pem, -1);
	X509 *certificate;
	int count = 0;

	while ((certificate = PEM_read_bio_X509(text, NULL, NULL, NULL))) {
		bool added = add(context, certificate, count++);

		X509_free(certificate);
		if (!added)
			return false;
	}
	if (count)
		ERR_clear_error();
	return count;
}

static bool add_trusted(SSL_CTX *context, X509 *certificate, int place _unused_)
{
	return X509_STORE_add_cert(SSL_CTX_get_cert_store(context), certificate);
}

static bool add_own(SSL_CTX *context, X509 *certificate, int place)
{
	return place ? SSL_CTX_add1_chain_cert(context, certificate)
	             : SSL_CTX_use_certificate(context, certificate);
}

static bool use_key(SSL_CTX *context, const char *pem)
{
	_cleanup_(BIO_freep) BIO *text = BIO_new_mem_buf(pem, -1);
	_cleanup_(EVP_PKEY_freep) EVP_PKEY *key = PEM_read_bio_PrivateKey(text, NULL, NULL, "");

	return key && SSL_CTX_use_PrivateKey(context, key) && SSL_CTX_check_private_key(context);
}

int tls_stream_open(const char *address, const Corpoclaw__SinkTls *tls, struct tls_stream **out,
                    struct error *err)
{
	_cleanup_(tls_stream_closep) struct tls_stream *stream = xcalloc(1, sizeof(*stream));
	SSL_CTX *context = stream->context = SSL_CTX_new(TLS_client_method());

	if (!BIO_parse_hostserv(address, &stream->host, &stream->port, BIO_PARSE_PRIO_HOST) ||
	    !stream->host || !stream->port)
		return error_set(err, EINVAL, "the address is not HOST:PORT");
	if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION))
		return tls_error(err, "cannot set up TLS");
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
	/* Many receivers close without an alert, and nothing that they send can be cut short. */
	SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
	/* As in libcurl, an intermediate CA may be the one that is trusted. */
	X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
	if (tls && *tls->ca ? !add_certificates(context, tls->ca, add_trusted)
	                    : !SSL_CTX_set_default_verify_paths(context))
		return tls_error(err, "cannot read the CA");
	if (tls && *tls->certificate &&
	    !(add_certificates(context, tls->certificate, add_own) && use_key(context, tls->key)))
		return tls_error(err, "cannot use the client's certificate and key");
	*out = TAKE_PTR(stream);
	return 0;
}

void tls_stream_close(struct tls_stream *stream)
{
	SSL_CTX_free(stream->context);
	OPENSSL_free(stream->host);
	OPENSSL_free(stream->port);
	free(stream);
}

static int await(int fd, short events, uint64_t deadline_ns)
{
	struct pollfd wanted = { fd, events, 0 };
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	int r = now < deadline_ns ? poll(&wanted, 1, (deadline_ns - now) / NS_PER_MS + 1) : 0;

	if (r < 0)
		return errno == EINTR ? await(fd, events, deadline_ns) : -errno;
	return r ? 0 : -ETIMEDOUT;
}

static int socket_error(int fd)
{
	socklen_t size = sizeof(int);
	int error = 0;

	return getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size) < 0 ? -errno : -error;
}

static int connect_to(const struct addrinfo *to)
{
	_cleanup_close_ int fd =
		socket(to->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int r;

	if (fd < 0 || (connect(fd, to->ai_addr, to->ai_addrlen) < 0 && errno != EINPROGRESS))
		return -errno;
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	r = await(fd, POLLOUT, clock_ns(CLOCK_MONOTONIC) + CONNECT_TIMEOUT_NS) ?: socket_error(fd);
	return r ?: TAKE_FD(fd);
}

static int dial(const struct tls_stream *stream, struct error *err)
{
	_cleanup_(freeaddrinfop) struct addrinfo *found = NULL;
	int r = getaddrinfo(stream->host, stream->port,
	                    &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found);

	if (r)
		return error_set(err, EHOSTUNREACH, "cannot resolve %s: %s", stream->host,
		                 gai_strerror(r));
	for (const struct addrinfo *to = found; to; to = to->ai_next)
		if ((r = connect_to(to)) >= 0)
			return r;
	return error_errno(err, r, "cannot connect to %s port %s", stream->host, stream->port);
}

static bool expect_host(SSL *ssl, const char *host)
{
	SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host))
		return true;
	ERR_clear_error();
	return SSL_set1_host(ssl, host) && SSL_set_tlsext_host_name(ssl, host);
}

/* After a call that returned `result` and did not finish: 0 to make it again. */
static int wait_to_repeat(SSL *ssl, int result, uint64_t deadline_ns, struct error *err)
{
	int cause = errno, why = SSL_get_error(ssl, result), r;

	if (SSL_get_verify_result(ssl) != X509_V_OK)
		return error_set(err, EPROTO, "the receiver's certificate: %s",
		                 X509_verify_cert_error_string(SSL_get_verify_result(ssl)));
	if (why == SSL_ERROR_SYSCALL && cause)
		return error_errno(err, cause, "the connection broke");
	if (why != SSL_ERROR_WANT_READ && why != SSL_ERROR_WANT_WRITE)
		return tls_error(err, "TLS");
	r = await(SSL_get_fd(ssl), why == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, deadline_ns);
	return r < 0 ? error_errno(err, r, "the receiver has stalled") : 0;
}

/* Under TLS 1.3 this is also where a refusal of our certificate arrives. */
static int await_tls_close(SSL *ssl, uint64_t deadline_ns, struct error *err)
{
	char ignored[512];
	int r = 0, result;

	while (r == 0 && (result = SSL_read(ssl, ignored, sizeof(ignored))) <= 0) {
		if (SSL_get_error(ssl, result) == SSL_ERROR_ZERO_RETURN)
			return 0;
		r = wait_to_repeat(ssl, result, deadline_ns, err);
	}
	return r ?: error_set(err, EPROTO, "the receiver answers, so it is no syslog server");
}

/*
 * An alert proves nothing, since a receiver that is going down sends one too. Nor does a FIN that
 * crossed our bytes on the way: then those are never acknowledged, and a reset follows.
 */
static int await_tcp_close(int fd, uint64_t deadline_ns)
{
	int r = await(fd, POLLRDHUP, deadline_ns), unacknowledged;

	for (; r == 0 && !(r = socket_error(fd)); poll(NULL, 0, 5)) {
		if (ioctl(fd, SIOCOUTQ, &unacknowledged) < 0)
			return -errno;
		if (unacknowledged <= 1) /* our FIN counts as a byte */
			return 0;
		if (clock_ns(CLOCK_MONOTONIC) > deadline_ns)
			return -ETIMEDOUT;
	}
	return r;
}

int tls_stream_send(struct tls_stream *stream, const struct buffer *bytes, struct error *err)
{
	_cleanup_close_ int fd = dial(stream, err);
	_cleanup_(SSL_freep) SSL *ssl = SSL_new(stream->context);
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + SEND_TIMEOUT_NS;
	int r = 0, result;

	if (fd < 0)
		return fd;
	ERR_clear_error();
	if (!ssl || !SSL_set_fd(ssl, fd) || !expect_host(ssl, stream->host))
		return tls_error(err, "cannot set up TLS");
	while (r == 0 && (result = SSL_connect(ssl)) <= 0)
		r = wait_to_repeat(ssl, result, deadline_ns, err);
	while (r == 0 && bytes->size && (result = SSL_write(ssl, bytes->data, bytes->size)) <= 0)
		r = wait_to_repeat(ssl, result, deadline_ns, err);
	while (r == 0 && (result = SSL_shutdown(ssl)) < 0)
		r = wait_to_repeat(ssl, result, deadline_ns, err);
	if (r < 0)
		return r;
	shutdown(fd, SHUT_WR);
	r = await_tls_close(ssl, deadline_ns, err);
	if (r < 0)
		return r;
	r = await_tcp_close(fd, deadline_ns);
	return r < 0 ? error_errno(err, r, "the receiver did not read to the end") : 0;
}
