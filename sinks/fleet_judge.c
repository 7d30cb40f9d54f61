/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The trunk is the history that the highest signed head vouches for, pieced together from strands.
 * Every strand is then either part of it, or a finding.
 */
#include <inttypes.h>

#include "base/json_text.h"
#include "sinks/fleet_node.h"

struct judgement {
	struct node *node;
	const char *topic;
	const struct strands *strands;
	const struct strand *vouched; /* the one with the highest signed head */
	/* The newest first. Each counts from its own base up to that of the one before. */
	const struct strand *trunk[STRANDS_MAX];
	size_t trunk_count;
	uint64_t base, head, repeats;
};

#define FIND(judgement, kind, record, strand, ...)                                       \
	node_find((judgement)->node, kind, (judgement)->topic, record, &(strand)->place, \
	          __VA_ARGS__)

static bool same_hash(const struct hash *a, const struct hash *b)
{
	return a && b && hash_equal(a, b);
}

static bool passes_through(const struct strands *strands, const struct strand *strand,
                           const struct chain_head *point)
{
	return same_hash(strand_hash_at(strands, strand, point->sequence), &point->hash);
}

static const struct strand *most_signed(const struct strands *strands)
{
	const struct strand *best = strands->items;

	for (const struct strand *strand = best; strand < strands->items + strands->count; strand++)
		if (strand->signed_head.sequence > best->signed_head.sequence)
			best = strand;
	return best;
}

static const struct strand *newer_than(const struct strands *strands, const struct strand *piece)
{
	for (size_t i = 0; i < strands->count; i++)
		if (strands->items[i].head.sequence > piece->head.sequence &&
		    passes_through(strands, &strands->items[i], &piece->head))
			return &strands->items[i];
	return NULL;
}

static const struct strand *older_than(const struct strands *strands, const struct strand *piece)
{
	for (size_t i = 0; i < strands->count; i++)
		if (strands->items[i].base.sequence < piece->base.sequence &&
		    passes_through(strands, &strands->items[i], &piece->base))
			return &strands->items[i];
	return NULL;
}

static void find_trunk(struct judgement *judgement)
{
	const struct strand *piece = judgement->vouched, *next;

	while ((next = newer_than(judgement->strands, piece)))
		piece = next;
	judgement->head = piece->head.sequence;
	do {
		judgement->trunk[judgement->trunk_count++] = piece;
		judgement->base = piece->base.sequence;
	} while ((piece = older_than(judgement->strands, piece)));
}

static const struct hash *trunk_hash_at(const struct judgement *judgement, uint64_t sequence)
{
	for (size_t i = 0; i < judgement->trunk_count; i++)
		if (sequence >= judgement->trunk[i]->base.sequence)
			return strand_hash_at(judgement->strands, judgement->trunk[i], sequence);
	return NULL;
}

static bool is_on_trunk(const struct judgement *judgement, const struct chain_head *point)
{
	return same_hash(trunk_hash_at(judgement, point->sequence), &point->hash);
}

/* The last record that the strand is known to share with the trunk, or else its base. */
static uint64_t last_shared(const struct judgement *judgement, const struct strand *strand)
{
	const struct strands *strands = judgement->strands;

	for (size_t i = strands->mark_count; i--;)
		if (same_hash(trunk_hash_at(judgement, strands->marks[i]),
		              strand_hash_at(strands, strand, strands->marks[i])))
			return strands->marks[i];
	return strand->base.sequence;
}

static void find_second_history(const struct judgement *judgement, const struct strand *strand)
{
	const struct strand *oldest = judgement->trunk[judgement->trunk_count - 1],
			    *origin = strand, *later, *earlier;
	uint64_t shared = last_shared(judgement, strand);

	while ((earlier = older_than(judgement->strands, origin)))
		origin = earlier;
	later = MAX(origin, oldest);
	earlier = MIN(origin, oldest);
	if (!later->base.sequence && !passes_through(judgement->strands, earlier, &later->head) &&
	    !same_hash(strand_hash_at(judgement->strands, later, 1),
	               strand_hash_at(judgement->strands, earlier, 1)))
		FIND(judgement, FINDING_WIPED, 1, later,
		     "its chain had reached record %" PRIu64 ", and starts again at record 1",
		     earlier->head.sequence);
	else
		FIND(judgement, FINDING_FORKED, shared + 1, MAX(strand, judgement->vouched),
		     "its key signed two histories: they part at record %" PRIu64
		     " or later, and differ at record %" PRIu64,
		     shared + 1, strand->signed_head.sequence);
}

/* Where the records that lead up to the trunk's break off for the first time. */
static void find_gap(const struct judgement *judgement)
{
	const struct strands *strands = judgement->strands;
	const struct strand *piece = strands->items, *next, *resumed = NULL;

	for (size_t i = 1; i < strands->count; i++)
		if (strands->items[i].base.sequence < piece->base.sequence)
			piece = &strands->items[i];
	while ((next = newer_than(strands, piece)) && next->head.sequence < judgement->base)
		piece = next;
	for (size_t i = 0; i < strands->count; i++)
		if (strands->items[i].base.sequence > piece->head.sequence &&
		    (!resumed || strands->items[i].base.sequence < resumed->base.sequence))
			resumed = &strands->items[i];
	if (resumed)
		FIND(judgement, FINDING_GAP, piece->head.sequence + 1, resumed,
		     "records %" PRIu64 " to %" PRIu64 " are missing", piece->head.sequence + 1,
		     resumed->base.sequence);
	else
		FIND(judgement, FINDING_GAP, piece->signed_head.sequence + 1, piece,
		     "the records that it signed after record %" PRIu64 " are not all here",
		     piece->signed_head.sequence);
}

static void judge_strand(struct judgement *judgement, const struct strand *strand)
{
	const struct strand *oldest = judgement->trunk[judgement->trunk_count - 1];
	const struct chain_head *signed_head = &strand->signed_head;
	/* A log only grows, so a later signature over less of it is of another log. */
	bool went_back = strand > oldest && strand->signed_ns > judgement->vouched->signed_ns;
	uint64_t shared = last_shared(judgement, strand);

	if (is_on_trunk(judgement, &strand->head)) {
		judgement->repeats += strand->head.sequence - strand->base.sequence;
		if (strand->base.sequence >= judgement->base)
			return;
	}
	if (signed_head->sequence && !is_on_trunk(judgement, signed_head) &&
	    (signed_head->sequence >= judgement->base || went_back))
		find_second_history(judgement, strand);
	else if (strand->head.sequence < judgement->base &&
	         (signed_head->sequence || strand < oldest))
		find_gap(judgement);
	else if (strand->base.sequence <= judgement->head ||
	         strand->base.sequence > judgement->node->reading.claimed)
		FIND(judgement, FINDING_FORGED, MAX(shared, signed_head->sequence) + 1, strand,
		     "there is a record %" PRIu64 " that is not of its chain, and that its key did "
		     "not sign%s",
		     strand->head.sequence,
		     strand->base.sequence || shared ? ""
		                                     : "; or it was wiped, and has a new key now");
	if (strand->head.sequence >= judgement->base && strand->base.sequence < judgement->base &&
	    signed_head->sequence && signed_head->sequence < judgement->base && !went_back)
		find_gap(judgement);
}

static void judge_checkpoints(const struct judgement *judgement)
{
	const struct node_reading *reading = &judgement->node->reading;
	const struct strand *tip = judgement->trunk[0];
	uint64_t signed_to = judgement->vouched->signed_head.sequence, end = judgement->head;
	uint64_t first_unsigned = MAX(signed_to, judgement->base) + 1;

	for (size_t i = 0; i < judgement->trunk_count; end = judgement->trunk[i++]->base.sequence) {
		const struct strand *piece = judgement->trunk[i];

		if (piece->contradicted && piece->contradicted <= MIN(end, signed_to))
			FIND(judgement, FINDING_FORKED, piece->contradicted, piece,
			     "its record %" PRIu64 " is a signed checkpoint of another history",
			     piece->contradicted);
	}
	if (MAX(tip->unbelieved, tip->contradicted) > signed_to)
		FIND(judgement, FINDING_FORGED, first_unsigned, tip,
		     "no key that is believed signed its records from %" PRIu64
		     " on, though they have a checkpoint",
		     first_unsigned);
	if (reading->claimed > judgement->head)
		node_find(judgement->node, FINDING_GAP, judgement->topic, judgement->head + 1, NULL,
		          "it signed %" PRIu64 " records, but they break off after record %" PRIu64,
		          reading->claimed, judgement->head);
}

static void judge_chain(struct node *node, const char *topic, const struct fleet_rules *rules)
{
	const struct strands *strands = &node->reading.strands;
	struct judgement judgement = { node, topic, strands, .vouched = most_signed(strands) };
	uint64_t signed_to = judgement.vouched->signed_head.sequence, signed_ns = 0;
	const struct strand *oldest;

	find_trunk(&judgement);
	oldest = judgement.trunk[judgement.trunk_count - 1];
	for (size_t i = 0; i < strands->count; i++) {
		judge_strand(&judgement, &strands->items[i]);
		signed_ns = MAX(signed_ns, strands->items[i].signed_ns);
	}
	judge_checkpoints(&judgement);
	node_judge_silence(node, topic, signed_ns, rules);
	if (judgement.base && signed_to && !oldest->place.after_deleted && !rules->late_start)
		FIND(&judgement, FINDING_GAP, 1, oldest,
		     "records 1 to %" PRIu64 " are missing, and Kafka has deleted nothing",
		     judgement.base);

	/* Each of the trunk's records was counted once too. */
	judgement.repeats -= MIN(judgement.repeats, judgement.head - judgement.base);
	json_array_append_new(
		node->chains,
		json_pack("{ss so* so so so so sb}", "topic", topic, "tenant",
	                  json_escaped(node->reading.tenant), "first",
	                  fleet_json_number(judgement.base + 1), "last",
	                  fleet_json_number(judgement.head), "signed", fleet_json_number(signed_to),
	                  "repeats", fleet_json_number(strands->repeats + judgement.repeats),
	                  "older_deleted", judgement.base && oldest->place.after_deleted));
}

void node_judge(struct node *node, const char *topic, const struct fleet_rules *rules)
{
	const struct node_reading *reading = &node->reading;
	bool comparable = strands_are_comparable(&reading->strands);

	if (reading->strands.count && comparable)
		judge_chain(node, topic, rules);
	/* An older one may be by a key from before the roster's. */
	if (reading->unbelieved_proof.size &&
	    reading->unbelieved_proof.size >= reading->least_believed)
		node_find(node, FINDING_FORGED, topic, 0, &reading->unbelieved_proof.place,
		          "no key that is believed signed a head proof in its name");
	if (reading->strands.dropped)
		node_find(node, FINDING_TANGLED, topic, 0, NULL,
		          "its messages fall into more than %d separate runs, and only that many "
		          "were compared",
		          STRANDS_MAX);
	if (!comparable)
		node_find(node, FINDING_TANGLED, topic, 0, NULL,
		          "its messages fall into several runs, which changed from one reading to "
		          "the next");
}
