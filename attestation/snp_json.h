/* SPDX-License-Identifier: Apache-2.0 */
/* Trustee's peers send an SNP report field by field, as the Rust crate `sev` serialises it. */
#pragma once

#include <jansson.h>

#include "attestation/snp.h"

json_t *snp_json_write(const uint8_t report[static SNP_REPORT_SIZE]);
/* Returns the first field that is missing or misshapen, or NULL. */
const char *snp_json_read(const json_t *given, uint8_t report[static SNP_REPORT_SIZE]);

/* Bytes are a list of numbers there. */
json_t *snp_json_write_bytes(const uint8_t *bytes, size_t size);
bool snp_json_read_bytes(const json_t *array, uint8_t *out, size_t size);
