/* SPDX-License-Identifier: Apache-2.0 */
/* A policy's brokered rules as the broker's Plan, with the operator's bindings applied. */
#pragma once

#include "agent/secret/custody.h"
#include "agent/secret/settings.h"
#include "policy-compiler/arena.h"
#include "policy-compiler/policy.h"
#include "schemas/broker.pb-c.h"

struct plan_draft {
	struct supervisor *supervisor;
	const struct policy *policy;
	Broker__Plan message; /* borrows from the policy, the custody and the rest of this */
	struct arena arena;
	struct buffer system_roots;
	struct held_secret **roots; /* for each route; NULL for the system's */
};

/* Loads the secrets that it needs. Whatever the result, custody_settle() is due. */
int plan_draft_make(struct supervisor *supervisor, const struct policy *policy,
                    struct plan_draft **out, struct error *err);
void plan_draft_free(struct plan_draft *draft);
DEFINE_CLEANUP(struct plan_draft *, plan_draft_free)
