/* SPDX-License-Identifier: Apache-2.0 */
#include "keys/jwk.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/objects.h>
#include <openssl/param_build.h>

#include "base/openssl.h"
#include "evidence/base64.h"
#include "evidence/hash.h"

DEFINE_CLEANUP(OSSL_PARAM *, OSSL_PARAM_free)
DEFINE_CLEANUP(OSSL_PARAM_BLD *, OSSL_PARAM_BLD_free)

#define ED25519_SIZE 32

static const struct curve {
	const char *name;
	size_t size; /* of a coordinate */
} curves[] = { { "P-256", 32 }, { "P-384", 48 }, { "P-521", 66 } };

static EVP_PKEY *public_key_of(const char *type, OSSL_PARAM_BLD *builder)
{
	_cleanup_(OSSL_PARAM_freep) OSSL_PARAM *parameters = OSSL_PARAM_BLD_to_param(builder);
	_cleanup_(EVP_PKEY_CTX_freep) EVP_PKEY_CTX *context =
		EVP_PKEY_CTX_new_from_name(NULL, type, NULL);
	EVP_PKEY *key = NULL;

	if (parameters && EVP_PKEY_fromdata_init(context) == 1)
		EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, parameters);
	return key;
}

/* OpenSSL refuses a point that is not on the curve. */
static EVP_PKEY *read_point(const json_t *jwk, OSSL_PARAM_BLD *builder)
{
	_cleanup_buffer_ struct buffer point = {};
	const struct curve *curve = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(curves); i++)
		if (!strcmp(json_member_text(jwk, "crv"), curves[i].name))
			curve = &curves[i];
	buffer_append(&point, &(uint8_t){ POINT_CONVERSION_UNCOMPRESSED }, 1);
	if (!curve || !member_read_base64url(json_object_get(jwk, "x"), &point) ||
	    point.size != 1 + curve->size ||
	    !member_read_base64url(json_object_get(jwk, "y"), &point) ||
	    point.size != 1 + 2 * curve->size)
		return NULL;
	OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, curve->name, 0);
	OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point.data, point.size);
	return public_key_of("EC", builder);
}

/* Odd, and without the leading zeros that would give one key two thumbprints. */
static BIGNUM *read_odd_number(const json_t *value, int least_bits, int most_bits)
{
	_cleanup_buffer_ struct buffer bytes = {};
	_cleanup_(BN_freep) BIGNUM *number = NULL;

	if (member_read_base64url(value, &bytes) && bytes.size && *bytes.data)
		number = BN_bin2bn((uint8_t *)bytes.data, (int)bytes.size, NULL);
	if (!number || !BN_is_odd(number) || BN_num_bits(number) < least_bits ||
	    BN_num_bits(number) > most_bits)
		return NULL;
	return TAKE_PTR(number);
}

static EVP_PKEY *read_rsa(const json_t *jwk, OSSL_PARAM_BLD *builder)
{
	_cleanup_(BN_freep) BIGNUM *exponent = read_odd_number(json_object_get(jwk, "e"), 17, 32);
	_cleanup_(BN_freep) BIGNUM *modulus =
		read_odd_number(json_object_get(jwk, "n"), JWK_RSA_BITS_MIN, JWK_RSA_BITS_MAX);

	if (!modulus || !exponent)
		return NULL;
	OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, modulus);
	OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, exponent);
	return public_key_of("RSA", builder);
}

EVP_PKEY *jwk_read(const json_t *jwk, struct error *err)
{
	_cleanup_(OSSL_PARAM_BLD_freep) OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
	const char *type = json_member_text(jwk, "kty");
	EVP_PKEY *key = NULL;

	if (builder && !strcmp(type, "EC"))
		key = read_point(jwk, builder);
	else if (builder && !strcmp(type, "RSA"))
		key = read_rsa(jwk, builder);
	if (!key)
		error_format(err, 0,
		             "the key is no point on P-256, P-384 or P-521, and no RSA key of %d "
		             "to %d bits with an exponent from 65537 on",
		             JWK_RSA_BITS_MIN, JWK_RSA_BITS_MAX);
	return key;
}

/* `size` 0 is as short as it can be. */
static json_t *number_of(const EVP_PKEY *key, const char *name, size_t size)
{
	_cleanup_buffer_ struct buffer bytes = {};
	_cleanup_(BN_freep) BIGNUM *number = NULL;

	if (EVP_PKEY_get_bn_param(key, name, &number) != 1)
		return NULL;
	size = size ?: (size_t)BN_num_bytes(number);
	BN_bn2binpad(number, buffer_extend(&bytes, size), (int)size);
	return member_of_base64url(bytes.data, size);
}

json_t *jwk_write(const EVP_PKEY *key)
{
	size_t size = (EVP_PKEY_get_bits(key) + 7) / 8;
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
		                 member_of_base64url(point, sizeof(point)));
	return NULL;
}

const char *jwk_algorithm(const EVP_PKEY *key)
{
	return EVP_PKEY_is_a(key, "RSA") ? JWK_RSA : JWK_ECDH;
}

char *jwk_thumbprint(const EVP_PKEY *key)
{
	json_auto_t *jwk = jwk_write(key);
	_cleanup_free_ char *text = member_canonical(jwk);
	struct hash hash = hash_of_bytes(text, strlen(text));
	struct buffer thumbprint = {};

	base64url_encode(&thumbprint, hash.bytes, HASH_SIZE);
	return buffer_take(&thumbprint);
}
