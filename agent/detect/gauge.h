/* SPDX-License-Identifier: Apache-2.0 */
/* What the engine keeps for one rule, and what it gives a detector with each event. */
#pragma once

#include "agent/detect/totals.h"

#define GAUGE_SLICES 16
#define GAUGE_EVIDENCE 8
#define GAUGE_DISTINCT_MAX (2 * (size_t)DETECT_COUNT_MAX)
/* A rule that has fired does so again at this many times the amount, so no answer is for good. */
#define GAUGE_ENCORE 10

struct gauge {
	const struct detect_rule *rule;
	size_t number; /* of the rule */
	uint64_t limit;

	uint64_t slices[GAUGE_SLICES + 1]; /* a ring; the oldest is partly outside the window */
	uint64_t newest;                   /* which slice since the epoch that is */
	json_t *distinct;
	struct sign evidence[GAUGE_EVIDENCE]; /* a ring */
	uint64_t evidence_count;

	struct sign packer; /* the latest, or "" */
	uint64_t packed_ns;
	uint64_t sent_since;
};

struct sighting {
	const Corpoclaw__Event *event;
	uint64_t time_ns; /* the latest of any event so far */
	const char *workspace;
	struct total *total; /* the one that this event has made grow, or NULL */
	uint64_t growth;
};

/* Adds to the amount within the rule's window, and returns that. */
uint64_t gauge_add(struct gauge *gauge, uint64_t time_ns, uint64_t amount);
/* Whether the gauge has not had this text, or not within the window. */
bool gauge_is_new(struct gauge *gauge, uint64_t time_ns, const char *text);
void gauge_keep_evidence(struct gauge *gauge, const char *format, ...) _printf_(2, 3);
/* Whether the amount has reached the limit, which then moves on. */
bool gauge_reaches(uint64_t *limit, uint64_t amount);

/* detectors.c: true if the rule fires, with what was seen in `why`. */
bool detector_see(struct gauge *gauge, const struct sighting *sighting, struct buffer *why);

static inline uint64_t multiply_or_max(uint64_t a, uint64_t b)
{
	uint64_t product;

	return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}
