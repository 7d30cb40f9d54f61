/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Both ends of the benchmark's traffic. Every connection opens with a real TLS 1.3 handshake. Bulk
 * data then goes unencrypted, since a cipher would be the bottleneck and hide the filter's cost.
 *
 *   load serve ADDRESS CERTIFICATE KEY
 *   load upload|download|connect HOST SERVER_NAME SECONDS     prints bytes or connections a second
 */
#include <err.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"

DEFINE_CLEANUP(SSL *, SSL_free)

/* What the client asks for: the first letter of its mode. The server says it back. */
enum request {
	UPLOAD = 'u',
	DOWNLOAD = 'd',
	CONNECT = 'c',
};

struct peer {
	SSL_CTX *tls;
	struct addrinfo *address;
	const char *server_name;
};

static char bulk[256 << 10];

static struct peer peer_of(const char *host, const SSL_METHOD *method)
{
	struct addrinfo hints = { .ai_family = AF_INET, .ai_socktype = SOCK_STREAM };
	struct peer peer = { .tls = SSL_CTX_new(method) };
	int r = getaddrinfo(host, "443", &hints, &peer.address);

	if (r)
		errx(1, "%s: %s", host, gai_strerror(r));
	if (!peer.tls)
		errx(1, "cannot set up TLS");
	return peer;
}

static int open_socket(void)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;

	if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0)
		err(1, "socket");
	return fd;
}

static void attend(SSL_CTX *context, int fd)
{
	_cleanup_(SSL_freep) SSL *tls = SSL_new(context);
	char request;

	if (!tls || !SSL_set_fd(tls, fd) || SSL_accept(tls) != 1 ||
	    SSL_read(tls, &request, 1) != 1 || SSL_write(tls, &request, 1) != 1)
		return;
	while (request == UPLOAD && read(fd, bulk, sizeof(bulk)) > 0)
		;
	while (request == DOWNLOAD && write(fd, bulk, sizeof(bulk)) > 0)
		;
}

static _Noreturn void serve(const char *address, const char *certificate, const char *key)
{
	struct peer self = peer_of(address, TLS_server_method());
	int listener = open_socket();

	if (SSL_CTX_use_certificate_file(self.tls, certificate, SSL_FILETYPE_PEM) != 1 ||
	    SSL_CTX_use_PrivateKey_file(self.tls, key, SSL_FILETYPE_PEM) != 1)
		errx(1, "cannot load %s and %s", certificate, key);
	SSL_CTX_set_num_tickets(self.tls, 0);
	if (bind(listener, self.address->ai_addr, self.address->ai_addrlen) < 0 ||
	    listen(listener, SOMAXCONN) < 0)
		err(1, "%s", address);
	puts("listening");
	fflush(stdout);
	for (;;) {
		_cleanup_close_ int fd = accept(listener, NULL, NULL);

		if (fd >= 0)
			attend(self.tls, fd);
	}
}

static int dial(const struct peer *server, char request)
{
	_cleanup_(SSL_freep) SSL *tls = SSL_new(server->tls);
	int fd = open_socket();

	if (connect(fd, server->address->ai_addr, server->address->ai_addrlen) < 0)
		err(1, "connect");
	if (!tls || !SSL_set_fd(tls, fd) || !SSL_set_tlsext_host_name(tls, server->server_name) ||
	    SSL_connect(tls) != 1 || SSL_write(tls, &request, 1) != 1 ||
	    SSL_read(tls, &request, 1) != 1)
		errx(1, "the TLS handshake failed");
	return fd;
}

/* One more connection, or so many more bytes. */
static ssize_t step(const struct peer *server, char request, int flow)
{
	_cleanup_close_ int fd = -1;

	if (request == UPLOAD)
		return write(flow, bulk, sizeof(bulk));
	if (request == DOWNLOAD)
		return read(flow, bulk, sizeof(bulk));
	fd = dial(server, request);
	/* The server closes first, so that TIME_WAIT does not use up our ports. */
	return read(fd, bulk, 1) == 0;
}

static double measure(const struct peer *server, char request, double seconds)
{
	_cleanup_close_ int flow = dial(server, request); /* also warms up for CONNECT */
	uint64_t began = clock_ns(CLOCK_MONOTONIC), total = 0;
	double elapsed;

	do {
		ssize_t done = step(server, request, flow);

		if (done <= 0)
			err(1, "the connection broke");
		total += done;
		elapsed = (double)(clock_ns(CLOCK_MONOTONIC) - began) / NS_PER_SECOND;
	} while (elapsed < seconds);
	return (double)total / elapsed;
}

int main(int argc, char **argv)
{
	struct peer server;

	signal(SIGPIPE, SIG_IGN);
	if (argc == 5 && !strcmp(argv[1], "serve"))
		serve(argv[2], argv[3], argv[4]);
	if (argc != 5 || (argv[1][0] != UPLOAD && argv[1][0] != DOWNLOAD && argv[1][0] != CONNECT))
		errx(2, "usage: load serve ADDRESS CERTIFICATE KEY, or "
		        "load upload|download|connect HOST SERVER_NAME SECONDS");
	server = peer_of(argv[2], TLS_client_method());
	server.server_name = argv[3];
	printf("%.1f\n", measure(&server, argv[1][0], strtod(argv[4], NULL)));
	return 0;
}
