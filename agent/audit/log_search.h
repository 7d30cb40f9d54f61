/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "agent/audit/log.h"

/* log_find_last_event() on the segments in `dir`. Costs what lies after `from`. */
int log_search(int dir, struct log_position from, const char *sandbox, uint64_t *sandbox_sequence,
               struct error *err);
