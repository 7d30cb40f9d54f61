/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A rule's `labels` belong to its destination, the name or else the range, and not to the rule:
 * whatever comes from there has them, whichever rule lets it.
 */
#pragma once

#include "policy-compiler/policy.h"

struct labelled {
	struct egress_rule destination; /* its name or its range alone */
	unsigned int labels;
};

void draft_read_labels(struct draft *draft, const struct node *node,
                       const struct egress_rule *rule);
void draft_finish_labels(struct draft *draft);
/* Those of both sides hold. */
void meet_labels(struct meeting *meeting);

/* Those of that name, or of each range that covers that one. */
unsigned int policy_labels_over(const struct policy *policy, const struct egress_rule *destination);
/* With those of each range where the broker, whose flows the kernel does not see, may find it. */
unsigned int policy_name_labels(const struct policy *policy, const char *name);
/* "labels: [untrusted] on a.example" */
void labelled_describe(const struct labelled *entry, struct buffer *out);
