/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What one policy lets a workload do that another does not. Each remark completes "a workload can".
 * Where it cannot be shown that `base` allows as much, that counts as a gain.
 */
#pragma once

#include "policy-compiler/review/remarks.h"

void policy_list_gains(const struct policy *base, const struct policy *policy, struct remarks *out);
/* Differences that give and take nothing. */
void policy_list_other_changes(const struct policy *old, const struct policy *new,
                               struct remarks *out);

/* The parts of the first. */
struct comparison {
	const struct policy *base;
	const struct policy *policy;
	struct remarks *gains;
};

void gains_in_egress(const struct comparison *both);
/* `base` is NULL where the other policy has no terms for that host. */
void gains_in_terms(const struct egress_rule *rule, const Terms__Terms *base, struct remarks *out);
void gains_in_files(const struct comparison *both);
void gains_in_services(const struct comparison *both);
void gains_in_state(const struct comparison *both);
void gains_in_models(const struct comparison *both);
void gains_in_detect(const struct comparison *both);
