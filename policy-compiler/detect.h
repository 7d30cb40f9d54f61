/* SPDX-License-Identifier: Apache-2.0 */
/* The policy's `detect` section. docs/detection.md says what each detector looks for. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Digests hold these numbers. Compare two with response_covers(). */
enum response {
	RESPONSE_ALERT,
	RESPONSE_NARROW,
	RESPONSE_FREEZE,
	RESPONSE_KILL,
	RESPONSE_NARROW_AND_FREEZE, /* of response_join(); no policy can spell it */
};

/* Those that read a sandbox's events. */
enum detector {
	DETECTOR_CREDENTIAL_SWEEP,
	DETECTOR_MASS_DELETION,
	DETECTOR_ARCHIVE_UPLOAD,
	DETECTOR_VOLUME,
	DETECTOR_LINEAGE,
	DETECTOR_COUNT,
};

struct policy_detect {
	const struct detect_rule *rules; /* see detect_rule.h */
	size_t rule_count;
	const struct policy_taint *taint; /* these two may be NULL; see taint.h */
	const struct policy_honeytokens *honeytokens;
};

const char *response_name(enum response response);
/* Whether `own` does all that `other` does. A freeze is no narrowing: an approval undoes it. */
bool response_covers(enum response own, enum response other);
/* The mildest that covers both. */
enum response response_join(enum response one, enum response other);
bool detect_wants(const struct policy_detect *detect, enum detector detector);

struct draft;
struct meeting;
struct node;

/* The word in `node`, or `absent`. Two for one rule are joined by the caller. */
enum response node_response(struct draft *draft, const struct node *node, enum response absent);
void draft_read_detect(struct draft *draft, const struct node *node);
/* A bound's detectors are added, and the stricter response wins. */
void meet_detect(struct meeting *meeting);
