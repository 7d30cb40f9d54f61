/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A name that one file ignores and another allows is allowed, so that profiles combine. But a file
 * that ignores what it allows itself, or inherits, means to close the name, and is refused later.
 */
#include <string.h>

#include "policy-compiler/draft.h"
#include "policy-compiler/evaluate.h"

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct ignored_name *)a)->name,
	              ((const struct ignored_name *)b)->name);
}

static size_t first_with_name(const struct draft *draft, const char *name)
{
	size_t low = 0, high = draft->ignored_count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (strcmp(draft->ignored[middle].name, name) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* One entry is left for each name and file, which bounds the work for each rule. */
static void drop_repeats(struct draft *draft)
{
	struct ignored_name *names = draft->ignored;
	size_t kept = 0;

	for (size_t i = 0; i < draft->ignored_count; i++)
		if (!kept || compare_names(&names[kept - 1], &names[i]) ||
		    names[kept - 1].place.file != names[i].place.file)
			names[kept++] = names[i];
	draft->ignored_count = kept;
}

static int compare_entries(const void *first, const void *second)
{
	const struct ignored_name *a = first, *b = second;
	int order = compare_names(a, b) ?: strcmp(a->place.file, b->place.file);

	return order ?: COMPARE(a->place.line, b->place.line);
}

void draft_let_rules_win(struct draft *draft)
{
	struct ignored_name *names = draft->ignored;
	size_t kept = 0;

	if (!draft->ignored_count || draft->failed)
		return;
	qsort(names, draft->ignored_count, sizeof(*names), compare_entries);
	drop_repeats(draft);
	for (size_t rule = 0; rule < draft->egress_count; rule++) {
		const char *name = draft->egress[rule].name ?: "";

		for (size_t i = first_with_name(draft, name);
		     i < draft->ignored_count && !strcmp(names[i].name, name); i++) {
			names[i].is_allowed = true;
			names[i].contradicts |=
				rule >= names[i].first_own_rule && rule < names[i].end_of_own_rules;
		}
	}
	for (size_t i = 0; i < draft->ignored_count; i++)
		if (!names[i].is_allowed || names[i].contradicts)
			names[kept++] = names[i];
	draft->ignored_count = kept;
}

void draft_finish_ignored(struct draft *draft)
{
	struct policy_storage *storage = draft->policy->storage;
	struct ignored_name *names = draft->ignored;
	size_t count = 0;

	if (draft->ignored_count)
		qsort(names, draft->ignored_count, sizeof(*names), compare_names);
	for (size_t i = 0; i < draft->ignored_count; i++) {
		const struct egress_rule *rule =
			policy_name_rules(draft->policy, names[i].name).rules;

		if (rule)
			draft_fail(
				draft, &rule->place,
				"'%s' is allowed here but ignored at %s:%u; remove one of the two",
				rule->name, names[i].place.file, names[i].place.line);
		if (!count || compare_names(&names[count - 1], &names[i]))
			names[count++] = names[i];
	}
	storage->ignored = arena_copy(draft->kept, names, count * sizeof(*names));
	storage->ignored_count = count;
}
