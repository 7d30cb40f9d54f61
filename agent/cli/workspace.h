/* SPDX-License-Identifier: Apache-2.0 */
/* Shared by the parts of `corpoclaw workspace`. */
#pragma once

#include "agent/workspace/quarantine.h"

/* One quarantine as it is listed. */
struct summary {
	char *id;
	struct inventory inventory; /* zeroed when it is damaged */
	bool raw;
};

struct summaries {
	struct summary *items; /* those that the caller can read, the newest first */
	size_t count;
};

int summaries_load(struct summaries *out, struct error *err);
void summaries_free(struct summaries *summaries);
/* By an id or the start of one; with NULL, the newest for the current folder. */
const struct summary *summaries_pick(const struct summaries *summaries, const char *id,
                                     struct error *err);
/* Unpacks it if it is raw. Root then becomes its owner, who could have written anything in it. */
int summary_adopt(const struct summary *summary, struct error *err);

json_t *summary_json(const char *id, const struct inventory *inventory);
json_t *change_json(const struct change *change);
/* Prints the changes that are wanted. */
int print_diff(const struct quarantine *quarantine, bool json, struct error *err);
