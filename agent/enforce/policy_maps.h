/* SPDX-License-Identifier: Apache-2.0 */
/* A policy's maps in the kernel, shared by all sandboxes with its digest. */
#pragma once

#include "policy-compiler/policy.h"
#include "schemas/sandbox_maps.h"

/* Does nothing if they are there already. */
int policy_maps_install(const char *pins, const struct policy *policy);
/* Drops the policies that no sandbox uses, but for a few. */
void policy_maps_evict(const char *pins);
