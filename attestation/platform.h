/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "schemas/attestation.pb-c.h"

/* "snp", "tdx" or "nitro"; else "". */
const char *attestation_platform_name(Attest__Platform platform);
/* In any letter case. Unspecified if there is none of that name. */
Attest__Platform attestation_platform_named(const char *name);
