/* SPDX-License-Identifier: Apache-2.0 */
/* Where a rule leads, apart from how: its name, its range, or both. */
#pragma once

#include "policy-compiler/policy.h"

/* A rule with only the name and place, and with the range if that is asked for. */
struct egress_rule destination_of(const struct egress_rule *rule, bool with_range);
/* A total order by name and then by range, in which those without a name come first. */
int destination_compare(const struct egress_rule *a, const struct egress_rule *b);
/* The name, or else the range. */
void destination_describe(const struct egress_rule *rule, struct buffer *out);
