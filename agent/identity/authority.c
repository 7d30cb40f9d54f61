/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/identity/authority.h"

#include <openssl/x509v3.h>

#include "agent/identity/name.h"
#include "base/alloc.h"
#include "base/message.h"
#include "base/text.h"

int authority_open(const struct authority_place *place, Corpoclaw__Authority **out,
                   struct error *err)
{
	if (*place->settings->spire_server)
		return authority_load(place, out, err);
	if (*place->settings->chain_file)
		return authority_open_intermediate(place, out, err);
	return authority_open_embedded(place, out, err);
}

void authority_free(Corpoclaw__Authority *authority)
{
	for (size_t i = 0; i < authority->n_signers; i++)
		OPENSSL_cleanse(authority->signers[i]->key.data, authority->signers[i]->key.len);
	message_free(authority);
}

static void append_all(const certificate_list *list, ProtobufCBinaryData **items, size_t *count)
{
	*items = xreallocarray(*items, *count + sk_X509_num(list), sizeof(**items));
	for (int i = 0; i < sk_X509_num(list); i++)
		(*items)[(*count)++] = certificate_to_der(sk_X509_value(list, i));
}

void authority_add_signer(Corpoclaw__Authority *authority, const EVP_PKEY *key,
                          const certificate_list *chain, uint64_t now)
{
	Corpoclaw__Signer *signer = xcalloc(1, sizeof(*signer));

	corpoclaw__signer__init(signer);
	signer->key = private_key_to_der(key);
	signer->made = now;
	signer->expires = certificates_expiry(chain);
	append_all(chain, &signer->chain, &signer->n_chain);
	authority->signers = (Corpoclaw__Signer **)xreallocarray(
		(void *)authority->signers, authority->n_signers + 1, sizeof(void *));
	authority->signers[authority->n_signers++] = signer;
}

void authority_add_roots(Corpoclaw__Authority *authority, const certificate_list *roots)
{
	append_all(roots, &authority->roots, &authority->n_roots);
}

/* Whether it is valid, and has more than that part of its life left. */
static bool has_left(const Corpoclaw__Signer *signer, uint64_t now, uint64_t one_in)
{
	return signer->made <= now + CERTIFICATE_SKEW_SECONDS && now < signer->expires &&
	       signer->expires - now > (signer->expires - signer->made) / one_in;
}

static const Corpoclaw__Signer *oldest_with(const Corpoclaw__Authority *authority, uint64_t now,
                                            uint64_t one_in)
{
	for (size_t i = 0; i < authority->n_signers; i++)
		if (has_left(authority->signers[i], now, one_in))
			return authority->signers[i];
	return NULL;
}

/* The older a signer is, the more verifiers have heard of it. */
const Corpoclaw__Signer *authority_signer(const Corpoclaw__Authority *authority, uint64_t now)
{
	return oldest_with(authority, now, SIGNER_SHARES)
	               ?: oldest_with(authority, now, UINT64_MAX);
}

bool authority_is_ageing(const Corpoclaw__Authority *authority, uint64_t now)
{
	return !oldest_with(authority, now, 2);
}

static int check_signer(X509 *signer, const EVP_PKEY *key, const char *trust_domain,
                        struct error *err)
{
	_cleanup_free_ char *wanted = xasprintf(SPIFFE_SCHEME "%s", trust_domain);
	_cleanup_free_ char *id = certificate_spiffe_id(signer);

	if (X509_check_private_key(signer, key) != 1)
		return certificate_failure(err,
		                           "the CA's key is not that of its first certificate");
	if (X509_check_ca(signer) != 1)
		return error_set(err, EINVAL, "the CA's first certificate may not sign others");
	if (id && text_starts_with(id, SPIFFE_SCHEME) && strcmp(id, wanted) != 0)
		return error_set(err, EINVAL, "the CA is for %.200s, not for %s", id, wanted);
	return 0;
}

int authority_issue(const Corpoclaw__Authority *authority, const struct authority_place *place,
                    const char *spiffe_id, struct svid *out, struct error *err)
{
	const Corpoclaw__Signer *signer = authority_signer(authority, place->now);
	struct certificate_order order = { .spiffe_id = spiffe_id, .now = place->now };
	_cleanup_certificates_ certificate_list *chain = NULL, *roots = NULL;
	_cleanup_(EVP_PKEY_freep) EVP_PKEY *signing_key = NULL, *key = NULL;
	_cleanup_(X509_freep) X509 *leaf = NULL;
	int r;

	if (!signer)
		return error_set(err, EKEYEXPIRED, "the CA has no certificate that is valid now");
	chain = certificates_from_der(signer->chain, signer->n_chain);
	roots = certificates_from_der(authority->roots, authority->n_roots);
	order.issuer_key = signing_key = private_key_from_der(signer->key);
	if (!chain || !roots || !signing_key)
		return error_set(err, EBADMSG, "the CA's key or certificates are damaged");
	order.issuer = sk_X509_value(chain, 0);
	order.expires = MIN(signer->expires, place->now + place->settings->svid_lifetime_ms / 1000);
	r = check_signer(order.issuer, signing_key, place->settings->trust_domain, err);
	r = r ?: certificate_make(&order, &leaf, &key, err);
	r = r ?: certificate_verify(leaf, chain, roots, place->now, err);
	if (r < 0)
		return r;
	out->expires = order.expires;
	X509_NAME_get_text_by_NID(X509_get_subject_name(leaf), NID_serialNumber, out->serial,
	                          sizeof(out->serial));
	private_key_append_pem(key, &out->key);
	certificate_append_pem(leaf, &out->chain);
	for (int i = 0; i < sk_X509_num(chain); i++)
		if (X509_self_signed(sk_X509_value(chain, i), 0) != 1)
			certificate_append_pem(sk_X509_value(chain, i), &out->chain);
	return 0;
}

void svid_free(struct svid *svid)
{
	buffer_wipe(&svid->key);
	buffer_free(&svid->chain);
	svid->expires = 0;
}
