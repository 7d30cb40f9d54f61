/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Confidential Containers' init data: a TOML file with the guest agent's policy and its key broker.
 * A pod carries it in an annotation, and its digest is in the guest's evidence.
 */
#pragma once

#include "agent/pod/annotations.h"
#include "base/buffer.h"
#include "schemas/attestation.pb-c.h"

#define INIT_DATA_ANNOTATION KATA_HYPERVISOR_ANNOTATION "cc_init_data"
#define INIT_DATA_MAX (2u << 20)

struct init_data_digest {
	const char *field; /* of the evidence, as reference values name it */
	uint8_t bytes[48];
	size_t size;
	char hex[97];
};

/* From and to the annotation's value, which is gzip in base64. */
int init_data_unpack(const char *annotation, struct buffer *out, struct error *err);
void init_data_pack(const struct buffer *text, struct buffer *out);

/* `name` is for errors. The platform is SNP or TDX. */
int init_data_digest(const char *name, const struct buffer *text, Attest__Platform platform,
                     struct init_data_digest *out, struct error *err);
/* Fails for the known ways in which it would leave the guest open to its host, or unattested. */
int init_data_check(const char *name, const struct buffer *text, struct error *err);
