/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/identity/spire/courier.h"

#include <openssl/ssl.h>

#include "agent/api/channel.h"
#include "agent/confine/confine.h"
#include "agent/identity/certificate.h"
#include "agent/identity/name.h"
#include "agent/identity/renewal.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/openssl.h"
#include "cri/grpc.h"
#include "schemas/spire.pb-c.h"
#include "sinks/confine.h"

#define ALPN "\2h2"

DEFINE_CLEANUP(SSL_CTX *, SSL_CTX_free)

static int make_context(const Spire__Svid *svid, SSL_CTX **out, struct error *err)
{
	_cleanup_certificates_ certificate_list *chain = certificates_from_der(&svid->chain, 1),
						*roots = certificates_from_der(&svid->bundle, 1);
	_cleanup_(EVP_PKEY_freep) EVP_PKEY *key = private_key_from_der(svid->key);
	_cleanup_(X509_freep) X509 *leaf = chain ? sk_X509_shift(chain) : NULL;
	SSL_CTX *context = *out = SSL_CTX_new(TLS_client_method());

	if (!context || !leaf || !roots || !key ||
	    !SSL_CTX_use_cert_and_key(context, leaf, key, chain, 1) ||
	    !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
	    SSL_CTX_set_alpn_protos(context, (const uint8_t *)ALPN, strlen(ALPN)))
		return certificate_failure(err, "cannot use the SVID from its agent");
	for (int i = 0; i < sk_X509_num(roots); i++)
		X509_STORE_add_cert(SSL_CTX_get_cert_store(context), sk_X509_value(roots, i));
	X509_STORE_set_flags(SSL_CTX_get_cert_store(context), X509_V_FLAG_PARTIAL_CHAIN);
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
	SSL_CTX_set_mode(context,
	                 SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
	return 0;
}

/* Any workload of the trust domain has a certificate that passes, so the name decides. */
static int dial(SSL *tls, const Corpoclaw__IdentitySettings *settings, struct error *err)
{
	_cleanup_free_ char *wanted =
		xasprintf(SPIFFE_SCHEME "%s/spire/server", settings->trust_domain);
	BIO *line = BIO_new_connect(settings->spire_server);
	_cleanup_free_ char *id = NULL;

	SSL_set_bio(tls, line, line);
	errno = 0;
	if (!line || BIO_do_connect(line) <= 0)
		return errno ? error_errno(err, errno, "cannot connect")
		             : certificate_failure(err, "cannot connect");
	if (SSL_connect(tls) != 1)
		return certificate_failure(err, "cannot start TLS");
	id = certificate_spiffe_id(SSL_get0_peer_certificate(tls));
	if (!id || strcmp(id, wanted) != 0)
		return error_set(err, EPERM, "it is %.300s, not %s", id ?: "nameless", wanted);
	return fd_set_nonblocking(SSL_get_fd(tls));
}

static ssize_t as_socket_result(SSL *tls, int result)
{
	int cause = SSL_get_error(tls, result);

	errno = cause == SSL_ERROR_WANT_READ || cause == SSL_ERROR_WANT_WRITE ? EAGAIN : ECONNRESET;
	return result > 0 ? result : -1;
}

static ssize_t send_tls(void *tls, const void *data, size_t size)
{
	return as_socket_result(tls, SSL_write(tls, data, (int)size));
}

static ssize_t receive_tls(void *tls, void *data, size_t size)
{
	return as_socket_result(tls, SSL_read(tls, data, (int)size));
}

static int ask_server(const Spire__Errand *errand, const Corpoclaw__IdentitySettings *settings,
                      Spire__DownstreamResponse **out, struct error *err)
{
	struct grpc_tunnel tunnel = { .send = send_tls, .receive = receive_tls };
	const struct grpc_call call = {
		.method = "/spire.api.server.svid.v1.SVID/NewDownstreamX509CA",
		.timeout_ms = SPIRE_PATIENCE_MS,
		.request = &errand->request->base,
		.answer = &spire__downstream_response__descriptor,
		.tunnel = &tunnel,
	};
	_cleanup_(SSL_CTX_freep) SSL_CTX *context = NULL;
	_cleanup_(SSL_freep) SSL *tls = NULL;
	int r = make_context(errand->svid, &context, err);

	if (r < 0)
		return r;
	tunnel.context = tls = SSL_new(context);
	r = tls ? dial(tls, settings, err) : certificate_failure(err, "cannot start TLS");
	r = r ?: grpc_call_on(SSL_get_fd(tls), &call, (void *)out, err);
	if (r < 0)
		return error_wrap(err, r, "%s, asked by %s", settings->spire_server,
		                  errand->svid->spiffe_id);
	return 0;
}

void courier_run(int fd, const Corpoclaw__IdentitySettings *settings)
{
	Spire__Outcome outcome = SPIRE__OUTCOME__INIT;
	struct channel channel = { .fd = fd };
	Spire__Errand *errand = NULL;
	struct error err = {};
	int r = fd_close_others(&fd, 1) ?: sink_confine(HELPER_FIRST_ID + getpid());

	if (channel_receive(&channel, &spire__errand__descriptor, CHANNEL_FOREVER,
	                    (void *)&errand) < 0)
		_exit(EXIT_FAILURE);
	if (r < 0)
		error_format(&err, -r, SPIRE_PROGRAM " cannot confine itself");
	if (r < 0 || ask_server(errand, settings, &outcome.response, &err) < 0)
		outcome.failure = err.message;
	_exit(channel_send(&channel, &outcome.base) < 0 ||
	      channel_flush(&channel, CHANNEL_FOREVER) < 0);
}
