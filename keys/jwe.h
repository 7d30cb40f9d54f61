/* SPDX-License-Identifier: Apache-2.0 */
/* A secret on its way to a guest: JSON Web Encryption (RFC 7516), flattened, with A256GCM. */
#pragma once

#include "base/guarded.h"
#include "keys/jwk.h"

/* By jwk_algorithm(). NULL on failure. */
json_t *jwe_encrypt(EVP_PKEY *recipient, const void *secret, size_t size);
/* Takes only jwk_algorithm(), and so never RSA1_5. */
int jwe_decrypt(EVP_PKEY *key, const json_t *jwe, struct guarded *secret, struct error *err);
