/* SPDX-License-Identifier: Apache-2.0 */
/* Counts of the events that this agent has logged. Each label comes from a fixed list. */
#pragma once

#include "base/buffer.h"
#include "evidence/outline.h"

#define TALLY_LABELS_MAX 16

struct tally {
	uint64_t verdicts[TALLY_LABELS_MAX][CORPOCLAW__VERDICT__VERDICT_KILL + 1];
	uint64_t kills[TALLY_LABELS_MAX];
	uint64_t losses[TALLY_LABELS_MAX];
	uint64_t approvals[TALLY_LABELS_MAX];
	uint64_t detections[TALLY_LABELS_MAX];
	uint64_t starts;
	uint64_t latencies[TALLY_LABELS_MAX]; /* each bucket alone */
	uint64_t latency_sum_ns;
};

/* A log_observer, whose context is a struct tally. */
void tally_event(void *context, const struct event_outline *event);
/* In Prometheus's text format, as are these two. */
void tally_print(const struct tally *tally, struct buffer *out);

/* Heads a family. `name` lacks the product's prefix, here and below. */
void metric_declare(struct buffer *out, const char *name, const char *type, const char *help);
/* `label` may be NULL. `text` must need no escaping. */
void metric_print(struct buffer *out, const char *name, const char *label, const char *text,
                  double value);
