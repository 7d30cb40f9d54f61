/* SPDX-License-Identifier: Apache-2.0 */
/*
 * OpenSSL's HMAC() looks its digest up at each call, and brings megabytes of providers into the
 * sandbox's static program. Its plain SHA-256 does neither.
 */
#define OPENSSL_SUPPRESS_DEPRECATED
#include "agent/token/macaroon.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "base/alloc.h"

#define KEY_GENERATOR "macaroons-key-generator"

static void hash_padded(const uint8_t key[SHA256_CBLOCK], uint8_t pad, const void *data,
                        size_t size, uint8_t out[MACAROON_DIGEST_SIZE])
{
	uint8_t block[SHA256_CBLOCK];
	SHA256_CTX hash;

	for (size_t i = 0; i < sizeof(block); i++)
		block[i] = key[i] ^ pad;
	SHA256_Init(&hash);
	SHA256_Update(&hash, block, sizeof(block));
	SHA256_Update(&hash, data, size);
	SHA256_Final(out, &hash);
	explicit_bzero(block, sizeof(block));
}

void macaroon_hmac(const void *key, size_t key_size, const void *data, size_t size,
                   uint8_t out[MACAROON_DIGEST_SIZE])
{
	uint8_t block[SHA256_CBLOCK] = {};

	if (key_size > sizeof(block))
		abort();
	memcpy(block, key, key_size);
	hash_padded(block, 0x36, data, size, out);
	hash_padded(block, 0x5c, out, MACAROON_DIGEST_SIZE, out);
	explicit_bzero(block, sizeof(block));
}

static void extend(uint8_t signature[MACAROON_DIGEST_SIZE], const char *text)
{
	macaroon_hmac(signature, MACAROON_DIGEST_SIZE, text, strlen(text), signature);
}

static void sign_identifier(const void *key, size_t key_size, const char *identifier,
                            uint8_t out[MACAROON_DIGEST_SIZE])
{
	macaroon_hmac(KEY_GENERATOR, strlen(KEY_GENERATOR), key, key_size, out);
	extend(out, identifier);
}

void macaroon_begin(struct macaroon *macaroon, const void *key, size_t key_size,
                    const char *identifier)
{
	*macaroon = (struct macaroon){ .identifier = xstrdup(identifier) };
	sign_identifier(key, key_size, identifier, macaroon->signature);
}

void macaroon_add(struct macaroon *macaroon, const char *caveat)
{
	strings_add(&macaroon->caveats, xstrdup(caveat));
	extend(macaroon->signature, caveat);
}

bool macaroon_is_signed(const struct macaroon *macaroon, const void *key, size_t key_size)
{
	uint8_t expected[MACAROON_DIGEST_SIZE];
	bool same;

	sign_identifier(key, key_size, macaroon->identifier, expected);
	for (size_t i = 0; i < macaroon->caveats.count; i++)
		extend(expected, macaroon->caveats.items[i]);
	same = !CRYPTO_memcmp(expected, macaroon->signature, sizeof(expected));
	explicit_bzero(expected, sizeof(expected));
	return same;
}

void macaroon_free(struct macaroon *macaroon)
{
	free(macaroon->identifier);
	strings_free(&macaroon->caveats);
	explicit_bzero(macaroon, sizeof(*macaroon));
}
