/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One node's keys. Topics repeat and reorder checkpoints, so here a hand-over retires its signer
 * from a size of the log on, and not from the moment when it is read. Zeroed, it believes nothing.
 */
#pragma once

#include "evidence/trust.h"

#define NODE_KEYS_MAX 1024

struct node_keys {
	struct term {
		struct note_key key;
		uint64_t from, until; /* the sizes at which it last took over and handed over */
	} *terms;
	size_t count;
	/* A checkpoint comes once for each tenant, and its signature is dear. */
	struct hash last_note;
	size_t last_signer;
};

/* One for each node, sorted by name. The caller frees the list and each of them. */
struct node_keys *node_keys_of_roster(const struct trust *roster, size_t *count);

static inline const char *node_keys_name(const struct node_keys *keys)
{
	return keys->terms->key.name;
}

/* `says` is the note, parsed. */
bool node_keys_believe(struct node_keys *keys, const char *note, const struct checkpoint *says);
void node_keys_free(struct node_keys *keys);
