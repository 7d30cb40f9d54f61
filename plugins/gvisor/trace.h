/* SPDX-License-Identifier: Apache-2.0 */
/* The trace points that make the sentry a sensor. */
#pragma once

#include "base/error.h"
#include "plugins/oci/stage.h"

#define TRACE_CONFIG_PATH STAGE_BUNDLE "/trace.json"

/* On the stage: writes the file for --pod-init-config. */
int trace_write_config(const struct corpoclaw_spec *spec, struct error *err);
