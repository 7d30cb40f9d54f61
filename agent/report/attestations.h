/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The log's verdicts on confidential machines. A host could write any verdict into its log, but
 * not the vendor's signature under the evidence, so each acceptance is judged again.
 */
#pragma once

#include "agent/report/fact.h"

#define ATTESTATIONS_SHOWN_MAX 100 /* accepted ones, and as many refusals */
#define ATTESTATIONS_JUDGED_MAX 1000

/* A zeroed struct is empty. */
struct attestations {
	json_t *shown;
	uint64_t counts[2]; /* refused, accepted */
	uint64_t contradicted, first_contradicted;
};

/* Returns what is known of that record. Its `shields` says whether the host is proven shut out. */
json_t *attestations_add(struct attestations *attestations, const struct log_record *record,
                         const Corpoclaw__Event *event);
/* Sets `attestations`. */
void attestations_tell(const struct attestations *attestations, json_t *findings);
void attestations_free(struct attestations *attestations);
