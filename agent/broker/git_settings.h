/* SPDX-License-Identifier: Apache-2.0 */
/* What git in a sandbox needs to use the policy's grants, as settings in its environment. */
#pragma once

#include "base/strings.h"
#include "policy-compiler/policy.h"

/* Appends "NAME=value" entries. `count` is the GIT_CONFIG_COUNT that is set already, or NULL. */
void git_settings_list(const struct policy *policy, const char *count, struct strings *out);
