/* SPDX-License-Identifier: Apache-2.0 */
/* An object in a pack, told as copies from another and new bytes. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

/* Fills the empty `out`. False if the delta is not for that base, or yields more than `most`. */
bool delta_apply(const struct buffer *base, const struct buffer *delta, size_t most,
                 struct buffer *out);
