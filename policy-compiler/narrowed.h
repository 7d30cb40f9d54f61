/* SPDX-License-Identifier: Apache-2.0 */
/* What is left of a policy once a sandbox's egress has been narrowed. */
#pragma once

#include "policy-compiler/evaluate.h"

/* Whether some rule for the name has `stays_open`, so that its lookups still go upstream. */
bool policy_name_stays_open(const struct policy *policy, const char *name);
/* For a door that is not for HTTPS, where the filter cannot tell one rule's flows from another's.
 */
bool policy_door_stays_open(const struct policy *policy, enum door_kind kind);

/* As policy_evaluate_flow() and policy_evaluate_tunnel(). */
struct flow_verdict policy_evaluate_narrowed(const struct policy *policy,
                                             const struct flow_query *query);
struct flow_verdict policy_evaluate_narrowed_tunnel(const struct policy *policy,
                                                    const struct flow_query *query);

/* A rule of `new` that would stay open where none of `old` does, or NULL. */
const struct egress_rule *policy_reopening_rule(const struct policy *old, const struct policy *new);
