/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/keys/client/https.h"

#include <ctype.h>
#include <netdb.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "agent/broker/proxy/message.h"
#include "base/alloc.h"
#include "base/openssl.h"
#include "base/text.h"
#include "keys/protocol.h"

#define SCHEME "https://"
#define REPLY_MAX (2 * (size_t)KBS_RESOURCE_MAX)

static bool read_url(struct https *server, const char *url)
{
	const char *host, *end;
	size_t length;

	for (const char *at = url; *at; at++)
		if (!isgraph((unsigned char)*at) || strchr("@?#", *at))
			return false;
	if (strncasecmp(url, SCHEME, strlen(SCHEME)) != 0)
		return false;
	url += strlen(SCHEME);
	server->authority = xstrndup(url, strcspn(url, "/"));
	url += strlen(server->authority);
	for (length = strlen(url); length && url[length - 1] == '/';)
		length--;
	server->prefix = xstrndup(url, length);
	host = server->authority + (*server->authority == '[');
	end = host + strcspn(host, host == server->authority ? ":" : "]");
	server->host = xstrndup(host, end - host);
	end += *end == ']';
	server->port = xstrdup(*end == ':' ? end + 1 : "443");
	return *server->host && (!*end || *end == ':') && *server->port &&
	       !server->port[strspn(server->port, "0123456789")];
}

int https_open(struct https *server, const char *url, const char *ca_file, const char *via,
               struct error *err)
{
	if (!read_url(server, url))
		return error_set(err, EINVAL,
		                 "'%.200s' is not https://HOST[:PORT]; without TLS the host could "
		                 "hand this guest a key of its own",
		                 url);
	if (via && key_address_parse(via, &server->via, err) < 0)
		return -EINVAL;
	server->tls = SSL_CTX_new(TLS_client_method());
	if (!server->tls || SSL_CTX_load_verify_file(server->tls, ca_file) != 1)
		return error_set(err, EINVAL, "cannot read a certificate in PEM from %s", ca_file);
	SSL_CTX_set_min_proto_version(server->tls, TLS1_2_VERSION);
	SSL_CTX_set_verify(server->tls, SSL_VERIFY_PEER, NULL);
	/* So that the server's own certificate can be the one that is pinned. */
	X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(server->tls), X509_V_FLAG_PARTIAL_CHAIN);
	return 0;
}

static int connect_to(const struct sockaddr *address, socklen_t size)
{
	_cleanup_close_ int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	return fd < 0 || connect(fd, address, size) < 0 ? -errno : TAKE_FD(fd);
}

static int reach(const struct https *server, struct error *err)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	struct addrinfo *found = NULL;
	int fd = -EHOSTUNREACH, r;

	if (server->via.size)
		fd = connect_to((const struct sockaddr *)&server->via.storage, server->via.size);
	else if ((r = getaddrinfo(server->host, server->port, &hints, &found)))
		return error_set(err, fd, "cannot look up %s: %s", server->host, gai_strerror(r));
	for (const struct addrinfo *each = found; each && fd < 0; each = each->ai_next)
		fd = connect_to(each->ai_addr, each->ai_addrlen);
	if (found)
		freeaddrinfo(found);
	return fd < 0 ? error_errno(err, fd, "cannot reach %s", server->authority) : fd;
}

static int shake_hands(const struct https *server, SSL *tls, int fd, struct error *err)
{
	bool is_address = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), server->host) == 1;
	long verified;

	SSL_set_hostflags(tls, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
	if ((is_address || (SSL_set1_host(tls, server->host) == 1 &&
	                    SSL_set_tlsext_host_name(tls, server->host) == 1)) &&
	    SSL_set_fd(tls, fd) == 1 && SSL_connect(tls) == 1)
		return 0;
	verified = SSL_get_verify_result(tls);
	if (verified != X509_V_OK)
		return error_set(err, EPERM, "the pinned CA does not vouch for %s: %s",
		                 server->host, X509_verify_cert_error_string(verified));
	return error_set(err, EPROTO, "no TLS with %s: %s", server->authority,
	                 ERR_reason_error_string(ERR_peek_last_error()) ?: "the connection ended");
}

static void write_request(const struct https *server, const char *path, const char *body,
                          struct buffer *out)
{
	buffer_printf(out, "%s %s%s HTTP/1.1\r\n", body ? "POST" : "GET", server->prefix, path);
	header_write(out, "Host", server->authority);
	header_write(out, "User-Agent", "corpoclaw-key-client/" CORPOCLAW_VERSION);
	header_write(out, "Connection", "close");
	if (server->cookie)
		header_write(out, "Cookie", server->cookie);
	if (body)
		buffer_printf(out, "Content-Type: application/json\r\nContent-Length: %zu\r\n",
		              strlen(body));
	buffer_printf(out, "\r\n%s", body ?: "");
}

static int read_reply(SSL *tls, struct http_message *message, struct buffer *body,
                      struct error *err)
{
	_cleanup_buffer_ struct buffer in = {};
	bool ended = false;

	while (!message->complete && !message->fault && !ended && body->size <= REPLY_MAX) {
		char bytes[16384];
		int got = SSL_read(tls, bytes, sizeof(bytes));

		ended = got <= 0;
		if (!ended)
			buffer_append(&in, bytes, got);
		if (!message->has_head)
			http_read_head(message, &in);
		if (message->has_head && !message->complete)
			http_read_body(message, &in, ended, body);
	}
	if (message->complete && !message->fault)
		return 0;
	return error_set(err, EBADMSG, "cannot read the key broker's answer: %s",
	                 message->fault
	                         ?: ended ? "it is cut off"
	                                  : "it is over 2 MiB");
}

static void keep_cookie(struct https *server, const struct headers *headers)
{
	const char *cookie = strstr(headers_get(headers, "Set-Cookie") ?: "", KBS_COOKIE "=");

	if (cookie) {
		free(server->cookie);
		server->cookie = xstrndup(cookie, strcspn(cookie, ";, "));
	}
}

int https_call(struct https *server, const char *path, const char *body, struct buffer *reply,
               struct error *err)
{
	_cleanup_(http_message_clear) struct http_message message = { .is_reply = true };
	_cleanup_(SSL_freep) SSL *tls = SSL_new(server->tls);
	_cleanup_buffer_ struct buffer request = {};
	_cleanup_close_ int fd = reach(server, err);
	int r = fd < 0 ? fd : shake_hands(server, tls, fd, err);

	if (r < 0)
		return r;
	write_request(server, path, body, &request);
	/* If that fails, the answer or its absence says why. */
	SSL_write(tls, request.data, (int)request.size);
	r = read_reply(tls, &message, reply, err);
	if (r < 0)
		return r;
	SSL_shutdown(tls);
	keep_cookie(server, &message.headers);
	return (int)message.status;
}

void https_close(struct https *server)
{
	free(server->authority);
	free(server->host);
	free(server->port);
	free(server->prefix);
	free(server->cookie);
	SSL_CTX_free(server->tls);
}
