/* SPDX-License-Identifier: Apache-2.0 */
/*
 * corpoclaw-spire: makes this node a downstream CA, as a nested SPIRE server does. The local SPIRE
 * agent gives it an SVID, and with that the server signs its key.
 */
#include <signal.h>
#include <sys/socket.h>

#include "agent/api/channel.h"
#include "agent/identity/authority.h"
#include "agent/identity/renewal.h"
#include "agent/identity/spire/courier.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/spawn.h"
#include "cri/grpc.h"
#include "schemas/spire.pb-c.h"

#define HINT "corpoclaw"
#define OUTCOME_SIZE_MAX (256u << 10)
#define LIFE_MAX_SECONDS 60 /* with the wait for another's turn */

DEFINE_CLEANUP(X509_REQ *, X509_REQ_free)

static int fetch_svids(const char *socket, Spire__SvidResponse **out, struct error *err)
{
	const struct grpc_call call = {
		.socket = socket,
		.method = "/SpiffeWorkloadAPI/FetchX509SVID",
		.flag = "workload.spiffe.io",
		.streams = true,
		.timeout_ms = SPIRE_PATIENCE_MS,
		.request = &(Spire__SvidRequest)SPIRE__SVID_REQUEST__INIT.base,
		.answer = &spire__svid_response__descriptor,
	};
	int r = grpc_call(&call, (void *)out, err);

	return r ?: (*out)->n_svids ? 0 : error_set(err, ENOENT, "%s gave no SVID", socket);
}

/* Other entries may select root too. */
static Spire__Svid *choose_svid(const Spire__SvidResponse *response)
{
	for (size_t i = 0; i < response->n_svids; i++)
		if (!strcmp(response->svids[i]->hint, HINT))
			return response->svids[i];
	return response->svids[0];
}

static int ask_courier(struct channel *courier, const struct authority_place *place,
                       Spire__Svid *svid, EVP_PKEY *key, certificate_list **chain,
                       struct error *err)
{
	Spire__DownstreamRequest request = SPIRE__DOWNSTREAM_REQUEST__INIT;
	_cleanup_(X509_REQ_freep) X509_REQ *csr = X509_REQ_new();
	_cleanup_message_ Spire__Outcome *outcome = NULL;
	Spire__Errand errand = SPIRE__ERRAND__INIT;
	int size, r;

	if (!key || !csr || !X509_REQ_set_pubkey(csr, key) || !X509_REQ_sign(csr, key, NULL) ||
	    (size = i2d_X509_REQ(csr, &request.csr.data)) <= 0)
		return certificate_failure(err, "cannot make a signing request");
	request.csr.len = size;
	request.preferred_ttl = (int32_t)(place->settings->svid_lifetime_ms / 1000 * SIGNER_SHARES);
	errand.svid = svid;
	errand.request = &request;
	r = channel_send(courier, &errand.base);
	OPENSSL_free(request.csr.data);
	r = r ?: channel_flush(courier, SPIRE_PATIENCE_MS);
	r = r
	            ?: channel_receive(courier, &spire__outcome__descriptor, SPIRE_PATIENCE_MS,
	                               (void *)&outcome);
	if (r < 0 || !outcome)
		return error_set(err, r, "%s does not answer", place->settings->spire_server);
	if (*outcome->failure || !outcome->response)
		return error_set(err, EIO, "%s", outcome->failure);
	*chain = certificates_from_der(outcome->response->chain, outcome->response->n_chain);
	return *chain ? 0 : error_set(err, EBADMSG, "the server's answer has no certificates");
}

/* The roots are the local agent's, so that nothing rests on the courier's word. */
static int renew(struct channel *courier, struct authority_place *place, struct error *err)
{
	_cleanup_certificates_ certificate_list *chain = NULL, *roots = NULL;
	_cleanup_authority_ Corpoclaw__Authority *authority = authority_new();
	_cleanup_(EVP_PKEY_freep) EVP_PKEY *key = EVP_EC_gen("P-256");
	_cleanup_grpc_ Spire__SvidResponse *svids = NULL;
	_cleanup_(svid_free) struct svid trial = {};
	Spire__Svid *svid;
	int r = fetch_svids(place->settings->spire_socket, &svids, err);

	if (r < 0)
		return r;
	svid = choose_svid(svids);
	roots = certificates_from_der(&svid->bundle, 1);
	if (!roots)
		return error_set(err, EBADMSG, "its agent gave no bundle");
	r = ask_courier(courier, place, svid, key, &chain, err);
	if (r < 0)
		return r;
	place->now = clock_ns(CLOCK_REALTIME) / NS_PER_SECOND;
	authority->server = xstrdup(place->settings->spire_server);
	authority_add_signer(authority, key, chain, place->now);
	authority_add_roots(authority, roots);
	return authority_issue(authority, place, "spiffe://trial/trial", &trial, err)
	               ?: authority_save(place, authority, err);
}

static int start_courier(const Corpoclaw__IdentitySettings *settings, struct channel *out,
                         struct error *err)
{
	_cleanup_close_ int theirs = -1;
	int r = spawn_socket_pair(SOCK_STREAM, &out->fd, &theirs);
	pid_t pid = r < 0 ? -1 : fork();

	if (pid == 0)
		courier_run(theirs, settings);
	out->receive_max = OUTCOME_SIZE_MAX;
	return pid < 0 ? error_errno(err, r ?: errno, "cannot start a process") : 0;
}

static int work(struct authority_place *place, struct error *err)
{
	_cleanup_(channel_close) struct channel courier = CHANNEL_INIT;
	_cleanup_authority_ Corpoclaw__Authority *last = NULL;
	_cleanup_close_ int lock = -1;
	/* First, while there is no key in memory. */
	int r = start_courier(place->settings, &courier, err);

	if (r < 0)
		return r;
	lock = authority_lock(place, err);
	r = lock < 0 ? lock : authority_load(place, &last, err);
	place->now = clock_ns(CLOCK_REALTIME) / NS_PER_SECOND;
	return r < 0 || !authority_is_ageing(last, place->now) ? r : renew(&courier, place, err);
}

int main(int argc, char **argv)
{
	Corpoclaw__IdentitySettings settings = CORPOCLAW__IDENTITY_SETTINGS__INIT;
	struct error err = {};
	const char *report;

	if (argc != 6) {
		fputs(SPIRE_PROGRAM ": only corpoclaw starts this program\n", stderr);
		return 2;
	}
	signal(SIGPIPE, SIG_IGN);
	alarm(LIFE_MAX_SECONDS);
	settings.trust_domain = argv[2];
	settings.spire_server = argv[3];
	settings.spire_socket = argv[4];
	settings.svid_lifetime_ms = strtoull(argv[5], NULL, 10);
	report = work(&(struct authority_place){ &settings, argv[1], 0 }, &err) < 0 ? err.message
	                                                                            : "";
	send(SPAWN_FIRST_FD, report, strlen(report) + 1, MSG_NOSIGNAL);
	return *report ? EXIT_FAILURE : EXIT_SUCCESS;
}
