/* SPDX-License-Identifier: Apache-2.0 */
#include <openssl/core_names.h>
#include <openssl/ec.h>

#include "attestation/chain.h"
#include "base/openssl.h"

static const char *curve_of(int bits)
{
	return bits == 256 ? SN_X9_62_prime256v1 : SN_secp384r1;
}

bool ecdsa_holds(EVP_PKEY *key, int bits, const uint8_t *signature, const void *data, size_t size)
{
	_cleanup_(EVP_MD_CTX_freep) EVP_MD_CTX *context = EVP_MD_CTX_new();
	_cleanup_(ECDSA_SIG_freep) ECDSA_SIG *pair = ECDSA_SIG_new();
	uint8_t der[128], *end = der;
	int width = bits / 8;
	char curve[32];

	if (!key || !context || !pair ||
	    !EVP_PKEY_get_group_name(key, curve, sizeof(curve), NULL) ||
	    strcmp(curve, curve_of(bits)) != 0)
		return false;
	return ECDSA_SIG_set0(pair, BN_bin2bn(signature, width, NULL),
	                      BN_bin2bn(signature + width, width, NULL)) &&
	       i2d_ECDSA_SIG(pair, &end) > 0 &&
	       EVP_DigestVerifyInit(context, NULL, bits == 256 ? EVP_sha256() : EVP_sha384(), NULL,
	                            key) == 1 &&
	       EVP_DigestVerify(context, der, (size_t)(end - der), data, size) == 1;
}

EVP_PKEY *ecdsa_key(int bits, const uint8_t *point)
{
	_cleanup_(EVP_PKEY_CTX_freep) EVP_PKEY_CTX *context =
		EVP_PKEY_CTX_new_from_name(NULL, "EC", NULL);
	uint8_t encoded[1 + 2 * 48] = { POINT_CONVERSION_UNCOMPRESSED };
	size_t size = (size_t)bits / 4;
	OSSL_PARAM parameters[] = {
		OSSL_PARAM_construct_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, (char *)curve_of(bits),
		                                 0),
		OSSL_PARAM_construct_octet_string(OSSL_PKEY_PARAM_PUB_KEY, encoded, 1 + size),
		OSSL_PARAM_END,
	};
	EVP_PKEY *key = NULL;

	memcpy(encoded + 1, point, size);
	if (context && EVP_PKEY_fromdata_init(context) == 1)
		EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, parameters);
	return key;
}
