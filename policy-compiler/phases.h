/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A policy with phases is compiled once as a whole, with the rules of them all, and once for each
 * phase. A phase's policy is an ordinary one, and only such a one is ever enforced.
 */
#pragma once

#include "policy-compiler/policy.h"

#define POLICY_PHASES_MAX 8
#define PHASE_NAME_MAX 32
#define PHASE_WORDS_MAX 256

struct policy_phase {
	const char *name;
	const char *const *run; /* its command, ending with NULL; or NULL */
	uint64_t time_ms;       /* or 0 */
	bool ended_by_host;     /* the workload cannot move on from it */
	struct policy_place place;
	struct policy *policy; /* what is in force during it; the whole owns that */
};

/* The policy that this is a phase of, or itself. */
static inline const struct policy *policy_whole(const struct policy *policy)
{
	return policy->whole ?: policy;
}

/* For going over what can be in force: a policy without phases counts as its only one. */
static inline size_t policy_stage_count(const struct policy *whole)
{
	return whole->phase_count ?: 1;
}

static inline const struct policy *policy_stage(const struct policy *whole, size_t index)
{
	return whole->phase_count ? whole->phases[index].policy : whole;
}

/* The phase that this is the policy of, or NULL. */
const struct policy_phase *policy_own_phase(const struct policy *policy);
/* Returns the index, or an error that lists the names. */
int policy_find_phase(const struct policy *whole, const char *name, struct error *err);
/* The one in which the run's own command starts. */
int policy_command_stage(const struct policy *whole);
/* Whether the two have the same phases, leaving aside their rules and their time. */
bool policy_same_phases(const struct policy *a, const struct policy *b);
/* Keeps the whole alive until policy_free() is given the result. */
struct policy *policy_hold_phase(const struct policy *whole, size_t index);

/* What a draft knows of phases. */
struct draft_phases {
	struct policy_phase list[POLICY_PHASES_MAX];
	size_t count;
	const char *only;  /* the phase that is being compiled, or NULL for the whole */
	const char *scope; /* the phase whose `extends` is being read, or NULL */
	bool in_addition;
	const struct node **mentions; /* in rules */
	size_t mention_count;
	const char **names; /* allowed for some phases only, or by an addition */
	size_t name_count;
};

struct draft;
struct node;

void draft_read_phases(struct draft *draft, const struct node *node);
/* `phases` is the rule's key, or NULL. False if the rule is for other phases than the draft's. */
bool draft_takes_rule(struct draft *draft, const struct node *phases, const char *name);
/* Before draft_finish(). */
void draft_finish_phases(struct draft *draft);
