/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Both ends of the benchmark's traffic. Every connection opens with a real TLS 1.3 handshake. Bulk
 * data then goes unencrypted, since a cipher would be the bottleneck and hide the filter's cost.
 * For the same reason `replay` sends one recorded handshake over and over, with no cryptography.
 *
 *   load serve ADDRESS CERTIFICATE KEY
 *   load HOST SERVER_NAME
 *
 * The server prints the ids of its two processes. The client reads orders, a line each, and answers
 * with the seconds that they took: `connect COUNT`, `replay COUNT`, `flow` to keep a new connection
 * in place of the last, and `upload MIB` or `download MIB` on that one.
 */
#include <err.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"

DEFINE_CLEANUP(SSL *, SSL_free)

/* What the client asks for: the first letter of its mode. */
enum request {
	UPLOAD = 'u',
	DOWNLOAD = 'd',
	FLOW = 'f',
	CONNECT = 'c',
	REPLAY = 'r', /* has its own port */
};

/* On a flow that is kept, in the clear. */
struct order {
	uint32_t request;
	uint32_t mebibytes;
};

#define TLS_PORT "443"
#define REPLAY_PORT "8443"
#define FLOWS_MAX 16
#define MIB (UINT64_C(1) << 20)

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

/*
 * No pacing, whose timers run in other processes' time. Buffers that fit a core's cache make a flow
 * fast and steady, so that the filter stands out.
 */
static int open_socket(void)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1, size = 200 << 10;

	if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
	    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", sizeof("reno")) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof(size)) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof(size)) < 0)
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

static bool attend_replay(SSL_CTX *context, int fd)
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
	return false;
}

static bool send_bulk(int fd, uint32_t mebibytes)
{
	for (uint64_t i = 0; i < mebibytes * (MIB / sizeof(bulk)); i++)
		if (write(fd, bulk, sizeof(bulk)) != sizeof(bulk))
			return false;
	return true;
}

static bool receive_bulk(int fd, uint32_t mebibytes)
{
	for (uint64_t left = mebibytes * MIB; left;) {
		ssize_t size = read(fd, bulk, sizeof(bulk));

		if (size <= 0)
			return false;
		left -= size;
	}
	return true;
}

/* True if the client wants to keep the connection. */
static bool attend(SSL_CTX *context, int fd)
{
	_cleanup_(SSL_freep) SSL *tls = SSL_new(context);
	char request;

	return tls && SSL_set_fd(tls, fd) && SSL_accept(tls) == 1 &&
	       SSL_read(tls, &request, 1) == 1 && SSL_write(tls, &request, 1) == 1 &&
	       request == FLOW;
}

static bool attend_flow(int fd)
{
	struct order order;

	if (recv(fd, &order, sizeof(order), MSG_WAITALL) != sizeof(order))
		return false;
	if (order.request == DOWNLOAD)
		return send_bulk(fd, order.mebibytes);
	return receive_bulk(fd, order.mebibytes) && write(fd, "", 1) == 1;
}

static _Noreturn void attend_all(SSL_CTX *context, int listener, bool replaying)
{
	struct pollfd sockets[1 + FLOWS_MAX] = { { listener, POLLIN, 0 } };

	for (nfds_t count = 1; poll(sockets, count, -1) > 0;) {
		_cleanup_close_ int fd = sockets[0].revents ? accept(listener, NULL, NULL) : -1;

		for (nfds_t i = count; --i;) {
			if (!sockets[i].revents || attend_flow(sockets[i].fd))
				continue;
			close(sockets[i].fd);
			sockets[i] = sockets[--count];
		}
		if (fd >= 0 && (replaying ? attend_replay : attend)(context, fd) &&
		    count <= FLOWS_MAX)
			sockets[count++] = (struct pollfd){ TAKE_FD(fd), POLLIN, 0 };
	}
	err(1, "poll");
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
	printf("%d\n", getpid());
	fflush(stdout);
	attend_all(self.tls, listener, replaying);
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

static bool connect_often(const struct peer *server, char request, uint32_t count)
{
	while (count--) {
		_cleanup_close_ int fd = dial(server, request);

		/* The server closes first, so that TIME_WAIT does not use up our ports. */
		if (read(fd, bulk, 1) != 0)
			return false;
	}
	return true;
}

static bool transfer(int flow, struct order order)
{
	if (write(flow, &order, sizeof(order)) != sizeof(order))
		return false;
	if (order.request == DOWNLOAD)
		return receive_bulk(flow, order.mebibytes);
	return send_bulk(flow, order.mebibytes) && read(flow, bulk, 1) == 1;
}

static void obey(const char *host, const char *server_name)
{
	struct peer plain = peer_of(host, TLS_PORT, TLS_client_method());
	struct peer replayed = peer_of(host, REPLAY_PORT, TLS_client_method());
	_cleanup_close_ int flow = -1;
	char line[64];

	plain.server_name = replayed.server_name = server_name;
	while (fgets(line, sizeof(line), stdin)) {
		uint32_t amount = strtoul(strchrnul(line, ' '), NULL, 10);
		uint64_t began = clock_ns(CLOCK_MONOTONIC);
		char request = line[0];
		bool done = request == FLOW;

		if (request == FLOW) {
			closep(&flow);
			flow = dial(&plain, FLOW);
		} else if (request == UPLOAD || request == DOWNLOAD) {
			done = transfer(flow, (struct order){ request, amount });
		} else if (request == CONNECT || request == REPLAY) {
			done = connect_often(request == REPLAY ? &replayed : &plain, request,
			                     amount);
		}
		if (!done)
			errx(1, "failed: %s", line);
		printf("%.9f\n", (double)(clock_ns(CLOCK_MONOTONIC) - began) / NS_PER_SECOND);
		fflush(stdout);
	}
}

int main(int argc, char **argv)
{
	signal(SIGPIPE, SIG_IGN);
	memset(bulk, 1, sizeof(bulk)); /* or all its pages are the one of zeros */
	if (argc == 5 && !strcmp(argv[1], "serve"))
		serve(argv[2], argv[3], argv[4]);
	if (argc != 3)
		errx(2, "usage: load serve ADDRESS CERTIFICATE KEY, or load HOST SERVER_NAME");
	obey(argv[1], argv[2]);
	return 0;
}
