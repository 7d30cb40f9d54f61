/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/budgets.h"

#include <string.h>

#include "base/alloc.h"
#include "policy-compiler/destination.h"
#include "policy-compiler/evaluate.h"
#include "policy-compiler/meeting.h"
#include "policy-compiler/node.h"
#include "policy-compiler/spell.h"
#include "policy-compiler/values.h"

#define BUDGET_BYTES_MAX (UINT64_C(1) << 60) /* so that no sum in the kernel wraps */

void draft_read_budget(struct draft *draft, const struct node *node, const struct egress_rule *rule)
{
	struct upload_budget budget = { .destination = destination_of(rule, !rule->name) };
	const struct node *limit = NULL, *response = NULL;

	if (node->kind == NODE_SCALAR)
		limit = node;
	else
		NODE_FIELDS(draft, node, "'upload'", { "limit", &limit },
		            { "response", &response });
	if (!limit)
		return draft_fail(draft, &node->place,
		                  "'upload' needs 'limit', as in {limit: 10MiB, response: alert}");
	NODE_PARSE(draft, limit, "'upload'", policy_parse_budget, &budget.bytes);
	budget.bytes = MIN(budget.bytes, BUDGET_BYTES_MAX);
	budget.response = node_response(draft, response, RESPONSE_KILL);
	*ARRAY_PUSH(draft->budgets, draft->budget_count) = budget;
}

static int compare_budgets(const void *first, const void *second)
{
	const struct upload_budget *a = first, *b = second;

	return destination_compare(&a->destination, &b->destination) ?: COMPARE(a->bytes, b->bytes);
}

static bool are_one_budget(const struct upload_budget *a, const struct upload_budget *b)
{
	if (a->destination.name && b->destination.name)
		return !strcmp(a->destination.name, b->destination.name);
	return !destination_compare(&a->destination, &b->destination);
}

static void make_strictest(struct upload_budget *budget, const struct upload_budget *other)
{
	if (other->bytes < budget->bytes) {
		budget->bytes = other->bytes;
		budget->destination.place = other->destination.place;
	}
	budget->response = response_join(budget->response, other->response);
}

/* Sorts the list, and leaves one entry for each destination, with the strictest terms. */
static void merge_budgets(struct draft *draft)
{
	struct upload_budget *list = draft->budgets;
	size_t kept = 0;

	qsort(list, draft->budget_count, sizeof(*list), compare_budgets);
	for (size_t start = 0, end = 0; start < draft->budget_count; start = end) {
		struct upload_budget strictest = list[start];

		for (; end < draft->budget_count && are_one_budget(&strictest, &list[end]); end++)
			make_strictest(&strictest, &list[end]);
		for (size_t i = start; i < end; i++) {
			if (kept &&
			    !destination_compare(&list[kept - 1].destination, &list[i].destination))
				continue;
			list[kept] = list[i];
			make_strictest(&list[kept++], &strictest);
		}
	}
	draft->budget_count = kept;
}

static void add_unread_ranges(struct draft *draft, struct upload_budget budget)
{
	struct egress_rules named = policy_name_rules(draft->policy, budget.destination.name);
	const struct policy_place place = budget.destination.place;

	for (size_t i = 0; named.rules && i < named.count; i++) {
		if (!named.rules[i].has_cidr || named.rules[i].tls)
			continue;
		budget.destination = destination_of(&named.rules[i], true);
		budget.destination.place = place;
		*ARRAY_PUSH(draft->budgets, draft->budget_count) = budget;
	}
}

/* A bound may have budgets for what the policy under it never asks for. */
static bool can_be_reached(const struct policy *policy, const struct egress_rule *destination)
{
	if (policy->settings.egress_action == ACTION_AUDIT)
		return true;
	if (!destination->has_cidr)
		return policy_name_rules(policy, destination->name).count;
	for (size_t i = 0; i < policy->egress_count; i++)
		if (rules_may_share_address(&policy->egress[i], destination))
			return true;
	return false;
}

void draft_finish_budgets(struct draft *draft)
{
	struct policy *policy = draft->policy;
	struct upload_budget *kept;

	if (!draft->budget_count)
		return;
	merge_budgets(draft);
	for (size_t i = 0, written = draft->budget_count; i < written; i++)
		if (!draft->budgets[i].destination.has_cidr)
			add_unread_ranges(draft, draft->budgets[i]);
	merge_budgets(draft);

	policy->budgets = kept = arena_alloc(draft->kept, METERS_MAX * sizeof(*kept));
	for (size_t i = 0; i < draft->budget_count; i++) {
		const struct upload_budget *budget = &draft->budgets[i];

		if (!can_be_reached(policy, &budget->destination))
			continue;
		if (policy->budget_count == METERS_MAX)
			return draft_fail(
				draft, &budget->destination.place,
				"too many names and ranges have an upload budget: the limit "
				"is %d",
				METERS_MAX);
		kept[policy->budget_count++] = *budget;
	}
}

static void report_stricter(struct meeting *meeting, const struct upload_budget *asked)
{
	for (size_t i = 0; i < meeting->bound->budget_count; i++) {
		const struct upload_budget *bound = &meeting->bound->budgets[i];
		_cleanup_buffer_ struct buffer text = {};

		if (destination_compare(&asked->destination, &bound->destination) ||
		    (asked->bytes <= bound->bytes &&
		     response_covers(asked->response, bound->response)))
			continue;
		budget_describe(asked, &text);
		buffer_printf(&text, " is held to ");
		budget_describe(bound, &text);
		meeting_cut(meeting, "%s", text.data);
	}
}

void meet_budgets(struct meeting *meeting)
{
	struct draft *draft = meeting->draft;

	for (size_t i = 0; i < meeting->asked->budget_count; i++) {
		*ARRAY_PUSH(draft->budgets, draft->budget_count) = meeting->asked->budgets[i];
		report_stricter(meeting, &meeting->asked->budgets[i]);
	}
	for (size_t i = 0; i < meeting->bound->budget_count; i++)
		*ARRAY_PUSH(draft->budgets, draft->budget_count) = meeting->bound->budgets[i];
}

const struct upload_budget *policy_name_budget(const struct policy *policy, const char *name)
{
	for (size_t i = 0; i < policy->budget_count; i++)
		if (!strcmp(policy->budgets[i].destination.name ?: "", name))
			return &policy->budgets[i];
	return NULL;
}

void budget_describe(const struct upload_budget *budget, struct buffer *out)
{
	buffer_printf(out, "upload: %s to ", amount_of_budget(budget->bytes).text);
	destination_describe(&budget->destination, out);
	buffer_printf(out, ", then %s", response_name(budget->response));
	spell_place(&budget->destination.place, out);
}
