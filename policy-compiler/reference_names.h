/* SPDX-License-Identifier: Apache-2.0 */
/* What each platform's evidence says that a reference can set terms for. */
#pragma once

#include <stdbool.h>

#include "schemas/attestation.pb-c.h"

#define REFERENCE_NAMES_MAX 32

struct reference_name {
	const char *name;
	size_t size;  /* in bytes */
	bool of_host; /* it differs among machines that run the same guest */
};

/* Each list ends with a zeroed entry. */
struct reference_names {
	struct reference_name registers[REFERENCE_NAMES_MAX + 1]; /* the launch measurement first */
	struct reference_name levels[REFERENCE_NAMES_MAX + 1];
};

/* Empty lists for a platform that is not known. */
const struct reference_names *reference_names_of(Attest__Platform platform);
