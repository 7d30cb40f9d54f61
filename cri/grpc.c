/* SPDX-License-Identifier: Apache-2.0 */
#include "cri/grpc.h"

#include <arpa/inet.h>
#include <nghttp2/nghttp2.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/message.h"
#include "cri/reply.h"

#define CONNECT_PATIENCE_MS 10000

DEFINE_CLEANUP(nghttp2_session *, nghttp2_session_del)
DEFINE_CLEANUP(nghttp2_session_callbacks *, nghttp2_session_callbacks_del)

struct exchange {
	int fd;
	const struct grpc_call *call;
	struct buffer request;
	size_t sent;
	struct grpc_reply reply;
	bool ended;
};

static void exchange_free(struct exchange *exchange)
{
	buffer_free(&exchange->request);
	grpc_reply_free(&exchange->reply);
}

static ssize_t on_send(nghttp2_session *session _unused_, const uint8_t *data, size_t size,
                       int flags _unused_, void *context)
{
	const struct exchange *exchange = context;
	const struct grpc_tunnel *tunnel = exchange->call->tunnel;
	ssize_t sent = tunnel ? tunnel->send(tunnel->context, data, size)
	                      : send(exchange->fd, data, size, MSG_NOSIGNAL);

	if (sent >= 0)
		return sent;
	return errno == EAGAIN ? NGHTTP2_ERR_WOULDBLOCK : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static ssize_t on_body(nghttp2_session *session _unused_, int32_t stream _unused_, uint8_t *out,
                       size_t room, uint32_t *flags, nghttp2_data_source *source _unused_,
                       void *context)
{
	struct exchange *exchange = context;
	size_t size = MIN(room, exchange->request.size - exchange->sent);

	memcpy(out, exchange->request.data + exchange->sent, size);
	exchange->sent += size;
	if (exchange->sent == exchange->request.size)
		*flags |= NGHTTP2_DATA_FLAG_EOF;
	return (ssize_t)size;
}

static int on_header(nghttp2_session *session _unused_, const nghttp2_frame *frame _unused_,
                     const uint8_t *name, size_t name_size, const uint8_t *value, size_t value_size,
                     uint8_t flags _unused_, void *context)
{
	grpc_reply_add_header(&((struct exchange *)context)->reply, (const char *)name, name_size,
	                      (const char *)value, value_size);
	return 0;
}

static int on_data(nghttp2_session *session _unused_, uint8_t flags _unused_,
                   int32_t stream _unused_, const uint8_t *data, size_t size, void *context)
{
	struct exchange *exchange = context;

	grpc_reply_add_data(&exchange->reply, data, size);
	exchange->ended |= exchange->reply.too_large;
	exchange->ended |= exchange->call->streams && grpc_reply_keep_first(&exchange->reply);
	return 0;
}

static int on_close(nghttp2_session *session _unused_, int32_t stream _unused_,
                    uint32_t code _unused_, void *context)
{
	((struct exchange *)context)->ended = true;
	return 0;
}

static nghttp2_nv header(const char *name, const char *value)
{
	return (nghttp2_nv){ (uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0 };
}

static int submit(nghttp2_session *session, const struct grpc_call *call)
{
	const nghttp2_settings_entry no_push = { NGHTTP2_SETTINGS_ENABLE_PUSH, 0 };
	char timeout[sizeof("99999999m")];

	snprintf(timeout, sizeof(timeout), "%um", MIN(call->timeout_ms, 99999999U));

	const nghttp2_nv headers[] = {
		header(":method", "POST"),
		header(":scheme", call->tunnel ? "https" : "http"),
		header(":path", call->method),
		header(":authority", "localhost"),
		header("te", "trailers"),
		header("content-type", "application/grpc"),
		header("grpc-timeout", timeout),
		header(call->flag ?: "containerd-namespace", call->space ?: "true"),
	};

	return nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, &no_push, 1)
	               ?: nghttp2_submit_request(
				  session, NULL, headers,
				  ARRAY_SIZE(headers) - !(call->space || call->flag),
				  &(nghttp2_data_provider){ .read_callback = on_body }, NULL);
}

static int open_session(struct exchange *exchange, nghttp2_session **out)
{
	_cleanup_(nghttp2_session_callbacks_delp) nghttp2_session_callbacks *callbacks = NULL;
	int r = nghttp2_session_callbacks_new(&callbacks);

	if (r < 0)
		return r;
	nghttp2_session_callbacks_set_send_callback(callbacks, on_send);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
	return nghttp2_session_client_new(out, callbacks, exchange);
}

static int converse(nghttp2_session *session, struct exchange *exchange,
                    const struct grpc_call *call, struct error *err)
{
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + call->timeout_ms * NS_PER_MS;

	while (!exchange->ended) {
		struct pollfd wanted[] = { { exchange->fd, POLLIN, 0 },
			                   { call->interrupt ? *call->interrupt : -1, POLLIN, 0 } };
		uint64_t now = clock_ns(CLOCK_MONOTONIC);
		uint8_t bytes[16384]; /* a whole TLS record, so that none waits unseen by poll() */
		ssize_t got;

		if (now >= deadline)
			return error_set(err, ETIMEDOUT, "no answer within %u ms",
			                 call->timeout_ms);
		if (nghttp2_session_send(session) < 0 || !nghttp2_session_want_read(session))
			return error_set(err, ECONNRESET, "the connection ended before the answer");
		if (nghttp2_session_want_write(session))
			wanted[0].events |= POLLOUT;
		poll(wanted, ARRAY_SIZE(wanted),
		     (int)MIN((deadline - now) / NS_PER_MS + 1, INT32_MAX));
		if (wanted[1].revents)
			return error_set(err, EINTR, "called off");
		got = call->tunnel
		              ? call->tunnel->receive(call->tunnel->context, bytes, sizeof(bytes))
		              : recv(exchange->fd, bytes, sizeof(bytes), 0);
		if (!got || (got < 0 && errno != EAGAIN))
			return error_set(err, ECONNRESET, "the connection ended before the answer");
		if (got > 0 && nghttp2_session_mem_recv(session, bytes, got) < 0)
			return error_set(err, EPROTO, "the answer is not HTTP/2");
	}
	return 0;
}

static void frame(const ProtobufCMessage *message, struct buffer *out)
{
	size_t size = protobuf_c_message_get_packed_size(message);

	buffer_append(out, "", 1);
	buffer_append(out, &(uint32_t){ htonl(size) }, sizeof(uint32_t));
	message_pack(message, out);
}

int grpc_call_on(int fd, const struct grpc_call *call, void *answer, struct error *err)
{
	_cleanup_(exchange_free) struct exchange exchange = { .fd = fd, .call = call };
	_cleanup_(nghttp2_session_delp) nghttp2_session *session = NULL;
	ProtobufCMessage *unpacked;
	struct reader message = {};
	int r;

	frame(call->request, &exchange.request);
	r = open_session(&exchange, &session) ?: submit(session, call);
	if (r < 0)
		return error_set(err, EIO, "%s", nghttp2_strerror(r));
	r = converse(session, &exchange, call, err)
	            ?: grpc_reply_finish(&exchange.reply, &message, err);
	if (r < 0 || !call->answer)
		return r;
	unpacked = message_unpack(call->answer, message.next, message.left);
	if (!unpacked)
		return error_set(err, EBADMSG, "the answer is no %s", call->answer->name);
	*(ProtobufCMessage **)answer = unpacked;
	return 0;
}

static int dial(const struct grpc_call *call, struct ucred *peer, struct error *err)
{
	_cleanup_close_ int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct timeval patience = { call->timeout_ms / 1000, call->timeout_ms % 1000 * 1000L + 1 };
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (strlen(call->socket) >= sizeof(address.sun_path))
		return error_set(err, ENAMETOOLONG, "the path is too long for a socket");
	memcpy(address.sun_path, call->socket, strlen(call->socket));
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0)
		return error_errno(err, errno, "cannot make a socket");
	if (TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof(address))) < 0) {
		int code = errno == EAGAIN ? ETIMEDOUT : errno;

		error_format(err, code, "cannot connect");
		return code == ENOENT ? -ECONNREFUSED : -code;
	}
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, peer, &(socklen_t){ sizeof(*peer) }) < 0 ||
	    fd_set_nonblocking(fd) < 0)
		return error_errno(err, errno, "cannot set up the connection");
	if (peer->uid != 0 && peer->uid != geteuid())
		return error_set(err, EPERM, "user %u listens there, not root", peer->uid);
	return TAKE_FD(fd);
}

int grpc_call(const struct grpc_call *call, void *answer, struct error *err)
{
	_cleanup_close_ int fd = dial(call, &(struct ucred){}, err);
	int r = fd < 0 ? fd : grpc_call_on(fd, call, answer, err);

	return r < 0 ? error_wrap(err, r, "%s: %s", call->socket,
	                          (strrchr(call->method, '.') ?: call->method) + 1)
	             : 0;
}

int grpc_find_server(const char *socket, struct error *err)
{
	const struct grpc_call call = { .socket = socket, .timeout_ms = CONNECT_PATIENCE_MS };
	struct ucred peer = {};
	_cleanup_close_ int fd = dial(&call, &peer, err);

	return fd < 0 ? error_wrap(err, fd, "%s", socket) : peer.pid;
}

void grpc_freep(void *answer)
{
	ProtobufCMessage *message = *(ProtobufCMessage **)answer;

	if (message)
		protobuf_c_message_free_unpacked(message, NULL);
}
