/* SPDX-License-Identifier: Apache-2.0 */
/* A sandbox's upload budgets in the kernel. A destination's count outlasts each policy. */
#pragma once

#include "policy-compiler/policy.h"
#include "schemas/sandbox_maps.h"

/* Starts zeroed. */
struct meter_book {
	struct meter_account *accounts;
	size_t count;
};

/* Gives the sandbox the policy's meters, in the order of its budgets. No packet may be counting. */
void meters_set(struct meter_book *book, struct sandbox *state, const struct policy *policy);
void meter_book_free(struct meter_book *book);
