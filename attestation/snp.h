/* SPDX-License-Identifier: Apache-2.0 */
/* ATTESTATION_REPORT, from AMD's SEV-SNP firmware ABI (publication 56860). */
#pragma once

#include "attestation/hearing.h"

enum snp_offset {
	SNP_VERSION = 0x00,
	SNP_GUEST_SVN = 0x04,
	SNP_POLICY = 0x08,
	SNP_FAMILY_ID = 0x10,
	SNP_IMAGE_ID = 0x20,
	SNP_VMPL = 0x30,
	SNP_ALGORITHM = 0x34,
	SNP_CURRENT_TCB = 0x38,
	SNP_PLATFORM_INFO = 0x40,
	SNP_KEY_INFO = 0x48,
	SNP_REPORT_DATA = 0x50,
	SNP_MEASUREMENT = 0x90,
	SNP_HOST_DATA = 0xc0,
	SNP_ID_KEY_DIGEST = 0xe0,
	SNP_AUTHOR_KEY_DIGEST = 0x110,
	SNP_REPORT_ID = 0x140,
	SNP_REPORT_ID_MA = 0x160,
	SNP_REPORTED_TCB = 0x180,
	SNP_CPUID = 0x188, /* family, model, stepping; from version 3 */
	SNP_CHIP_ID = 0x1a0,
	SNP_COMMITTED_TCB = 0x1e0,
	SNP_CURRENT_FIRMWARE = 0x1e8, /* build, minor, major */
	SNP_COMMITTED_FIRMWARE = 0x1ec,
	SNP_LAUNCH_TCB = 0x1f0,
	SNP_LAUNCH_MITIGATIONS = 0x1f8, /* these two from version 5 */
	SNP_CURRENT_MITIGATIONS = 0x200,
	SNP_SIGNATURE_R = 0x2a0,
	SNP_SIGNATURE_S = 0x2e8,
	SNP_REPORT_SIZE = 0x4a0,
};

#define SNP_FAMILY_TURIN 0x1a
#define SNP_SCALAR_SIZE 72 /* of r and of s: little-endian, padded with zeros */

struct snp_component {
	const char *name;
	const char *oid;
	int at[2]; /* its byte in a TCB version before Turin, and from Turin on; -1 for none */
};

extern const struct snp_component snp_components[5];

/* Makes a report of the JSON that Trustee's guests send, and adds its certificates. */
bool snp_from_json(struct hearing *hearing, const uint8_t *text, size_t size,
                   uint8_t report[static SNP_REPORT_SIZE]);
