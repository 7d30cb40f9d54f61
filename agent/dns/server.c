/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A request goes: read, upstream if need be, reported, acknowledged, replied to. When all slots are
 * taken we stop reading, so a flood waits in its own socket and moves at the supervisor's pace.
 */
#include "agent/dns/server.h"

#include <netinet/in.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/queue.h>

#include "agent/confine/confine.h"
#include "agent/dns/stream.h"
#include "agent/dns/upstream.h"
#include "agent/net/socket_address.h"
#include "base/alloc.h"
#include "base/memory.h"
#include "policy-compiler/narrowed.h"

#define REQUESTS_MAX UPSTREAM_PENDING_MAX
#define SINKHOLE_TTL 60
#define REAP_EVERY_MS 1000

struct request {
	TAILQ_ENTRY(request) link;
	struct dns_query query;
	struct stream *stream; /* NULL over UDP */
	union socket_address peer;
	/* A pod asks any address, and the answer has to come from that one. */
	_Alignas(struct cmsghdr) char asked[CMSG_SPACE(sizeof(struct in6_pktinfo))];
	size_t asked_size;
	struct dns_lookup lookup;
	uint32_t ttl;
};

TAILQ_HEAD(requests, request);

struct server {
	struct resolver sockets;
	in_addr_t sandbox;
	struct names names;
	struct upstream *upstream;
	struct requests asking;   /* wait for upstream */
	struct requests reported; /* wait for the supervisor, oldest first */
	size_t request_count;
	struct stream streams[SERVER_STREAMS_MAX];
	uint64_t now_ns;
	bool may_be_narrowed;
};

enum {
	WATCH_CHANNEL = 0,
	WATCH_UDP = 1,
	WATCH_TCP = 2,
	WATCH_STREAMS = 3,
	WATCH_UPSTREAM = WATCH_STREAMS + SERVER_STREAMS_MAX,
	WATCH_COUNT = WATCH_UPSTREAM + UPSTREAM_SOCKETS_MAX,
};

static void reply(struct server *server, const struct request *request)
{
	uint8_t message[DNS_REPLY_MAX];
	size_t size = dns_reply_build(&request->query, &request->lookup, request->ttl,
	                              request->stream ? sizeof(message) : request->query.udp_limit,
	                              message);

	if (request->stream)
		dns_stream_reply(request->stream, message, size, server->now_ns);
	else
		sendmsg(server->sockets.udp_fd,
		        &(struct msghdr){ .msg_name = (void *)&request->peer,
		                          .msg_namelen = sizeof(request->peer),
		                          .msg_iov = &(struct iovec){ message, size },
		                          .msg_iovlen = 1,
		                          .msg_control = (void *)request->asked,
		                          .msg_controllen = request->asked_size },
		        0);
}

static void report(struct server *server, struct request *request)
{
	TAILQ_INSERT_TAIL(&server->reported, request, link);
	if (TEMP_FAILURE_RETRY(send(server->sockets.channel_fd, &request->lookup,
	                            sizeof(request->lookup), MSG_NOSIGNAL)) < 0)
		_exit(EXIT_FAILURE);
}

static void take_answer(void *context, const struct dns_lookup *lookup, uint32_t ttl)
{
	struct server *server = context;

	for (struct request *request = TAILQ_FIRST(&server->asking), *next; request;
	     request = next) {
		next = TAILQ_NEXT(request, link);
		if (request->lookup.type != lookup->type ||
		    strcmp(request->lookup.name, lookup->name) != 0)
			continue;
		TAILQ_REMOVE(&server->asking, request, link);
		request->lookup = *lookup;
		request->ttl = ttl;
		names_add_door(&server->names, &request->lookup);
		report(server, request);
	}
}

static void ask_upstream(struct server *server, struct request *request)
{
	TAILQ_INSERT_TAIL(&server->asking, request, link);
	upstream_ask(server->upstream, request->lookup.name, request->lookup.type);
}

static void take_leave(struct server *server, struct request *request, bool granted)
{
	TAILQ_REMOVE(&server->reported, request, link);
	if (granted)
		return ask_upstream(server, request);
	request->lookup.result = DNS_NXDOMAIN;
	report(server, request);
}

static int take_acknowledgement(struct server *server)
{
	struct request *request = TAILQ_FIRST(&server->reported);
	uint8_t answer;

	if (recv(server->sockets.channel_fd, &answer, 1, 0) != 1 || !request)
		return -EPIPE;
	if (request->lookup.result == DNS_UNASKED) {
		take_leave(server, request, answer == DNS_ANSWER_GIVE);
		return 0;
	}
	if (answer != DNS_ANSWER_GIVE)
		request->lookup.result = DNS_FAILED;
	if (answer != DNS_ANSWER_WITHHOLD || request->stream)
		reply(server, request);
	TAILQ_REMOVE(&server->reported, request, link);
	server->request_count--;
	free(request);
	return 0;
}

static void begin(struct server *server, const struct request *arrived)
{
	struct request *request;

	if (arrived->query.error) {
		reply(server, arrived);
		return;
	}
	request = memcpy(xcalloc(1, sizeof(*request)), arrived, sizeof(*request));
	server->request_count++;
	if (names_answer(&server->names, &request->query, &request->lookup)) {
		request->ttl = SINKHOLE_TTL;
		report(server, request);
	} else if (server->may_be_narrowed &&
	           !policy_name_stays_open(server->names.policy, request->lookup.name)) {
		request->lookup.result = DNS_UNASKED;
		report(server, request);
	} else {
		ask_upstream(server, request);
	}
}

/* Only a pod's own packets reach the namespace that its resolver listens in. */
static bool is_sandbox(const struct server *server, const union socket_address *peer)
{
	return server->names.cluster_domain || peer->ipv4.sin_addr.s_addr == server->sandbox;
}

static void read_datagram(struct server *server)
{
	struct request request = {};
	uint8_t message[DNS_QUERY_MAX + 1];
	struct msghdr datagram = { .msg_name = &request.peer,
		                   .msg_namelen = sizeof(request.peer),
		                   .msg_iov = &(struct iovec){ message, sizeof(message) },
		                   .msg_iovlen = 1,
		                   .msg_control = request.asked,
		                   .msg_controllen = sizeof(request.asked) };
	ssize_t size = recvmsg(server->sockets.udp_fd, &datagram, 0);

	request.asked_size = datagram.msg_controllen;
	if (size >= 0 && is_sandbox(server, &request.peer) &&
	    dns_query_parse(message, size, &request.query))
		begin(server, &request);
}

static void read_stream(struct server *server, struct stream *stream)
{
	struct request request = { .stream = stream };

	if (dns_stream_read(stream, &request.query, server->now_ns))
		begin(server, &request);
}

static void accept_stream(struct server *server, struct stream *unused)
{
	union socket_address peer = {};
	socklen_t size = sizeof(peer);
	_cleanup_close_ int fd =
		accept4(server->sockets.tcp_fd, &peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd >= 0 && is_sandbox(server, &peer))
		dns_stream_open(unused, TAKE_FD(fd), server->now_ns);
}

static bool has_room(const struct server *server)
{
	return server->request_count < REQUESTS_MAX;
}

static struct pollfd watch(int fd, bool wanted)
{
	return (struct pollfd){ .fd = wanted ? fd : -1, .events = POLLIN };
}

static int serve_once(struct server *server)
{
	struct pollfd fds[WATCH_COUNT];
	struct stream *unused = NULL;
	int wait_ms = upstream_prepare(server->upstream, fds + WATCH_UPSTREAM);

	for (size_t i = 0; i < SERVER_STREAMS_MAX; i++) {
		struct stream *stream = &server->streams[i];

		dns_stream_reap(stream, server->now_ns);
		fds[WATCH_STREAMS + i] =
			watch(stream->fd, stream->open && !stream->ended && has_room(server));
		if (!stream->open)
			unused = stream;
		else if (wait_ms < 0)
			wait_ms = REAP_EVERY_MS;
	}
	fds[WATCH_CHANNEL] = watch(server->sockets.channel_fd, true);
	fds[WATCH_UDP] = watch(server->sockets.udp_fd, has_room(server));
	fds[WATCH_TCP] = watch(server->sockets.tcp_fd, unused);
	if (poll(fds, WATCH_COUNT, wait_ms) < 0)
		return errno == EINTR ? 0 : -errno;
	server->now_ns = clock_ns(CLOCK_MONOTONIC);

	upstream_process(server->upstream, fds + WATCH_UPSTREAM);
	for (size_t i = 0; i < SERVER_STREAMS_MAX; i++)
		if (fds[WATCH_STREAMS + i].revents && has_room(server))
			read_stream(server, &server->streams[i]);
	if (fds[WATCH_UDP].revents && has_room(server))
		read_datagram(server);
	if (fds[WATCH_TCP].revents && unused)
		accept_stream(server, unused);
	return fds[WATCH_CHANNEL].revents ? take_acknowledgement(server) : 0;
}

/* Binding to the link does not keep out the host's own users, so each peer is compared to this. */
static int find_sandbox(struct server *server)
{
	struct sockaddr_in own = {};
	socklen_t size = sizeof(own);

	if (getsockname(server->sockets.udp_fd, (struct sockaddr *)&own, &size) < 0)
		return -errno;
	server->sandbox = htonl(ntohl(own.sin_addr.s_addr) - SANDBOX_END_HOST + SANDBOX_END_INSIDE);
	return 0;
}

static int confine_server(uid_t id, pid_t parent)
{
	static const int calls[] = {
		SCMP_SYS(accept4),  SCMP_SYS(connect), SCMP_SYS(fcntl),  SCMP_SYS(getsockname),
		SCMP_SYS(poll),     SCMP_SYS(ppoll),   SCMP_SYS(read),   SCMP_SYS(recvfrom),
		SCMP_SYS(recvmsg),  SCMP_SYS(sendmsg), SCMP_SYS(sendto), SCMP_SYS(setsockopt),
		SCMP_SYS(shutdown), SCMP_SYS(write),   SCMP_SYS(writev),
	};

	return confine_process(&(struct confinement){ .id = id,
	                                              .parent = parent,
	                                              .calls = calls,
	                                              .call_count = ARRAY_SIZE(calls),
	                                              .makes_ip_sockets = true });
}

int server_run(const struct resolver *sockets, const struct resolver_options *options, pid_t parent)
{
	const int keep[] = { sockets->channel_fd, sockets->udp_fd, sockets->tcp_fd };
	static struct server server;
	int r;

	server.sockets = *sockets;
	server.names = (struct names){ .policy = options->policy,
		                       .ipv6 = options->ipv6,
		                       .cluster_domain = options->cluster_domain };
	server.may_be_narrowed = options->narrowed;
	TAILQ_INIT(&server.asking);
	TAILQ_INIT(&server.reported);
	prctl(PR_SET_NAME, "corpoclaw-dns");

	r = confine_shed_inheritance(keep, ARRAY_SIZE(keep)) ?: find_sandbox(&server);
	if (!r)
		r = upstream_open(&server.upstream, options->upstream, &server.names, take_answer,
		                  &server);
	r = r ?: confine_server(options->id, parent);
	memory_give_back();
	while (!r)
		r = serve_once(&server);
	return r;
}
