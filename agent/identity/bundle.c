/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/identity/bundle.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>

#include "base/alloc.h"
#include "evidence/base64.h"

#define REFRESH_MAX_SECONDS 86400
#define ED25519_SIZE 32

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

static json_t *base64url_of(const void *bytes, size_t size)
{
	_cleanup_buffer_ struct buffer text = {};

	base64_encode(&text, bytes, size);
	for (char *at = text.data; (at = strpbrk(at, "+/"));)
		*at = *at == '+' ? '-' : '_';
	return json_stringn(text.data, strcspn(text.data, "="));
}

/* Padded to `size` bytes, unless that is 0. */
static json_t *number_of(const EVP_PKEY *key, const char *name, int size)
{
	_cleanup_free_ uint8_t *bytes = NULL;
	BIGNUM *number = NULL;

	if (!EVP_PKEY_get_bn_param(key, name, &number))
		return NULL;
	size = MAX(size, BN_num_bytes(number));
	bytes = xcalloc(1, size + 1);
	BN_bn2binpad(number, bytes, size);
	BN_free(number);
	return base64url_of(bytes, size);
}

static json_t *key_of(const EVP_PKEY *key)
{
	int size = (EVP_PKEY_get_bits(key) + 7) / 8;
	uint8_t point[ED25519_SIZE];
	char group[64];

	if (EVP_PKEY_is_a(key, "RSA"))
		return json_pack("{ss so so}", "kty", "RSA", "n",
		                 number_of(key, OSSL_PKEY_PARAM_RSA_N, 0), "e",
		                 number_of(key, OSSL_PKEY_PARAM_RSA_E, 0));
	if (EVP_PKEY_is_a(key, "EC") && EVP_PKEY_get_group_name(key, group, sizeof(group), NULL))
		return json_pack("{ss ss so so}", "kty", "EC", "crv",
		                 EC_curve_nid2nist(OBJ_txt2nid(group)), "x",
		                 number_of(key, OSSL_PKEY_PARAM_EC_PUB_X, size), "y",
		                 number_of(key, OSSL_PKEY_PARAM_EC_PUB_Y, size));
	if (EVP_PKEY_is_a(key, "ED25519") &&
	    EVP_PKEY_get_raw_public_key(key, point, &(size_t){ sizeof(point) }))
		return json_pack("{ss ss so}", "kty", "OKP", "crv", "Ed25519", "x",
		                 base64url_of(point, sizeof(point)));
	return NULL;
}

static json_t *entry_of(const X509 *root)
{
	const EVP_PKEY *key = X509_get0_pubkey(root);
	ProtobufCBinaryData der = certificate_to_der(root);
	_cleanup_buffer_ struct buffer text = {};
	json_t *entry = key ? key_of(key) : NULL;

	base64_encode(&text, der.data, der.len);
	free(der.data);
	json_object_set_new(entry, "use", json_string("x509-svid"));
	json_object_set_new(entry, "x5c", json_pack("[s]", text.data));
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
