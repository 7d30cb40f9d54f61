/* SPDX-License-Identifier: Apache-2.0 */
#include "sinks/fleet_keys.h"

#include "base/alloc.h"

static void node_keys_add(struct node_keys *keys, const struct note_key *key, uint64_t from)
{
	for (struct term *term = keys->terms; term && term < keys->terms + keys->count; term++) {
		if (!note_key_equal(&term->key, key))
			continue;
		term->from = MAX(term->from, from);
		if (term->until <= from)
			term->until = UINT64_MAX;
		return;
	}
	if (keys->count < NODE_KEYS_MAX)
		*ARRAY_PUSH(keys->terms, keys->count) = (struct term){ *key, from, UINT64_MAX };
}

static int keys_by_name(const void *a, const void *b)
{
	return strcmp(((const struct trusted_key *)a)->key.name,
	              ((const struct trusted_key *)b)->key.name);
}

struct node_keys *node_keys_of_roster(const struct trust *roster, size_t *count)
{
	_cleanup_free_ struct trusted_key *keys = xcalloc(roster->count + 1, sizeof(*keys));
	struct node_keys *nodes = xcalloc(roster->count + 1, sizeof(*nodes));

	for (size_t i = 0; i < roster->count; i++)
		keys[i] = roster->keys[i];
	qsort(keys, roster->count, sizeof(*keys), keys_by_name);
	*count = 0;
	for (size_t i = 0; i < roster->count; i++) {
		*count += !i || keys_by_name(&keys[i - 1], &keys[i]);
		node_keys_add(&nodes[*count - 1], &keys[i].key, 0);
	}
	return nodes;
}

static struct term *signer_of(struct node_keys *keys, const char *note)
{
	const struct hash hash = hash_of_bytes(note, strlen(note));

	if (hash_equal(&hash, &keys->last_note))
		return &keys->terms[keys->last_signer];
	for (size_t i = keys->count; i--;)
		if (note_is_signed_by(note, &keys->terms[i].key)) {
			keys->last_note = hash;
			keys->last_signer = i;
			return &keys->terms[i];
		}
	return NULL;
}

bool node_keys_believe(struct node_keys *keys, const char *note, const struct checkpoint *says)
{
	struct term *signer = signer_of(keys, note);

	if (!signer || strcmp(signer->key.name, says->origin) != 0 || says->size > signer->until)
		return false;
	if (says->hands_over && says->size >= signer->from)
		signer->until = says->size;
	/* A key of another name is another node's, and only the roster brings those in. */
	if (says->hands_over && !strcmp(says->next_key.name, says->origin))
		node_keys_add(keys, &says->next_key, says->size);
	return true;
}

void node_keys_free(struct node_keys *keys)
{
	free(keys->terms);
	*keys = (struct node_keys){};
}
