/* SPDX-License-Identifier: Apache-2.0 */
/* Our policies only allow, so the blocks are cut out of the grants. */
#include "policy-compiler/evaluate.h"
#include "policy-compiler/import/job.h"

/* The closed ports of each address from `first` up to the next stretch. */
struct stretch {
	wide first;
	struct ports closed;
};

struct map {
	struct job *job;
	size_t next_block;
	struct stretch *stretches;
	size_t count;
};

static int compare_blocks(const void *first, const void *second)
{
	const struct block *a = first, *b = second;

	return COMPARE(a->prefix.first, b->prefix.first) ?: COMPARE(b->prefix.last, a->prefix.last);
}

static struct ports ports_less(struct job *job, struct ports a, struct ports b)
{
	return (struct ports){ { spans_without(job, a.of[TCP], b.of[TCP]),
		                 spans_without(job, a.of[UDP], b.of[UDP]) } };
}

static bool ports_equal(struct ports a, struct ports b)
{
	return spans_equal(a.of[TCP], b.of[TCP]) && spans_equal(a.of[UDP], b.of[UDP]);
}

static void add_stretch(struct map *map, wide first, struct ports closed)
{
	if (!map->count || !ports_equal(map->stretches[map->count - 1].closed, closed))
		*ARRAY_PUSH(map->stretches, map->count) = (struct stretch){ first, closed };
}

/* Two prefixes are nested or apart, so this goes no deeper than an address has bits. */
static void flatten(struct map *map, struct span rest, struct ports closed)
{
	struct job *job = map->job;

	while (job->blocks && map->next_block < job->block_count &&
	       job->blocks[map->next_block].prefix.first <= rest.last && !job->draft.failed) {
		const struct block *block = &job->blocks[map->next_block];
		struct span_heap heaps[PROTOCOLS] = {};

		ports_gather(job, heaps, closed);
		while (map->next_block < job->block_count &&
		       !compare_blocks(block, &job->blocks[map->next_block]))
			ports_gather(job, heaps, job->blocks[map->next_block++].ports);
		if (block->prefix.first > rest.first)
			add_stretch(map, rest.first, closed);
		flatten(map, block->prefix, ports_finish(job, heaps));
		if (block->prefix.last == rest.last)
			return;
		rest.first = block->prefix.last + 1;
	}
	add_stretch(map, rest.first, closed);
}

static size_t stretch_of(const struct map *map, wide address)
{
	size_t low = 0, high = map->count;

	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		if (map->stretches[middle].first <= address)
			low = middle;
		else
			high = middle;
	}
	return low;
}

static void cut_span(const struct map *map, const struct grant *grant, struct span rest)
{
	struct job *job = map->job;
	size_t at = stretch_of(map, rest.first);
	struct grant piece = *grant;

	piece.ports = ports_less(job, grant->ports, map->stretches[at].closed);
	for (at++; at < map->count && map->stretches[at].first <= rest.last && job_charge(job, 1);
	     at++) {
		struct ports open = ports_less(job, grant->ports, map->stretches[at].closed);

		if (ports_equal(open, piece.ports))
			continue;
		piece.addresses = spans_of(job, rest.first, map->stretches[at].first - 1);
		job_grant(job, &piece);
		piece.ports = open;
		rest.first = map->stretches[at].first;
	}
	piece.addresses = spans_of(job, rest.first, rest.last);
	job_grant(job, &piece);
}

static struct ports closed_anywhere(struct job *job, struct spans addresses)
{
	struct span_heap heaps[PROTOCOLS] = {};

	for (size_t i = 0; i < job->block_count; i++)
		if (spans_overlap(addresses, (struct spans){ &job->blocks[i].prefix, 1 }))
			ports_gather(job, heaps, job->blocks[i].ports);
	return ports_finish(job, heaps);
}

/* A name may come to resolve to any address that it can reach. */
static void cut_name(struct job *job, struct grant grant, struct ports closed)
{
	struct ports open = ports_less(job, grant.ports, closed);

	if (!ports_equal(open, grant.ports))
		job_note(job, IMPORT_LEFT_OUT, grant.place,
		         "%s, on the ports of a deny rule: it could resolve to a denied address, "
		         "and a rule cannot except one; if it never does, add it by hand",
		         grant.name);
	grant.ports = open;
	job_grant(job, &grant);
}

void import_subtract(struct job *job)
{
	_cleanup_free_ struct grant *grants = job->grants;
	size_t count = job->grant_count;
	struct ports for_names = closed_anywhere(job, job->public_addresses);
	struct ports for_services =
		closed_anywhere(job, spans_union(job, job->public_addresses, private_addresses));
	struct map map = { .job = job };

	job->grants = NULL;
	job->grant_count = 0;
	if (job->blocks)
		qsort(job->blocks, job->block_count, sizeof(*job->blocks), compare_blocks);
	flatten(&map, (struct span){ 0, WIDE_MAX }, (struct ports){});
	for (size_t i = 0; i < count && map.stretches && !job->draft.failed; i++) {
		struct grant *grant = &grants[i];

		if (grant->if_open && job->isolated)
			continue;
		grant->broad = spans_overlap(grant->addresses, job->public_addresses);
		if (grant->by_lookup)
			cut_name(job, *grant,
			         policy_name_is_service(grant->name) ? for_services : for_names);
		for (size_t j = 0; !grant->by_lookup && j < grant->addresses.count; j++)
			cut_span(&map, grant, grant->addresses.items[j]);
	}
	free(map.stretches);
}
