/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/ssh/signature.h"

#include <openssl/ec.h>

#include "base/openssl.h"

static bool pick_digest(const struct ssh_key *key, struct reader algorithm, const char **digest)
{
	*digest = key->type->digest;
	if (!EVP_PKEY_is_a(key->key, "RSA"))
		return ssh_is(algorithm, key->type->name);
	if (ssh_is(algorithm, "rsa-sha2-256"))
		*digest = "SHA256";
	if (ssh_is(algorithm, "rsa-sha2-512"))
		*digest = "SHA512";
	return *digest;
}

static void put_big_number(struct buffer *out, const BIGNUM *number)
{
	int size = BN_num_bits(number) / 8 + 1; /* with room for a clear sign bit */

	ssh_put_number(out, size);
	BN_bn2binpad(number, buffer_extend(out, size), size);
}

/* OpenSSL has an ECDSA signature in DER, and SSH as two numbers. */
static bool ecdsa_to_ssh(struct buffer *value)
{
	const uint8_t *der = (const uint8_t *)value->data;
	_cleanup_(ECDSA_SIG_freep) ECDSA_SIG *pair = d2i_ECDSA_SIG(NULL, &der, (long)value->size);

	if (!pair)
		return false;
	buffer_truncate(value, 0);
	put_big_number(value, ECDSA_SIG_get0_r(pair));
	put_big_number(value, ECDSA_SIG_get0_s(pair));
	return true;
}

static bool ecdsa_from_ssh(struct reader value, struct buffer *out)
{
	_cleanup_(ECDSA_SIG_freep) ECDSA_SIG *pair = ECDSA_SIG_new();
	struct reader r = ssh_string(&value), s = ssh_string(&value);
	uint8_t *der;

	if (!pair || !ssh_read_whole(&value))
		return false;
	if (!ECDSA_SIG_set0(pair, BN_bin2bn(r.next, (int)r.left, NULL),
	                    BN_bin2bn(s.next, (int)s.left, NULL)))
		abort();
	der = buffer_extend(out, i2d_ECDSA_SIG(pair, NULL));
	return i2d_ECDSA_SIG(pair, &der) > 0;
}

int ssh_sign(const struct ssh_key *key, struct reader algorithm, struct reader data,
             struct buffer *out)
{
	_cleanup_(EVP_MD_CTX_freep) EVP_MD_CTX *signer = EVP_MD_CTX_new();
	_cleanup_buffer_ struct buffer value = {};
	size_t size = EVP_PKEY_get_size(key->key);
	const char *digest;

	if (!pick_digest(key, algorithm, &digest))
		return -EOPNOTSUPP;
	if (!signer ||
	    EVP_DigestSignInit_ex(signer, NULL, digest, NULL, NULL, key->key, NULL) <= 0 ||
	    EVP_DigestSign(signer, buffer_extend(&value, size), &size, data.next, data.left) <= 0)
		return -EIO;
	buffer_truncate(&value, size);
	if (key->type->curve && !ecdsa_to_ssh(&value))
		return -EIO;
	ssh_put_string(out, algorithm.next, algorithm.left);
	ssh_put_string(out, value.data, value.size);
	return 0;
}

bool ssh_verify(const struct ssh_key *key, struct reader signature, struct reader data)
{
	_cleanup_(EVP_MD_CTX_freep) EVP_MD_CTX *verifier = EVP_MD_CTX_new();
	struct reader algorithm = ssh_string(&signature), value = ssh_string(&signature);
	_cleanup_buffer_ struct buffer der = {};
	const char *digest;

	if (!verifier || !ssh_read_whole(&signature) || !pick_digest(key, algorithm, &digest))
		return false;
	if (key->type->curve) {
		if (!ecdsa_from_ssh(value, &der))
			return false;
		value = reader_of(der.data, der.size);
	}
	return EVP_DigestVerifyInit_ex(verifier, NULL, digest, NULL, NULL, key->key, NULL) > 0 &&
	       EVP_DigestVerify(verifier, value.next, value.left, data.next, data.left) == 1;
}
