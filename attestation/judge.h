/* SPDX-License-Identifier: Apache-2.0 */
/* Judges a confidential machine's evidence. It reads no file and no clock. */
#pragma once

#include "schemas/attestation.pb-c.h"

#define ATTESTATION_CASE_VERSION 1

/* Always gives a verdict, which the caller frees with attest__verdict__free_unpacked(). */
Attest__Verdict *attestation_judge(const Attest__Case *question);
