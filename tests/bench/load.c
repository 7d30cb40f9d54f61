/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Both ends of the benchmark's traffic. Every connection opens with a real TLS 1.3 handshake. Bulk
 * data then goes unencrypted, since a cipher would be the bottleneck and hide the filter's cost.
 * For the same reason `replay` sends one recorded handshake over and over, with no cryptography.
 *
 *   load serve ADDRESS CERTIFICATE KEY
 *   load upload|download|connect|replay HOST SERVER_NAME SECONDS
 *
 * The client prints bytes or connections a second.
 */
#include <err.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"

DEFINE_CLEANUP(SSL *, SSL_free)

/* What the client asks for: the first letter of its mode. The server says it back. */
enum request {
	UPLOAD = 'u',
	DOWNLOAD = 'd',
	CONNECT = 'c',
	REPLAY = 'r', /* has its own port */
};

#define TLS_PORT "443"
#define REPLAY_PORT "8443"

struct peer {
	SSL_CTX *tls;
	struct addrinfo *address;
	const char *server_name;
};

/* What one side sends before it waits for the other. */
struct flight {
	char data[4096];
	int size;
};

static char bulk[256 << 10];

static struct peer peer_of(const char *host, const char *port, const SSL_METHOD *method)
{
	struct addrinfo hints = { .ai_family = AF_INET, .ai_socktype = SOCK_STREAM };
	struct peer peer = { .tls = SSL_CTX_new(method) };
	int r = getaddrinfo(host, port, &hints, &peer.address);

	if (r)
		errx(1, "%s: %s", host, gai_strerror(r));
	if (!peer.tls || !SSL_CTX_set1_groups_list(peer.tls, "X25519"))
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

/* What `tls` would send after `received` bytes in `bulk`. */
static void flight_record(struct flight *flight, SSL *tls, int received)
{
	BIO *in = BIO_new(BIO_s_mem()), *out = BIO_new(BIO_s_mem());

	BIO_write(in, bulk, received);
	SSL_set_bio(tls, in, out);
	SSL_do_handshake(tls);
	flight->size = BIO_read(out, flight->data, sizeof(flight->data));
	if (flight->size <= 0)
		errx(1, "cannot record a handshake");
}

static void attend_replay(SSL_CTX *context, int fd)
{
	static struct flight answer;
	ssize_t received = read(fd, bulk, sizeof(bulk));

	if (received > 0 && !answer.size) {
		_cleanup_(SSL_freep) SSL *tls = SSL_new(context);

		SSL_set_accept_state(tls);
		flight_record(&answer, tls, received);
	}
	if (write(fd, answer.data, answer.size) < 0 || read(fd, bulk, sizeof(bulk)) < 0)
		warn("replay");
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
	bool replaying = fork() == 0;
	struct peer self =
		peer_of(address, replaying ? REPLAY_PORT : TLS_PORT, TLS_server_method());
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
			(replaying ? attend_replay : attend)(self.tls, fd);
	}
}

static SSL *client_new(const struct peer *server)
{
	SSL *tls = SSL_new(server->tls);

	if (!tls || !SSL_set_tlsext_host_name(tls, server->server_name))
		errx(1, "cannot set up TLS");
	SSL_set_connect_state(tls);
	return tls;
}

static bool shake_hands(const struct peer *server, int fd, char request)
{
	_cleanup_(SSL_freep) SSL *tls = client_new(server);

	return SSL_set_fd(tls, fd) && SSL_write(tls, &request, 1) == 1 &&
	       SSL_read(tls, &request, 1) == 1;
}

static bool replay(const struct peer *server, int fd)
{
	/* ChangeCipherSpec, and an encrypted record of a Finished message's size. */
	static const char finished[64] = { 20, 3, 3, 0, 1, 1, 23, 3, 3, 0, 53 };
	static struct flight hello;

	if (!hello.size) {
		_cleanup_(SSL_freep) SSL *tls = client_new(server);

		flight_record(&hello, tls, 0);
	}
	return write(fd, hello.data, hello.size) > 0 && read(fd, bulk, sizeof(bulk)) > 0 &&
	       write(fd, finished, sizeof(finished)) > 0;
}

static int dial(const struct peer *server, char request)
{
	int fd = open_socket();

	if (connect(fd, server->address->ai_addr, server->address->ai_addrlen) < 0)
		err(1, "connect");
	if (!(request == REPLAY ? replay(server, fd) : shake_hands(server, fd, request)))
		errx(1, "the handshake failed");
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
	_cleanup_close_ int flow = dial(server, request); /* where it is not used, a warm-up */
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
	if (argc != 5 || !strchr((char[]){ UPLOAD, DOWNLOAD, CONNECT, REPLAY, 0 }, *argv[1]))
		errx(2, "usage: load serve ADDRESS CERTIFICATE KEY, or "
		        "load upload|download|connect|replay HOST SERVER_NAME SECONDS");
	server = peer_of(argv[2], *argv[1] == REPLAY ? REPLAY_PORT : TLS_PORT, TLS_client_method());
	server.server_name = argv[3];
	printf("%.1f\n", measure(&server, argv[1][0], strtod(argv[4], NULL)));
	return 0;
}
