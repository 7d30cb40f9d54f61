/* SPDX-License-Identifier: Apache-2.0 */
#include "attestation/platform.h"

#include <strings.h>

#include "base/macro.h"

static const char *const names[] = {
	[ATTEST__PLATFORM__PLATFORM_UNSPECIFIED] = "",
	[ATTEST__PLATFORM__PLATFORM_SNP] = "snp",
	[ATTEST__PLATFORM__PLATFORM_TDX] = "tdx",
	[ATTEST__PLATFORM__PLATFORM_NITRO] = "nitro",
};

const char *attestation_platform_name(Attest__Platform platform)
{
	return (size_t)platform < ARRAY_SIZE(names) ? names[platform] : "";
}

Attest__Platform attestation_platform_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (!strcasecmp(name, names[i]))
			return (Attest__Platform)i;
	return ATTEST__PLATFORM__PLATFORM_UNSPECIFIED;
}
