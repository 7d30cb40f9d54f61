/* SPDX-License-Identifier: Apache-2.0 */
/* One detector with one threshold and one response. A detector may have several. */
#pragma once

#include "policy-compiler/policy.h"

#define DETECT_RULES_MAX 32
#define DETECT_EXCEPTED_MAX 32
#define DETECT_COUNT_MAX 10000 /* of files or programs */

struct baseline;

struct detect_rule {
	enum detector detector;
	enum response response;
	uint64_t threshold; /* files, bytes or programs; for `volume`, the bytes always let by */
	uint64_t window_ms; /* 0: the whole run */
	uint64_t factor;    /* of `volume` */
	const struct baseline *baseline; /* of `volume` and `lineage` */
	const char **excepted; /* the names that `archive_upload` does not count, sorted */
	size_t excepted_count;
	struct policy_place place;
};

const char *detector_name(enum detector detector);
bool detect_rule_excepts(const struct detect_rule *rule, const char *name);
/* Whether `a` fires no later than `b` does, and at least as hard. */
bool detect_rule_covers(const struct detect_rule *a, const struct detect_rule *b);
/* "detect.mass_deletion: {response: freeze, files: 50} (p.yaml:9)" */
void detect_rule_describe(const struct detect_rule *rule, struct buffer *out);

/* A detector's value: a response, a mapping, or a list of those. */
void draft_read_detector(struct draft *draft, enum detector detector, const struct node *node);
/* Keeps the policy's rules in order, and without one that another makes idle. */
void draft_add_detect_rule(struct draft *draft, const struct detect_rule *rule);
