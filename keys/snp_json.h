/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Trustee's peers send an SNP report field by field, as the Rust crate `sev` serialises it. What
 * that form has no field for comes back as zeros, so a report that uses it fails its signature.
 */
#pragma once

#include <stdint.h>

#include "keys/members.h"

#define SNP_JSON_REPORT_SIZE 1184

json_t *snp_json_write(const uint8_t report[SNP_JSON_REPORT_SIZE]);
int snp_json_read(const json_t *fields, uint8_t report[SNP_JSON_REPORT_SIZE], struct error *err);
