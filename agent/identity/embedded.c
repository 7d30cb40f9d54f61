/* SPDX-License-Identifier: Apache-2.0 */
/* The node's own CA. Whoever opens it moves it on, so it needs no process of its own. */
#include "agent/identity/authority.h"
#include "agent/identity/name.h"
#include "base/alloc.h"
#include "base/message.h"

static bool has_expired_signer(const Corpoclaw__Authority *authority, uint64_t now)
{
	for (size_t i = 0; i < authority->n_signers; i++)
		if (authority->signers[i]->expires <= now)
			return true;
	return false;
}

static bool is_due(const Corpoclaw__Authority *authority, uint64_t now)
{
	return authority_is_ageing(authority, now) || has_expired_signer(authority, now);
}

static int add_root(Corpoclaw__Authority *authority, const struct authority_place *place,
                    struct error *err)
{
	_cleanup_free_ char *id = xasprintf(SPIFFE_SCHEME "%s", place->settings->trust_domain);
	const struct certificate_order order = {
		.spiffe_id = id,
		.now = place->now,
		.expires = place->now + place->settings->authority_lifetime_ms / 1000,
	};
	_cleanup_certificates_ certificate_list *chain = sk_X509_new_null();
	_cleanup_(EVP_PKEY_freep) EVP_PKEY *key = NULL;
	_cleanup_(X509_freep) X509 *root = NULL;
	int r = certificate_make(&order, &root, &key, err);

	if (r < 0)
		return r;
	if (!chain || !X509_add_cert(chain, root, X509_ADD_FLAG_UP_REF))
		return certificate_failure(err, "cannot keep the CA's certificate");
	authority_add_signer(authority, key, chain, place->now);
	authority_add_roots(authority, chain);
	return 0;
}

static int carry_over(const Corpoclaw__Signer *signer, Corpoclaw__Authority *to, struct error *err)
{
	_cleanup_certificates_ certificate_list *chain =
		certificates_from_der(signer->chain, signer->n_chain);
	_cleanup_(EVP_PKEY_freep) EVP_PKEY *key = private_key_from_der(signer->key);

	if (!chain || !key)
		return error_set(err, EBADMSG, "the CA's key or certificates are damaged");
	authority_add_signer(to, key, chain, signer->made);
	authority_add_roots(to, chain);
	return 0;
}

static int rotate(const Corpoclaw__Authority *old, const struct authority_place *place,
                  Corpoclaw__Authority **out, struct error *err)
{
	_cleanup_authority_ Corpoclaw__Authority *new = authority_new();
	int r = 0;

	/* By the clock, so that it also rises across a state directory that was lost. */
	new->sequence = MAX(old->sequence + 1, place->now);
	for (size_t i = 0; !r && i < old->n_signers; i++)
		if (place->now < old->signers[i]->expires)
			r = carry_over(old->signers[i], new, err);
	if (!r && authority_is_ageing(new, place->now))
		r = add_root(new, place, err);
	r = r ?: authority_save(place, new, err);
	if (!r)
		*out = TAKE_PTR(new);
	return r;
}

int authority_open_embedded(const struct authority_place *place, Corpoclaw__Authority **out,
                            struct error *err)
{
	_cleanup_authority_ Corpoclaw__Authority *authority = NULL;
	_cleanup_close_ int lock = -1;
	int r = authority_load(place, &authority, err);

	if (!r && is_due(authority, place->now)) {
		authority_free(TAKE_PTR(authority));
		lock = authority_lock(place, err);
		r = lock < 0 ? lock : authority_load(place, &authority, err);
	}
	if (r < 0)
		return r;
	/* On a full disk, say, the old signer serves for as long as it is valid. */
	if (is_due(authority, place->now)) {
		r = rotate(authority, place, out, err);
		if (!r || !authority_signer(authority, place->now))
			return r;
	}
	*out = TAKE_PTR(authority);
	return 0;
}
