/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "attestation/hearing.h"

/*
 * The claims of a JWT that is valid at the case's time, under ES384, by a key that a key set among
 * the collateral lists and the reference trusts. NULL once the case is refused.
 */
json_t *gpu_jwt_open(struct hearing *hearing, const char *jwt);
