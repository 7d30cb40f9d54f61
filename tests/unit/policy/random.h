/* SPDX-License-Identifier: Apache-2.0 */
/* Seeded policies and flows, for comparing an enforcer with the evaluator. */
#pragma once

#include "policy-compiler/evaluate.h"

/* The caller frees it. One seed gives one meaning, in either spelling. */
char *random_policy_text(uint64_t seed, bool backwards_and_twice);
/* The query points to `address`, which this fills in. */
struct flow_query random_flow(uint64_t *seed, struct address *address);
