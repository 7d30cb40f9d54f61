/* SPDX-License-Identifier: Apache-2.0 */
/* `models`: weights from the host's store, each pinned by its manifest's digest. */
#pragma once

#include "policy-compiler/model_name.h"
#include "policy-compiler/policy.h"

#define POLICY_MODELS_MAX 32

struct policy_model {
	const char *name;     /* a model_name's key */
	const char *spelling; /* for advice, since a registry may mind the letter case */
	struct model_digest digest;
	struct policy_place place;
};

/* Whether the policy has that name with that digest. */
bool policy_has_model(const struct policy *policy, const struct policy_model *model);

struct draft;
struct meeting;
struct node;

void draft_read_models(struct draft *draft, const struct node *node);
void meet_models(struct meeting *meeting);
