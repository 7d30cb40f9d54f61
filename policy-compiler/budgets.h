/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A rule's `upload` belongs to its destination, the name or else the range, and not to the rule:
 * every flow that goes there counts, whichever rule lets it.
 */
#pragma once

#include "policy-compiler/policy.h"

struct draft;
struct meeting;
struct node;

struct upload_budget {
	/*
	 * Its name, range and place alone. With both, the range is where a flow that shows no name
	 * counts as the name's. A name's entries are one budget, and agree on the rest.
	 */
	struct egress_rule destination;
	uint64_t bytes;
	enum response response;
};

void draft_read_budget(struct draft *draft, const struct node *node,
                       const struct egress_rule *rule);
/* Once the policy has its rules. */
void draft_finish_budgets(struct draft *draft);
/* Those of both sides hold. */
void meet_budgets(struct meeting *meeting);

/* The first of the name's entries, whose index is that of its meter, or NULL. */
const struct upload_budget *policy_name_budget(const struct policy *policy, const char *name);

static inline bool budget_is_first(const struct policy *policy, const struct upload_budget *budget)
{
	return !budget->destination.name ||
	       policy_name_budget(policy, budget->destination.name) == budget;
}

/* "upload: 10MiB to a.example, then kill (p.yaml:4)" */
void budget_describe(const struct upload_budget *budget, struct buffer *out);
