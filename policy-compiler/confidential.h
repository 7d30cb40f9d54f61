/* SPDX-License-Identifier: Apache-2.0 */
/* `confidential`: the workload runs only in a guest whose evidence meets these reference values. */
#pragma once

#include "policy-compiler/policy.h"

struct draft;
struct meeting;
struct node;

/* A later file's values replace an earlier one's, whole. */
void draft_read_confidential(struct draft *draft, const struct node *node);
/* Evidence must meet both sides. Fails the draft if none can. */
void meet_confidential(struct meeting *meeting);
/* Whether all evidence that meets `own` meets `other` too. */
bool confidential_is_within(const Attest__Reference *own, const Attest__Reference *other);
