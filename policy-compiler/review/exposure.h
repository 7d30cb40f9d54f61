/* SPDX-License-Identifier: Apache-2.0 */
/* The worst that a policy permits, and what in it is likely a mistake. */
#pragma once

#include "policy-compiler/review/remarks.h"

/* A zeroed struct is empty. */
struct exposure {
	struct remarks reads, changes, sends;
	struct remarks warnings; /* their keys are "shadowed" and "exfiltration" */
};

void policy_find_exposure(const struct policy *policy, struct exposure *out);
void exposure_free(struct exposure *exposure);

/* Its parts. These two take a policy that can be in force, and so has no phases. */
void warn_of_shadowed_rules(const struct policy *policy, struct remarks *out);
void warn_of_exfiltration(const struct policy *policy, struct remarks *out);
void warn_of_shadowed_paths(const struct policy *policy, struct remarks *out);
