/* SPDX-License-Identifier: Apache-2.0 */
/* A node of the roster: what the current topic holds of it, and what is known of it so far. */
#pragma once

#include "sinks/fleet_keys.h"
#include "sinks/fleet_strands.h"

/* The gravest first. The first three take the node's key to bring about, and `forged` does not. */
enum finding_kind {
	FINDING_FORKED,
	FINDING_WIPED,
	FINDING_GAP,
	FINDING_FORGED,
	FINDING_TANGLED,
	FINDING_SILENT,
	FINDING_KINDS,
};

struct node_reading {
	struct strands strands;
	char *tenant;            /* of a tenant's chain */
	uint64_t claimed;        /* the largest size of a believed checkpoint record */
	uint64_t least_believed; /* the smallest size of a believed checkpoint, plus one */
	struct {
		uint64_t size; /* the largest, plus one */
		struct place place;
	} unbelieved_proof;
	bool settled; /* it is judged, and further readings pass it by */
};

struct node {
	struct node_keys keys;
	struct node_reading reading;
	json_t *findings[FINDING_KINDS]; /* the first of each kind */
	json_t *chains;                  /* how far each was checked */
	uint64_t signed_ns;              /* the last checkpoint that is of its records */
};

/* Keeps the first of each kind. `record` may be 0, and `place` and `topic` NULL. */
void node_find(struct node *node, enum finding_kind kind, const char *topic, uint64_t record,
               const struct place *place, const char *format, ...) _printf_(6, 7);
/* Turns the reading into findings, and a row of `chains`. */
void node_judge(struct node *node, const char *topic, const struct fleet_rules *rules);
/* For each chain, since a heartbeat reaches every tenant's. `signed_ns` is 0 if nothing is. */
void node_judge_silence(struct node *node, const char *topic, uint64_t signed_ns,
                        const struct fleet_rules *rules);
/* The caller releases it. */
json_t *node_report(struct node *node);
void node_reading_free(struct node_reading *reading);
void node_free(struct node *node);

json_t *fleet_json_number(uint64_t number);
