/* SPDX-License-Identifier: Apache-2.0 */
/* Judges a confidential machine's evidence. It reads no file and no clock. */
#pragma once

#include "schemas/attestation.pb-c.h"

#define ATTESTATION_CASE_VERSION 1

/* Past any of these a case is refused as malformed. */
#define ATTESTATION_PART_MAX (256u << 10)          /* bytes of a report or a token */
#define ATTESTATION_COLLATERAL_SIZE_MAX (2u << 20) /* in all; NVIDIA's key set is large */
#define ATTESTATION_COLLATERAL_MAX 32              /* pieces */
#define ATTESTATION_CERTIFICATES_MAX 64            /* certificates and CRLs in all of them */
#define ATTESTATION_NONCE_MAX 512                  /* for SNP and TDX only 64 bytes can match */

/* Always gives a verdict, which the caller frees with attest__verdict__free_unpacked(). */
Attest__Verdict *attestation_judge(const Attest__Case *question);
