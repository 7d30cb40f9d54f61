/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The commits of one push, under names that are computed here. A name covers its commit's parents,
 * so a path from one to another is proof of descent, whoever wrote the pack.
 */
#pragma once

#include "agent/broker/git/object_id.h"

#define HISTORY_SIZE_MAX (16u << 20)
#define EDGE_MAX 256

struct history;

/* The commits that a walk came to and does not have. Any beyond EDGE_MAX are left out. */
struct edge {
	struct object_id ids[EDGE_MAX];
	size_t count;
};

struct history *history_new(size_t id_size);
void history_free(struct history *history);
DEFINE_CLEANUP(struct history *, history_free)

/* Returns the text as it is kept, or NULL once HISTORY_SIZE_MAX is spent. */
const struct buffer *history_add(struct history *history, const void *text, size_t size);
/* NULL if it has not been added. */
const struct buffer *history_find(const struct history *history, const struct object_id *id);
/* False means unproven. All calls share a budget of steps. */
bool history_descends(struct history *history, const struct object_id *new,
                      const struct object_id *old, struct edge *edge);
