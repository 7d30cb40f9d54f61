/* SPDX-License-Identifier: Apache-2.0 */
/* The configuration's `identity`. docs/identity.md has the format. */
#pragma once

#include "policy-compiler/node.h"
#include "schemas/identity.pb-c.h"

/* The defaults, for an absent node. The result is for message_free(). */
Corpoclaw__IdentitySettings *identity_settings_read(struct draft *draft, const struct node *node);
