/* SPDX-License-Identifier: Apache-2.0 */
/* What a bound leaves of one egress rule. */
#pragma once

#include "policy-compiler/rule_index.h"

struct rule_parts {
	struct arena *arena;       /* for the parts' ports and brokers */
	struct egress_rule *items; /* the caller frees it */
	size_t count;
	size_t rule_count; /* on the asking side, if more than one */
	size_t steps;
};

/* Whether the search has cost more than the sizes of the two sides warrant. */
bool meet_gave_up(const struct rule_index *bound, const struct rule_parts *parts);
/* Appends the parts, each with the rule's place. True if nothing of the rule is lost. */
bool meet_rule(const struct rule_index *bound, const struct egress_rule *rule,
               struct rule_parts *parts);
/* What `other` has in common with the rule, whose destination it overlaps. False if nothing. */
bool meet_pair(const struct rule_index *bound, const struct egress_rule *rule,
               const struct egress_rule *other, struct arena *arena, struct egress_rule *out);
/* Whether nothing of the rule is lost on the part's ports. */
bool rule_part_is_whole(const struct egress_rule *part, const struct egress_rule *rule);
/* Whether one of the policy's rules makes a proxy of all that `proxy` does. */
bool policy_keeps_proxy(const struct policy *policy, const struct egress_rule *proxy,
                        struct arena *arena);
