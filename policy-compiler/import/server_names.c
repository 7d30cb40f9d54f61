/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Cilium merges the rules for one peer and port. If one of them has `serverNames`, the others need
 * such a name too, so a rule that reads as plain is not.
 */

#include "base/text.h"
#include "policy-compiler/import/cilium.h"
#include "policy-compiler/values.h"

#define ANY_PEER "all"
#define WORLD "world"

static const char *range_identity(struct job *job, const struct node *cidr)
{
	struct spans range = job_cidr(job, cidr, "a range");
	_cleanup_buffer_ struct buffer text = {};

	if (spans_equal(range, every_ipv4) || spans_equal(range, every_ipv6))
		return WORLD;
	buffer_printf(&text, "/");
	for (int shift = 0; range.count && shift < ADDRESS_BITS; shift += 32)
		buffer_printf(&text, "%x-%x,", (uint32_t)(range.items->first >> shift),
		              (uint32_t)(range.items->last >> shift));
	return arena_string(&job->draft.scratch, text.data);
}

/* The same text for peers that Cilium may take for one. NULL is any peer. */
static const char *identity(struct job *job, enum peer_kind kind, const struct node *peer)
{
	_cleanup_buffer_ struct buffer text = {};

	if (!peer)
		return ANY_PEER;
	if (kind == TO_FQDNS)
		return lookups_read(job, peer);
	if (kind == TO_CIDR)
		return range_identity(job, peer);
	if (kind == TO_CIDR_SET && node_member(peer, "cidr"))
		return range_identity(job, node_member(peer, "cidr"));
	if (kind == TO_SERVICES)
		peer = node_member(node_member(peer, "k8sService"), "serviceName") ?: peer;
	node_dump(peer, &text);
	job_charge(job, text.size / 32);
	text_lower(text.data);
	if (kind == TO_ENTITIES && text_starts_with(text.data, WORLD))
		return WORLD;
	return arena_string(&job->draft.scratch, text.data);
}

/* A named port may be any. */
static struct spans checked_ports(struct job *job, const struct node *rule)
{
	struct span_heap heap = {};

	FOR_EACH(entry, job_list(job, node_member(rule, "toPorts"), "toPorts")) {
		if (!job_charge(job, 1) || !filled(node_member(entry, "serverNames")))
			continue;
		FOR_EACH(item, job_list(job, node_member(entry, "ports"), "ports")) {
			const struct node *port = node_member(item, "port");
			const char *text = job_text(job, port, "'port'");
			unsigned long first = 0, last;

			if (!text[strspn(text, DIGITS)])
				first = job_number(job, port, "'port'", UINT16_MAX);
			last = job_number(job, node_member(item, "endPort"), "'endPort'",
			                  UINT16_MAX);
			heap_add(job, &heap,
			         first ? spans_of(job, first, MAX(first, last)) : every_port);
		}
	}
	return heap_finish(job, &heap);
}

static void add_peer(struct job *job, const char *peer, struct spans ports)
{
	if (job_charge(job, 4))
		*ARRAY_PUSH(job->checked, job->checked_count) =
			(struct checked_peer){ peer, ports };
}

static void read_rule(struct job *job, const struct node *rule)
{
	struct spans ports = checked_ports(job, rule);
	size_t before = job->checked_count;

	if (!ports.count)
		return;
	for (int kind = 0; kind < PEER_KINDS; kind++) {
		const char *key = cilium_peer_keys[kind];

		FOR_EACH(peer, job_list(job, node_member(rule, key), key))
			add_peer(job, identity(job, kind, peer), ports);
	}
	if (job->checked_count == before)
		add_peer(job, ANY_PEER, ports);
}

static int compare_peers(const void *a, const void *b)
{
	return strcmp(((const struct checked_peer *)a)->peer,
	              ((const struct checked_peer *)b)->peer);
}

void import_find_server_names(struct job *job)
{
	size_t kept = 0;

	for (size_t i = 0; i < job->source_count; i++) {
		const struct source *source = &job->sources[i];

		if (source->dialect == DIALECT_CILIUM && source->may_block &&
		    !node_member(source->spec, "nodeSelector"))
			FOR_EACH(rule, job_list(job, node_member(source->spec, "egress"), "egress"))
				read_rule(job, rule);
	}
	if (!job->checked)
		return;
	qsort(job->checked, job->checked_count, sizeof(*job->checked), compare_peers);
	for (size_t i = 0; i < job->checked_count;) {
		struct checked_peer merged = job->checked[i];
		struct span_heap heap = {};

		while (i < job->checked_count && !compare_peers(&merged, &job->checked[i]))
			heap_add(job, &heap, job->checked[i++].ports);
		merged.ports = heap_finish(job, &heap);
		job->checked[kept++] = merged;
	}
	job->checked_count = kept;
}

struct ports cilium_plain_ports(struct job *job, const struct node *rule, enum peer_kind kind,
                                const struct node *peer, struct ports ports)
{
	struct checked_peer wanted = {};
	const struct checked_peer *found;

	if (!job->checked)
		return ports;
	wanted.peer = identity(job, kind, peer);
	found = bsearch(&wanted, job->checked, job->checked_count, sizeof(wanted), compare_peers);
	if (!found || !spans_overlap(ports.of[TCP], found->ports))
		return ports;
	/* A rule for all ports is not merged with one for some. */
	if (spans_equal(ports.of[TCP], every_port) && !spans_equal(found->ports, every_port))
		return ports;
	job_note(job, IMPORT_LEFT_OUT, (peer ?: rule)->place,
	         "the ports on which another rule for this peer has 'serverNames': Cilium asks "
	         "for those names here too; remove that rule to allow any payload");
	ports.of[TCP] = spans_without(job, ports.of[TCP], found->ports);
	return ports;
}
