/* SPDX-License-Identifier: Apache-2.0 */
/* What a verifier has to trust. */
#pragma once

#include <jansson.h>

#include "agent/identity/authority.h"

int trust_bundle_pem(const Corpoclaw__Authority *authority, struct buffer *out, struct error *err);
/* As a JWK set, in the form that the SPIFFE specifications give. */
int trust_bundle_json(const Corpoclaw__Authority *authority, json_t **out, struct error *err);
