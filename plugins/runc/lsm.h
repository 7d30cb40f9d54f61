/* SPDX-License-Identifier: Apache-2.0 */
/* The host's mandatory access control, where it has one. */
#pragma once

#include <jansson.h>

#include "plugins/plugin.h"

/* Puts the OCI `process` under a profile, loading it if need be, and reports what came of that. */
void lsm_configure(const struct corpoclaw_spec *spec, json_t *process);
