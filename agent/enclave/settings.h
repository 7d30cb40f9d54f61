/* SPDX-License-Identifier: Apache-2.0 */
/* The `enclave` of agent.yaml. */
#pragma once

#include "agent/secret/settings.h"

/* Gives it to each of the secrets that are kept there. */
void enclave_link_read(struct draft *draft, const struct node *node,
                       struct secret_sources *secrets);
