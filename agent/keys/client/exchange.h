/* SPDX-License-Identifier: Apache-2.0 */
/* The guest's side of the protocol: request, challenge, attestation, resources. */
#pragma once

#include "agent/keys/client/https.h"
#include "base/guarded.h"
#include "keys/attester.h"

struct key_exchange {
	struct https server;
	struct key_attester attester;
	const char *gpu_attester; /* these two may be NULL */
	const char *init_data;
	EVP_PKEY *key; /* made for this exchange alone */
};

int key_exchange_attest(struct key_exchange *exchange, struct error *err);
int key_exchange_get(struct key_exchange *exchange, const char *resource, struct guarded *secret,
                     struct error *err);
void key_exchange_close(struct key_exchange *exchange);
