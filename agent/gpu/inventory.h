/* SPDX-License-Identifier: Apache-2.0 */
/* What `gpu list` and `doctor` show. It changes nothing, and needs no agent. */
#pragma once

#include <jansson.h>

#include "agent/gpu/settings.h"

/* An array, as docs/gpu.md has it, of each GPU and each device that is named or has a record. */
json_t *gpu_inventory(const struct gpu_settings *settings, const char *state_dir);
