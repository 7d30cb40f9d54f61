/* SPDX-License-Identifier: Apache-2.0 */
/* The command's environment: a few defaults, the image's, and what the policy names. No more. */
#pragma once

#include "agent/sandbox/supervisor.h"

void environment_build(const struct supervisor *supervisor, struct strings *out);
