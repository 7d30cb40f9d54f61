/* SPDX-License-Identifier: Apache-2.0 */
/* The public key that a guest binds in its evidence, as a JSON Web Key (RFC 7517). */
#pragma once

#include <openssl/evp.h>

#include "keys/members.h"

#define JWK_ECDH "ECDH-ES+A256KW"
#define JWK_RSA "RSA-OAEP-256"
#define JWK_RSA_BITS_MIN 2048
#define JWK_RSA_BITS_MAX 4096

/* A point on P-256, P-384 or P-521, or an RSA key. It does not look at "alg". NULL on failure. */
EVP_PKEY *jwk_read(const json_t *jwk, struct error *err);
/* The public half, with just the members that RFC 7638 requires. NULL if no JWK can hold it. */
json_t *jwk_write(const EVP_PKEY *key);
/* The one way in which a secret is encrypted to that key. */
const char *jwk_algorithm(const EVP_PKEY *key);
/* RFC 7638, with SHA-256. The caller frees it. */
char *jwk_thumbprint(const EVP_PKEY *key);
