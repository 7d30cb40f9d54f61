/* SPDX-License-Identifier: Apache-2.0 */
/* A sandbox's trie of the addresses that it has resolved. */
#pragma once

#include "policy-compiler/policy.h"

/* Returns the descriptor of an empty one. */
int grants_create(void);
/* Lets the sandbox use `address` as the policy lets it use `name`. */
int grants_add(int grants, const struct policy *policy, const char *name,
               const struct address *address);
/* During the grace after a change of policy, a violation in this range is denied without a kill. */
int grants_forgive(int grants, const struct address *network, unsigned int prefix_bits);
