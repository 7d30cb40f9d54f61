/* SPDX-License-Identifier: Apache-2.0 */
/* Certificate chains and ECDSA. */
#pragma once

#include "attestation/hearing.h"

enum chain_use {
	CHAIN_AMD,
	CHAIN_INTEL,
	CHAIN_AWS,
	CHAIN_NVIDIA,
};

struct chain {
	STACK_OF(X509) * certificates; /* from the leaf to the root */
	bool test_root;
};

/*
 * Leads from `leaf` through the hearing's certificates to a root that is pinned for this use or
 * that the reference names, at the case's time, and applies the CRLs that were given.
 */
bool chain_build(struct hearing *hearing, enum chain_use use, X509 *leaf, struct chain *out);
/* The same for the key that signs the report; it names the root in the verdict. */
bool chain_endorse(struct hearing *hearing, enum chain_use use, X509 *leaf, struct chain *out);
/* Whether those that the evidence carries, from `first` on, would do without any collateral. */
bool chain_covers(struct hearing *hearing, enum chain_use use, const struct chain *chain,
                  int first);
void chain_release(struct chain *chain);
X509 *chain_root(const struct chain *chain);
/* Whether its public key is one of the reference's `gpu.signers`. */
bool chain_is_named_signer(const struct hearing *hearing, EVP_PKEY *key);

struct common_name {
	char text[80];
};

struct common_name certificate_common_name(const X509_NAME *name);
/* The content of an extension; `failed` is set if there is none. */
struct reader certificate_extension(const X509 *certificate, const char *oid);

/* `bits` is 256 or 384, for the curve and the hash alike. The signature is r and s, big-endian. */
bool ecdsa_holds(EVP_PKEY *key, int bits, const uint8_t *signature, const void *data, size_t size);
/* From x and y, big-endian. NULL unless that is a point of the curve. */
EVP_PKEY *ecdsa_key(int bits, const uint8_t *point);
