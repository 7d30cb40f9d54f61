/* SPDX-License-Identifier: Apache-2.0 */
#include "attestation/gpu_jwt.h"

#include "attestation/chain.h"
#include "attestation/json.h"
#include "evidence/base64.h"

#define CLOCK_SKEW_S 60 /* a token is judged moments after another machine has dated it */
#define COORDINATE_SIZE 48

static json_t *decode_part(const char *start, const char *end)
{
	_cleanup_buffer_ struct buffer text = {};

	return base64url_decode(&text, start, (size_t)(end - start))
	               ? attestation_json_read(text.data, text.size)
	               : NULL;
}

static const json_t *find_key(const struct hearing *hearing, const char *id)
{
	const json_t *set, *key;
	size_t i, j;

	json_array_foreach(hearing->statements, i, set)
		json_array_foreach(json_object_get(set, "keys"), j, key)
			if (*id && !strcmp(json_member_text(key, "kid"), id))
				return key;
	return NULL;
}

static EVP_PKEY *bare_key(struct hearing *hearing, const json_t *jwk)
{
	const char *x = json_member_text(jwk, "x"), *y = json_member_text(jwk, "y");
	_cleanup_buffer_ struct buffer point = {};
	EVP_PKEY *key = NULL;

	if (base64url_decode(&point, x, strlen(x)) && point.size == COORDINATE_SIZE &&
	    base64url_decode(&point, y, strlen(y)) &&
	    point.size - COORDINATE_SIZE == COORDINATE_SIZE)
		key = ecdsa_key(384, (uint8_t *)point.data);
	if (chain_is_named_signer(hearing, key))
		return key;
	EVP_PKEY_free(key);
	hearing_refuse(hearing, "gpu", "the token's key is not one of the reference's gpu.signers");
	return NULL;
}

static bool add_certificate(struct hearing *hearing, const json_t *text)
{
	_cleanup_buffer_ struct buffer der = {};

	if (!json_is_string(text) ||
	    !base64_decode(&der, json_string_value(text), json_string_length(text)) || !der.size)
		return REFUSE(hearing, "gpu", "a key's 'x5c' is not base64");
	return collateral_add_certificate(hearing, (uint8_t *)der.data, der.size);
}

/* The key set is not signed, so the key is taken from its certificate. */
static EVP_PKEY *certified_key(struct hearing *hearing, const json_t *x5c)
{
	_cleanup_(chain_release) struct chain chain = {};
	int first = sk_X509_num(hearing->certificates);
	EVP_PKEY *key = NULL;
	size_t added = 0;

	while (added < json_array_size(x5c) && add_certificate(hearing, json_array_get(x5c, added)))
		added++;
	if (added == json_array_size(x5c) &&
	    chain_build(hearing, CHAIN_NVIDIA, sk_X509_value(hearing->certificates, first), &chain))
		key = X509_get_pubkey(sk_X509_value(hearing->certificates, first));
	/* Each GPU's JWT brings them again, and they would add up to the limit. */
	while (added--)
		X509_free(sk_X509_pop(hearing->certificates));
	return key;
}

static bool is_signed(struct hearing *hearing, const json_t *header, const char *jwt,
                      const char *dot)
{
	const char *id = json_member_text(header, "kid");
	const json_t *jwk = find_key(hearing, id), *x5c = json_object_get(jwk, "x5c");
	_cleanup_(EVP_PKEY_freep) EVP_PKEY *key = NULL;
	_cleanup_buffer_ struct buffer signature = {};

	if (strcmp(json_member_text(header, "alg"), "ES384") != 0 ||
	    json_object_get(header, "crit"))
		return REFUSE(hearing, "gpu", "the token is not signed with plain ES384");
	if (!jwk)
		return REFUSE(hearing, "gpu",
		              "no key set among the certificates has the key '%.100s'", id);
	key = json_array_size(x5c) ? certified_key(hearing, x5c) : bare_key(hearing, jwk);
	if (base64url_decode(&signature, dot + 1, strlen(dot + 1)) &&
	    signature.size == (size_t)2 * COORDINATE_SIZE &&
	    ecdsa_holds(key, 384, (uint8_t *)signature.data, jwt, (size_t)(dot - jwt)))
		return true;
	return REFUSE(hearing, "gpu", "the key '%.100s' did not sign the token", id);
}

static bool is_current(struct hearing *hearing, const json_t *claims)
{
	double now = (double)hearing->question->time;

	if (now >= json_number_value(json_object_get(claims, "exp")))
		return REFUSE(hearing, "gpu", "the token has expired");
	if (now + CLOCK_SKEW_S < json_number_value(json_object_get(claims, "nbf")))
		return REFUSE(hearing, "gpu", "the token is not valid yet");
	return true;
}

json_t *gpu_jwt_open(struct hearing *hearing, const char *jwt)
{
	const char *first = strchr(jwt, '.'), *second = first ? strchr(first + 1, '.') : NULL;
	json_auto_t *header = second ? decode_part(jwt, first) : NULL;
	json_auto_t *claims = second ? decode_part(first + 1, second) : NULL;

	if (!header || !claims) {
		hearing_refuse(hearing, "gpu", "the token holds something that is not a JWT");
		return NULL;
	}
	if (!is_signed(hearing, header, jwt, second) || !is_current(hearing, claims))
		return NULL;
	return TAKE_PTR(claims);
}
