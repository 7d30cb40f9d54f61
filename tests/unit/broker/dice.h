/* SPDX-License-Identifier: Apache-2.0 */
/* Seeded texts, put together from pieces that matter to a parser. */
#pragma once

#include <stdlib.h>

#include "base/buffer.h"

static inline size_t dice_below(unsigned int *seed, size_t limit)
{
	return (size_t)rand_r(seed) % limit;
}

/* Appends fewer than `limit` of the pieces. */
#define DICE_TEXT(seed, limit, pieces, out)                          \
	for (size_t left_ = dice_below(seed, limit); left_; left_--) \
	buffer_printf(out, "%s", (pieces)[dice_below(seed, ARRAY_SIZE(pieces))])
