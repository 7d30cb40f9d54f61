/* SPDX-License-Identifier: Apache-2.0 */
/* An intersection while it is being made. The result borrows its strings from the two sides. */
#pragma once

#include "policy-compiler/draft.h"
#include "policy-compiler/intersect.h"

struct meeting {
	struct draft *draft;
	struct bounding *bounding;
	const struct policy *asked;
	const struct policy *bound;
};

void meeting_cut(struct meeting *meeting, const char *format, ...) _printf_(2, 3);

/* The list's nearest rule for the path or for a folder above it, or NULL. */
const struct path_rule *path_rules_covering(const struct path_rules *list, const char *given);
/* Its entry under env.pass or env.set, or NULL. */
const struct policy_variable *policy_find_variable(const struct policy *policy, const char *name);
/* Whether it is that address, or stands for all of that family. */
bool listener_covers(const struct address *listener, const struct address *address);

void meet_egress(struct meeting *meeting);
void meet_paths(struct meeting *meeting);
