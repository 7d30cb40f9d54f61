/* SPDX-License-Identifier: Apache-2.0 */
/* A confidential machine asks its own hardware for evidence. */
#pragma once

#include "keys/evidence_json.h"

#define KEY_NONCE_MAX 64
#define KEY_EVIDENCE_MAX (256U << 10)
#define TSM_REPORTS "/sys/kernel/config/tsm/report"
#define NSM_DEVICE "/dev/nsm"

/* Linux's configfs-tsm. `entry` is a folder of our own under TSM_REPORTS. */
int tsm_platform(int entry, Attest__Platform *platform, struct error *err);
int tsm_collect(int entry, ProtobufCBinaryData nonce, Attest__Evidence *out, struct error *err);
/* The certificates that an SNP host has stored for its guests: the GHCB's table. */
int tsm_read_certificates(const void *table, size_t size, Attest__Evidence *out, struct error *err);

/* The Nitro Secure Module. */
int nsm_collect(ProtobufCBinaryData nonce, Attest__Evidence *out, struct error *err);
void nsm_write_request(ProtobufCBinaryData nonce, struct buffer *out);
int nsm_read_response(const void *response, size_t size, Attest__Evidence *out, struct error *err);
