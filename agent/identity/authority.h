/* SPDX-License-Identifier: Apache-2.0 */
/* The CA that signs SVIDs, of whichever kind. Times are seconds since the epoch. */
#pragma once

#include "agent/identity/certificate.h"
#include "schemas/identity.pb-c.h"

/* A signer's successor is made when it has half of its life left, and takes over at one share. */
#define SIGNER_SHARES 6

/* Where an authority is found, and when. */
struct authority_place {
	const Corpoclaw__IdentitySettings *settings;
	const char *state_dir;
	uint64_t now;
};

/* A zeroed struct is empty. */
struct svid {
	struct buffer chain; /* PEM, the leaf first and without the root */
	struct buffer key;   /* PEM */
	uint64_t expires;
	char serial[CERTIFICATE_SERIAL_SIZE];
};

/* Makes or rotates the embedded one. SPIRE's is what was last fetched, and may have no signer. */
int authority_open(const struct authority_place *place, Corpoclaw__Authority **out,
                   struct error *err);
/* Wipes its keys. */
void authority_free(Corpoclaw__Authority *authority);
DEFINE_CLEANUP(Corpoclaw__Authority *, authority_free)
#define _cleanup_authority_ _cleanup_(authority_freep)

/* Appends the one that `key` and `chain` make. */
void authority_add_signer(Corpoclaw__Authority *authority, const EVP_PKEY *key,
                          const certificate_list *chain, uint64_t now);
void authority_add_roots(Corpoclaw__Authority *authority, const certificate_list *roots);
/* The one to sign with, or NULL if none is valid. */
const Corpoclaw__Signer *authority_signer(const Corpoclaw__Authority *authority, uint64_t now);
/* Whether no valid signer has half of its life left. */
bool authority_is_ageing(const Corpoclaw__Authority *authority, uint64_t now);

/* It lives no longer than its signer, and is checked against the roots. */
int authority_issue(const Corpoclaw__Authority *authority, const struct authority_place *place,
                    const char *spiffe_id, struct svid *out, struct error *err);
void svid_free(struct svid *svid);

/* authority_store.c: the state directory's. Of a file that is not there, an empty one is read. */
Corpoclaw__Authority *authority_new(void);
int authority_load(const struct authority_place *place, Corpoclaw__Authority **out,
                   struct error *err);
/* Waits for its turn to write, which lasts until the descriptor is closed. */
int authority_lock(const struct authority_place *place, struct error *err);
int authority_save(const struct authority_place *place, const Corpoclaw__Authority *authority,
                   struct error *err);

/* embedded.c and intermediate.c, for authority_open(). */
int authority_open_embedded(const struct authority_place *place, Corpoclaw__Authority **out,
                            struct error *err);
int authority_open_intermediate(const struct authority_place *place, Corpoclaw__Authority **out,
                                struct error *err);
