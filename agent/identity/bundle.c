/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/identity/bundle.h"

#include "keys/jwk.h"

#define REFRESH_MAX_SECONDS 86400

static int read_roots(const Corpoclaw__Authority *authority, certificate_list **out,
                      struct error *err)
{
	*out = certificates_from_der(authority->roots, authority->n_roots);
	return *out ? 0 : error_set(err, ENOENT, "the CA has no bundle yet");
}

int trust_bundle_pem(const Corpoclaw__Authority *authority, struct buffer *out, struct error *err)
{
	_cleanup_certificates_ certificate_list *roots = NULL;
	int r = read_roots(authority, &roots, err);

	for (int i = 0; i < sk_X509_num(roots); i++)
		certificate_append_pem(sk_X509_value(roots, i), out);
	return r;
}

static json_t *entry_of(const X509 *root)
{
	const EVP_PKEY *key = X509_get0_pubkey(root);
	ProtobufCBinaryData der = certificate_to_der(root);
	json_t *entry = key ? jwk_write(key) : NULL;

	json_object_set_new(entry, "use", json_string("x509-svid"));
	json_object_set_new(entry, "x5c", json_pack("[o]", member_of_base64(der.data, der.len)));
	free(der.data);
	return entry;
}

/* A successor is in the bundle for two shares of a life before it signs. */
static uint64_t refresh_hint(const Corpoclaw__Authority *authority)
{
	uint64_t seconds = REFRESH_MAX_SECONDS;

	for (size_t i = 0; i < authority->n_signers; i++) {
		const Corpoclaw__Signer *signer = authority->signers[i];

		seconds = MIN(seconds, (signer->expires - signer->made) / SIGNER_SHARES / 2);
	}
	return MAX(seconds, 1);
}

int trust_bundle_json(const Corpoclaw__Authority *authority, json_t **out, struct error *err)
{
	_cleanup_certificates_ certificate_list *roots = NULL;
	json_auto_t *keys = json_array();
	int r = read_roots(authority, &roots, err);

	if (r < 0)
		return r;
	for (int i = 0; i < sk_X509_num(roots); i++)
		if (json_array_append_new(keys, entry_of(sk_X509_value(roots, i))) < 0)
			return error_set(err, ENOTSUP, "a JWK cannot hold the key of root %d",
			                 i + 1);
	*out = json_pack("{sO sI}", "keys", keys, "spiffe_refresh_hint",
	                 (json_int_t)refresh_hint(authority));
	if (authority->sequence)
		json_object_set_new(*out, "spiffe_sequence",
		                    json_integer((json_int_t)authority->sequence));
	return 0;
}
