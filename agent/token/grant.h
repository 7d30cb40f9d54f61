/* SPDX-License-Identifier: Apache-2.0 */
/* What an operator grants a user, or a holder a sub-agent, on its way to becoming caveats. */
#pragma once

#include "base/error.h"
#include "base/strings.h"

enum grant_part {
	GRANT_HOST,
	GRANT_REQUEST,
	GRANT_TOOL,
	GRANT_EFFECT,
	GRANT_REPOSITORY,
	GRANT_REF,
	GRANT_PART_COUNT,
};

/* A zeroed struct restricts nothing. */
struct grant {
	struct strings parts[GRANT_PART_COUNT];
};

/* As in a caveat, and as an option's name. */
extern const char *const grant_words[GRANT_PART_COUNT];

/* Checks the value, and brings it into the spelling that deeds have. */
int grant_add(struct grant *grant, enum grant_part part, const char *value, struct error *err);
void grant_caveats(const struct grant *grant, struct strings *out);
void grant_free(struct grant *grant);
