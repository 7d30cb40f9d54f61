/* SPDX-License-Identifier: Apache-2.0 */
/* Speaks TLS and HTTP for the key broker, without privilege. It sees a resource only encrypted. */
#include <linux/vm_sockets.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <poll.h>
#include <seccomp.h>
#include <signal.h>
#include <time.h>

#include "agent/api/channel.h"
#include "agent/confine/confine.h"
#include "agent/keys/config.h"
#include "agent/keys/front.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/text.h"
#include "keys/protocol.h"
#include "schemas/keys.pb-c.h"

#define CONNECTIONS_MAX 96U
#define CONNECTIONS_PER_ADDRESS 16U
#define IDLE_SECONDS 10U
#define BEARER "Bearer "
#define PRIORITIES "SECURE128:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-RSA:-SHA1"

static struct channel desk = { .fd = FRONT_DESK_FD };

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned int status,
                               const char *body, const char *session)
{
	_cleanup_free_ char *cookie = xasprintf(KBS_COOKIE "=%s; Secure; HttpOnly", session);
	struct MHD_Response *response =
		MHD_create_response_from_buffer(strlen(body), (void *)body, MHD_RESPMEM_MUST_COPY);
	enum MHD_Result result;

	if (!response)
		return MHD_NO;
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
	                        status == KBS_OK ? "application/json" : "application/problem+json");
	MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
	if (*session)
		MHD_add_response_header(response, MHD_HTTP_HEADER_SET_COOKIE, cookie);
	result = MHD_queue_response(connection, status, response);
	MHD_destroy_response(response);
	return result;
}

/* One party may hold a whole /64. All callers on a Unix socket count as one. */
static ProtobufCBinaryData peer_of(struct MHD_Connection *connection)
{
	struct sockaddr *any =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
			->client_addr;
	struct sockaddr_in6 *six = (struct sockaddr_in6 *)any;

	switch (any ? any->sa_family : AF_UNSPEC) {
	case AF_INET:
		return (ProtobufCBinaryData){ 4,
			                      (uint8_t *)&((struct sockaddr_in *)any)->sin_addr };
	case AF_INET6:
		return (ProtobufCBinaryData){ IN6_IS_ADDR_V4MAPPED(&six->sin6_addr) ? 16 : 8,
			                      six->sin6_addr.s6_addr };
	case AF_VSOCK:
		return (ProtobufCBinaryData){ 4, (uint8_t *)&((struct sockaddr_vm *)any)->svm_cid };
	default:
		return (ProtobufCBinaryData){};
	}
}

static char *value_of(struct MHD_Connection *connection, enum MHD_ValueKind kind, const char *name)
{
	return (char *)(MHD_lookup_connection_value(connection, kind, name) ?: "");
}

static enum MHD_Result pass_on(struct MHD_Connection *connection, Keys__Call *call)
{
	char *authorization = value_of(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_AUTHORIZATION);
	_cleanup_message_ Keys__Answer *answer = NULL;

	call->peer = peer_of(connection);
	call->cookie = value_of(connection, MHD_COOKIE_KIND, KBS_COOKIE);
	if (!strncasecmp(authorization, BEARER, strlen(BEARER)))
		call->token = authorization + strlen(BEARER);
	if (channel_send(&desk, &call->base) < 0 || channel_flush(&desk, CHANNEL_FOREVER) < 0 ||
	    channel_receive(&desk, &keys__answer__descriptor, CHANNEL_FOREVER, (void *)&answer) < 0)
		_exit(EXIT_FAILURE);
	return respond(connection, answer->status, answer->body, answer->cookie);
}

static enum MHD_Result route(struct MHD_Connection *connection, const char *path,
                             const char *method, const struct buffer *body)
{
	bool posts = !strcmp(method, MHD_HTTP_METHOD_POST);
	_cleanup_free_ char *problem = NULL;
	Keys__Call call = KEYS__CALL__INIT;
	struct error err;

	if (!body) {
		call.step = KEYS__STEP__STEP_ATTEST;
		call.problem = "the request is over 1 MiB";
	} else if (posts && !strcmp(path, KBS_AUTH_PATH)) {
		call.step = KEYS__STEP__STEP_AUTH;
		if (kbs_read_request(body->data, body->size, &call.platform, &err) < 0)
			call.problem = err.message;
	} else if (posts && !strcmp(path, KBS_ATTEST_PATH)) {
		call.step = KEYS__STEP__STEP_ATTEST;
		call.body = (ProtobufCBinaryData){ body->size, (uint8_t *)body->data };
	} else if (!strcmp(method, MHD_HTTP_METHOD_GET) &&
	           text_starts_with(path, KBS_RESOURCE_PATH)) {
		call.step = KEYS__STEP__STEP_RESOURCE;
		call.resource = (char *)path + strlen(KBS_RESOURCE_PATH);
	} else {
		problem =
			kbs_write_problem("InvalidRequestPath",
		                          "this key broker has POST " KBS_AUTH_PATH
		                          ", POST " KBS_ATTEST_PATH " and GET " KBS_RESOURCE_PATH);
		return respond(connection, KBS_NOT_FOUND, problem, "");
	}
	return pass_on(connection, &call);
}

static enum MHD_Result serve(_unused_ void *context, struct MHD_Connection *connection,
                             const char *path, const char *method, _unused_ const char *version,
                             const char *upload, size_t *upload_size, void **state)
{
	const char *length = value_of(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_CONTENT_LENGTH);
	struct buffer *body = *state;

	if (!body && strtoull(length, NULL, 10) > KBS_REQUEST_MAX)
		return route(connection, path, method, NULL);
	if (!body) {
		*state = xcalloc(1, sizeof(*body));
		return MHD_YES;
	}
	if (!*upload_size)
		return route(connection, path, method, body);
	if (body->size + *upload_size > KBS_REQUEST_MAX)
		return MHD_NO;
	buffer_append(body, upload, *upload_size);
	*upload_size = 0;
	return MHD_YES;
}

static void forget(_unused_ void *context, _unused_ struct MHD_Connection *connection, void **state,
                   _unused_ enum MHD_RequestTerminationCode why)
{
	if (*state)
		buffer_free(*state);
	free(TAKE_PTR(*state));
}

static const char *start_servers(struct MHD_Daemon **servers, int count)
{
	/* The library reads them for as long as it runs. */
	static struct buffer certificate, key;

	if (fd_read_all(FRONT_CERTIFICATE_FD, KBS_RESOURCE_MAX, &certificate) < 0 ||
	    fd_read_all(FRONT_KEY_FD, KBS_RESOURCE_MAX, &key) < 0)
		return "they cannot be read";
	close(FRONT_CERTIFICATE_FD);
	close(FRONT_KEY_FD);
	for (int i = 0; i < count; i++) {
		servers[i] = MHD_start_daemon(
			MHD_USE_EPOLL | MHD_USE_TLS, 0, NULL, NULL, serve, NULL,
			MHD_OPTION_LISTEN_SOCKET, FRONT_FIRST_LISTENER_FD + i,
			MHD_OPTION_HTTPS_MEM_CERT, certificate.data, MHD_OPTION_HTTPS_MEM_KEY,
			key.data, MHD_OPTION_HTTPS_PRIORITIES, PRIORITIES,
			MHD_OPTION_NOTIFY_COMPLETED, forget, NULL, MHD_OPTION_CONNECTION_LIMIT,
			CONNECTIONS_MAX, MHD_OPTION_PER_IP_CONNECTION_LIMIT,
			CONNECTIONS_PER_ADDRESS, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS,
			MHD_OPTION_END);
		if (!servers[i])
			return "they are not a certificate in PEM and its unencrypted key";
	}
	return NULL;
}

static void run_servers(struct MHD_Daemon **servers, int count)
{
	struct pollfd watched[KEY_LISTENERS_MAX];
	int wait_ms = IDLE_SECONDS * 1000;

	for (int i = 0; i < count; i++) {
		MHD_UNSIGNED_LONG_LONG due_ms;

		if (MHD_run(servers[i]) != MHD_YES)
			_exit(EXIT_FAILURE);
		if (MHD_get_timeout(servers[i], &due_ms) == MHD_YES && due_ms < (size_t)wait_ms)
			wait_ms = (int)due_ms;
		watched[i] = (struct pollfd){
			MHD_get_daemon_info(servers[i], MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, POLLIN,
			0
		};
	}
	poll(watched, count, wait_ms);
}

int main(int argc, char **argv)
{
	static const int calls[] = {
		SCMP_SYS(accept4), SCMP_SYS(epoll_ctl), SCMP_SYS(epoll_pwait), SCMP_SYS(epoll_wait),
		SCMP_SYS(fcntl),   SCMP_SYS(poll),      SCMP_SYS(ppoll),       SCMP_SYS(recvfrom),
		SCMP_SYS(recvmsg), SCMP_SYS(sendmsg),   SCMP_SYS(shutdown),    SCMP_SYS(setsockopt),
		SCMP_SYS(time),    SCMP_SYS(writev),
	};
	const struct confinement confinement = { .id = HELPER_FIRST_ID + getpid(),
		                                 .parent = getppid(),
		                                 .calls = calls,
		                                 .call_count = ARRAY_SIZE(calls),
		                                 .sends_on_connections = true };
	long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
	struct MHD_Daemon *servers[KEY_LISTENERS_MAX];
	Keys__Call ready = KEYS__CALL__INIT;

	if (count < 1 || count > KEY_LISTENERS_MAX)
		return EXIT_FAILURE;
	signal(SIGPIPE, SIG_IGN);
	tzset(); /* for the Date header, while files can still be opened */
	json_object_seed(0);
	ready.problem = (char *)(start_servers(servers, (int)count) ?: "");
	if (confine_process(&confinement) < 0 || channel_send(&desk, &ready.base) < 0 ||
	    *ready.problem)
		_exit(EXIT_FAILURE);
	for (;;)
		run_servers(servers, (int)count);
}
