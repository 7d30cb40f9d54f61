/* SPDX-License-Identifier: Apache-2.0 */
/* How much one sandbox has sent to each destination, by its events. A zeroed struct is empty. */
#pragma once

#include <jansson.h>

#include "agent/detect/signs.h"
#include "policy-compiler/detect_rule.h"

#define TOTALS_MAX 1024 /* any further destinations count as one */

struct total {
	struct sign destination;
	uint64_t closed; /* on connections that have ended */
	uint64_t bytes;  /* with those that are open, as far as samples have told */
	uint64_t limits[DETECT_RULES_MAX]; /* for the engine: where a rule fires next, or 0 */
};

struct totals {
	struct total **all;
	size_t count;
	json_t *index;
};

struct total *totals_find(struct totals *totals, const char *destination);
/* Takes in any event. Returns the total that has grown, and by how much, or NULL. */
struct total *totals_see(struct totals *totals, const Corpoclaw__Event *event, uint64_t *growth);
void totals_free(struct totals *totals);

static inline uint64_t add_or_max(uint64_t a, uint64_t b)
{
	return a + b < a ? UINT64_MAX : a + b;
}
