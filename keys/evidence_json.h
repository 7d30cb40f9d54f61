/* SPDX-License-Identifier: Apache-2.0 */
/* A processor's evidence as the protocol's `primary_evidence`. The GPU's token travels apart. */
#pragma once

#include "keys/members.h"
#include "schemas/attestation.pb-c.h"

#define KEY_COLLATERAL_MAX 16

/* Free it with attest__evidence__free_unpacked(). */
Attest__Evidence *key_evidence_new(Attest__Platform platform);
/* These two take the buffer's contents. */
ProtobufCBinaryData key_bytes_take(struct buffer *bytes);
void key_evidence_add_collateral(Attest__Evidence *evidence, struct buffer *bytes);

/* NULL on failure. */
json_t *key_evidence_write(const Attest__Evidence *evidence, struct error *err);
/* Fills in the report and the collateral, by the platform that `out` has. */
int key_evidence_read(const json_t *primary, Attest__Evidence *out, struct error *err);
