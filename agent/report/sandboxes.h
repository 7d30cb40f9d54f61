/* SPDX-License-Identifier: Apache-2.0 */
/* Each sandbox's story: how it began and ended, under which policies, and what killed it. */
#pragma once

#include "agent/report/processes.h"
#include "agent/report/tally.h"

#define SANDBOXES_SHOWN_MAX 100
#define KILLS_SHOWN_MAX 25 /* for a violation, and as many for other causes */
#define POLICY_CHANGES_SHOWN_MAX 50
#define SETTINGS_SHOWN_MAX 50
#define PATHS_SHOWN_MAX 2000 /* of all write-backs; as many again of those that were held */

struct sandboxes {
	json_t *open; /* by id, until its stop */
	json_t *shown, *kills, *policy_changes;
	json_t *numbering;
	uint64_t count, kill_counts[2], policy_change_count, paths_shown[2];
	struct processes processes;
	struct tally policies, mechanisms;
};

/* A report on one sandbox gives it all the room that the process trees have. */
void sandboxes_init(struct sandboxes *sandboxes, bool just_one);
/* `attested` is as for readers_add(). */
void sandboxes_add(struct sandboxes *sandboxes, uint64_t topics, const struct log_record *record,
                   const Corpoclaw__Event *event, const json_t *attested);
/* Once. Adds all of the above to the findings. */
void sandboxes_tell(struct sandboxes *sandboxes, json_t *findings);
void sandboxes_free(struct sandboxes *sandboxes);
