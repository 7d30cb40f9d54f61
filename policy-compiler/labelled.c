/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/labelled.h"

#include "base/alloc.h"
#include "policy-compiler/destination.h"
#include "policy-compiler/evaluate.h"
#include "policy-compiler/meeting.h"
#include "policy-compiler/node.h"
#include "policy-compiler/range.h"
#include "policy-compiler/taint.h"

void draft_read_labels(struct draft *draft, const struct node *node, const struct egress_rule *rule)
{
	struct labelled entry = { .destination = destination_of(rule, !rule->name),
		                  .labels = node_labels(draft, node, "'labels'") };

	if (entry.labels)
		*ARRAY_PUSH(draft->labelled, draft->labelled_count) = entry;
}

/* Ranges come first. */
static int compare(const void *first, const void *second)
{
	const struct labelled *a = first, *b = second;

	return destination_compare(&a->destination, &b->destination);
}

void draft_finish_labels(struct draft *draft)
{
	struct labelled *list = draft->labelled;
	struct policy *policy = draft->policy;
	size_t kept = 0;

	if (!draft->labelled_count)
		return;
	if (!policy->detect.taint)
		draft_add_taint(draft, &(struct policy_taint){ .response = RESPONSE_NARROW,
		                                               .place = list->destination.place });
	qsort(list, draft->labelled_count, sizeof(*list), compare);
	for (size_t i = 0; i < draft->labelled_count; i++) {
		if (kept && !compare(&list[kept - 1], &list[i]))
			list[kept - 1].labels |= list[i].labels;
		else
			list[kept++] = list[i];
	}
	policy->labelled = arena_copy(draft->kept, list, kept * sizeof(*list));
	policy->labelled_count = kept;
}

void meet_labels(struct meeting *meeting)
{
	const struct policy *const sides[] = { meeting->bound, meeting->asked };
	struct draft *draft = meeting->draft;

	for (size_t side = 0; side < ARRAY_SIZE(sides); side++)
		for (size_t i = 0; i < sides[side]->labelled_count; i++)
			*ARRAY_PUSH(draft->labelled, draft->labelled_count) =
				sides[side]->labelled[i];
}

static unsigned int labels_of_ranges(const struct policy *policy, const struct egress_rule *rule)
{
	unsigned int labels = 0;

	for (size_t i = 0; i < policy->labelled_count && !policy->labelled[i].destination.name; i++)
		if (rules_may_share_address(rule, &policy->labelled[i].destination))
			labels |= policy->labelled[i].labels;
	return labels;
}

unsigned int policy_labels_over(const struct policy *policy, const struct egress_rule *destination)
{
	struct labelled wanted = { .destination = *destination };
	unsigned int labels = 0;

	for (unsigned int bits = 0; policy->labelled_count && bits <= destination->prefix_bits;
	     bits++) {
		const struct labelled *own;

		wanted.destination.prefix_bits = bits;
		wanted.destination.network = range_network(&destination->network, bits);
		own = bsearch(&wanted, policy->labelled, policy->labelled_count, sizeof(wanted),
		              compare);
		if (own && (destination->name || range_covers(&own->destination, destination)))
			labels |= own->labels;
	}
	return labels;
}

unsigned int policy_name_labels(const struct policy *policy, const char *name)
{
	struct egress_rules named;
	unsigned int labels;

	if (!policy->labelled_count)
		return 0;
	labels = policy_labels_over(policy, &(struct egress_rule){ .name = name });
	named = policy_name_rules(policy, name);
	for (size_t i = 0; named.rules && i < named.count; i++)
		if (policy_rule_is_brokered(&named.rules[i]))
			labels |= labels_of_ranges(policy, &named.rules[i]);
	return labels;
}

void labelled_describe(const struct labelled *entry, struct buffer *out)
{
	buffer_printf(out, "labels: [%s] on ",
	              entry->labels == LABELS_BOTH ? "private, untrusted"
	                                           : label_name(entry->labels));
	destination_describe(&entry->destination, out);
}
