/* SPDX-License-Identifier: Apache-2.0 */
#include "sinks/vouch.h"

#include "base/alloc.h"
#include "evidence/heads.h"
#include "sinks/fleet_keys.h"

struct link {
	uint64_t sequence;
	struct hash hash, previous;
	Corpoclaw__Event *event; /* if it is one to tell */
	size_t size;
	bool vouched;
};

struct witness {
	struct node_keys keys;
	struct link *links; /* as they came */
	size_t count;
};

struct vouching {
	struct witness *nodes; /* sorted by name */
	size_t count;
	size_t bytes;
	void (*tell)(const char *node, const Corpoclaw__Event *event);
};

static int node_by_name(const void *name, const void *node)
{
	return strcmp(name, node_keys_name(&((const struct witness *)node)->keys));
}

struct vouching *vouching_new(const struct trust *roster,
                              void (*tell)(const char *node, const Corpoclaw__Event *event))
{
	struct vouching *vouching = xcalloc(1, sizeof(*vouching));
	_cleanup_free_ struct node_keys *keys = node_keys_of_roster(roster, &vouching->count);

	vouching->tell = tell;
	vouching->nodes = xcalloc(vouching->count + 1, sizeof(*vouching->nodes));
	for (size_t i = 0; i < vouching->count; i++)
		vouching->nodes[i].keys = keys[i];
	return vouching;
}

static void forget(struct vouching *vouching, struct link *link)
{
	vouching->bytes -= link->size;
	event_free_unpackedp(&link->event);
}

static void take_record(struct vouching *vouching, struct witness *node,
                        const struct parcel *parcel)
{
	const Corpoclaw__Record *fields = &parcel->record.fields;
	_cleanup_(event_free_unpackedp) Corpoclaw__Event *event = NULL;
	struct link link = { .sequence = fields->tenant_sequence, .hash = parcel->record.hash };
	ProtobufCBinaryData personal = parcel->envelope->personal;
	size_t size = parcel->record.stored.len + personal.len;
	struct log_record record;

	/* The personal part is merged into the event, so it could say anything. */
	if (!hash_load(&link.previous, fields->tenant_previous.data, fields->tenant_previous.len) ||
	    !log_record_parse(&record, parcel->record.stored, &link.hash) ||
	    (personal.len && !log_record_set_personal(&record, personal)))
		return;
	if (size <= VOUCH_EVENT_MAX && vouching->bytes + size <= VOUCH_BYTES_MAX)
		event = log_record_event(&record);
	if (event && event->type_case == CORPOCLAW__EVENT__TYPE_ADMIN) {
		link.event = TAKE_PTR(event);
		link.size = size;
		vouching->bytes += size;
	}
	/* Signatures are dear, and most follow nothing that is to be told. */
	if (!link.event && !node->count)
		return;
	if (node->count == VOUCH_RECORDS_MAX) {
		forget(vouching, node->links);
		memmove(node->links, node->links + 1, --node->count * sizeof(link));
	}
	*ARRAY_PUSH(node->links, node->count) = link;
}

static int by_sequence(const void *a, const void *b)
{
	uint64_t first = ((const struct link *)a)->sequence;
	uint64_t second = ((const struct link *)b)->sequence;

	return (first > second) - (first < second);
}

static void take_proof(struct vouching *vouching, struct witness *node,
                       const Corpoclaw__HeadProof *proof)
{
	struct checkpoint says;
	struct hash wanted;
	size_t covered = 0;

	if (checkpoint_parse(proof->checkpoint, &says, NULL) < 0 ||
	    (!node->count && !says.hands_over) || !head_proof_holds(proof, &says) ||
	    !node_keys_believe(&node->keys, proof->checkpoint, &says) || !node->count ||
	    !hash_load(&wanted, proof->head->hash.data, proof->head->hash.len))
		return;
	qsort(node->links, node->count, sizeof(*node->links), by_sequence);
	while (covered < node->count && node->links[covered].sequence <= proof->head->sequence)
		covered++;
	for (size_t i = covered; i--;) {
		struct link *link = &node->links[i];

		link->vouched = hash_equal(&link->hash, &wanted);
		if (link->vouched)
			wanted = link->previous;
	}
	for (struct link *link = node->links; link < node->links + covered; link++) {
		if (link->vouched && link->event)
			vouching->tell(node_keys_name(&node->keys), link->event);
		forget(vouching, link);
	}
	node->count -= covered;
	memmove(node->links, node->links + covered, node->count * sizeof(*node->links));
}

void vouching_take(struct vouching *vouching, const struct parcel *parcel)
{
	struct witness *node = bsearch(parcel->envelope->node, vouching->nodes, vouching->count,
	                               sizeof(*node), node_by_name);

	if (node && parcel->envelope->head_proof)
		take_proof(vouching, node, parcel->envelope->head_proof);
	else if (node)
		take_record(vouching, node, parcel);
}

void vouching_free(struct vouching *vouching)
{
	for (size_t i = 0; i < vouching->count; i++) {
		struct witness *node = &vouching->nodes[i];

		while (node->count)
			forget(vouching, &node->links[--node->count]);
		free(node->links);
		node_keys_free(&node->keys);
	}
	free(vouching->nodes);
	free(vouching);
}
