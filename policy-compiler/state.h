/* SPDX-License-Identifier: Apache-2.0 */
/* `state`: parts of the sandbox's home that are kept from one run to the next. */
#pragma once

#include "policy-compiler/policy.h"

#define POLICY_STATES_MAX 16
#define STATE_PATHS_MAX 32
#define STATE_NAME_MAX 32
#define STATE_DEFAULT_BYTES (UINT64_C(256) << 20)

struct policy_state {
	const char *name;
	struct path_rules paths;  /* each "~/...", and none within another */
	struct path_rules logins; /* only for telling the user, and so no part of the digest */
	uint64_t bytes;
	bool shared; /* scope: user, so that every workspace gets it */
	struct policy_place place;
};

const struct policy_state *policy_find_state(const struct policy *policy, const char *name);
/* Whether a path of the form "~/..." is one of the state's, or lies in one. */
bool policy_state_covers(const struct policy_state *state, const char *path);

struct draft;
struct meeting;
struct node;

void draft_read_state(struct draft *draft, const struct node *node);
/* Makes the state if the draft has none of that name. NULL once the draft has failed. */
struct policy_state *draft_state(struct draft *draft, const char *name,
                                 const struct policy_place *place);
void draft_add_state_path(struct draft *draft, struct path_rules *list,
                          const struct path_rule *rule);
void draft_finish_state(struct draft *draft);
void meet_state(struct meeting *meeting);
