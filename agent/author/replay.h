/* SPDX-License-Identifier: Apache-2.0 */
/* Past runs, judged again by a candidate policy. */
#pragma once

#include <jansson.h>

#include "agent/author/brokered.h"
#include "agent/detect/runs.h"

#define REPLAY_LISTED_MAX 1000 /* runs of each kind of change */

/* The gravest first. A run counts under one. */
enum replay_change {
	REPLAY_KILLED,
	REPLAY_SPARED, /* it was killed, and would not be */
	REPLAY_DENIED,
	REPLAY_ALLOWED, /* something that was denied would pass */
	REPLAY_CHANGES,
};

/* Zeroed, but for the first two. */
struct replay {
	const struct policy *candidate;
	const char *policy_name; /* only its runs; or NULL */

	uint64_t runs, changed[REPLAY_CHANGES];
	json_t *listed[REPLAY_CHANGES]; /* arrays of runs, each with its first such event */
	/* What cannot be known: */
	uint64_t lost_events, unfinished_runs, killed_runs, unjudged_events;
};

struct run_reader replay_reader(struct replay *replay);
void replay_free(struct replay *replay);
