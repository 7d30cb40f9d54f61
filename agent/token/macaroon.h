/* SPDX-License-Identifier: Apache-2.0 */
/* A macaroon in libmacaroons' version 2 format, with first-party caveats and no location. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/strings.h"

#define MACAROON_DIGEST_SIZE 32
#define MACAROON_CAVEATS_MAX 64

/* A zeroed struct is empty. No text in it has a control character of ASCII. */
struct macaroon {
	char *identifier;
	struct strings caveats;
	uint8_t signature[MACAROON_DIGEST_SIZE];
};

void macaroon_begin(struct macaroon *macaroon, const void *key, size_t key_size,
                    const char *identifier);
void macaroon_add(struct macaroon *macaroon, const char *caveat);
bool macaroon_is_signed(const struct macaroon *macaroon, const void *key, size_t key_size);
void macaroon_free(struct macaroon *macaroon);

/* Appends it as base64url without padding. */
void macaroon_write(const struct macaroon *macaroon, struct buffer *out);
/* `out` is to be freed even if this fails. */
int macaroon_read(const char *text, size_t size, struct macaroon *out, struct error *err);

/* HMAC-SHA256. `out` may be the key. */
void macaroon_hmac(const void *key, size_t key_size, const void *data, size_t size,
                   uint8_t out[MACAROON_DIGEST_SIZE]);
