/* SPDX-License-Identifier: Apache-2.0 */
/* What a policy's runs usually do: the file that `corpoclaw detect learn` writes. */
#pragma once

#include "policy-compiler/policy.h"

#define BASELINE_VERSION 1
#define BASELINE_ENTRIES_MAX 10000 /* in each list */
#define BASELINE_TEXT_MAX 512

struct baseline_volume {
	const char *destination;
	uint64_t bytes; /* the most that one run sent there */
};

struct baseline {
	const char *path;
	const struct baseline_volume *volumes; /* sorted */
	size_t volume_count;
	const char **launches; /* "parent > program", sorted */
	size_t launch_count;
};

/* NULL for a place that no run sent to. */
const struct baseline_volume *baseline_volume(const struct baseline *baseline,
                                              const char *destination);
bool baseline_has_launch(const struct baseline *baseline, const char *launch);
/* A total order of what they say, with NULL first. */
int baseline_compare(const struct baseline *a, const struct baseline *b);

/* Reads the file that `name` names, through the policy's loader. NULL on failure. */
const struct baseline *draft_read_baseline(struct draft *draft, const struct node *name);
