/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/rule_index.h"

#include <string.h>

#include "policy-compiler/draft.h"
#include "policy-compiler/range.h"

static int compare_destinations(const struct index_entry *a, const struct index_entry *b)
{
	return strcmp(a->key, b->key) ?: range_compare(a->rule, b->rule);
}

/* Ties keep the policy's order, in which a rule that reaches the host itself comes first. */
static int compare_entries(const void *first, const void *second)
{
	const struct index_entry *a = first, *b = second;

	return compare_destinations(a, b) ?: COMPARE(a->rule, b->rule);
}

struct rule_index *rule_index_make(struct arena *arena, const struct policy *policy)
{
	struct rule_index *index = arena_alloc(arena, sizeof(*index));

	index->policy = policy;
	index->entries =
		arena_alloc(arena, (2 * policy->egress_count + 1) * sizeof(*index->entries));
	for (size_t i = 0; i < policy->egress_count; i++) {
		const struct egress_rule *rule = &policy->egress[i];

		if (rule->name)
			index->entries[index->count++] = (struct index_entry){ rule->name, rule };
		if (rule->has_cidr && !rule->tls)
			index->entries[index->count++] =
				(struct index_entry){ INDEX_ANY_PAYLOAD, rule };
		index->has_prefix[rule->prefix_bits] |= rule->has_cidr;
		index->has_proxy |= rule->proxy;
	}
	qsort(index->entries, index->count, sizeof(*index->entries), compare_entries);
	return index;
}

static const struct index_entry *first_from(const struct rule_index *index,
                                            const struct index_entry *wanted)
{
	size_t low = 0, high = index->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (compare_destinations(&index->entries[middle], wanted) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return &index->entries[low];
}

static bool visit_equal(const struct rule_index *index, const struct index_entry *wanted,
                        rule_visitor *visit, void *context)
{
	for (const struct index_entry *entry = first_from(index, wanted);
	     entry < index->entries + index->count && !compare_destinations(entry, wanted); entry++)
		if (!visit(context, entry->rule))
			return false;
	return true;
}

static bool visit_inside(const struct rule_index *index, const char *key,
                         const struct egress_rule *rule, rule_visitor *visit, void *context)
{
	struct egress_rule narrower = *rule;

	narrower.prefix_bits++;
	for (const struct index_entry *entry =
	             first_from(index, &(struct index_entry){ key, &narrower });
	     entry < index->entries + index->count && !strcmp(entry->key, key); entry++) {
		struct address network = range_network(&entry->rule->network, rule->prefix_bits);

		if (!address_equal(&network, &rule->network))
			break;
		/* IPv4 sorts inside ::/0, and is no part of it. */
		if (range_contains(rule, &entry->rule->network) && !visit(context, entry->rule))
			return false;
	}
	return true;
}

bool rule_index_visit(const struct rule_index *index, const char *key,
                      const struct egress_rule *rule, rule_visitor *visit, void *context)
{
	int widest = address_is_ipv4(&rule->network) ? IPV4_MAPPED_BITS : 0;
	struct egress_rule around = { .has_cidr = rule->has_cidr };
	const struct index_entry wanted = { key, &around };

	if (!rule->has_cidr)
		return visit_equal(index, &wanted, visit, context);
	for (int bits = rule->prefix_bits; bits >= widest; bits--) {
		if (!index->has_prefix[bits])
			continue;
		around.prefix_bits = bits;
		around.network = range_network(&rule->network, bits);
		if (!visit_equal(index, &wanted, visit, context))
			return false;
	}
	return visit_inside(index, key, rule, visit, context);
}
