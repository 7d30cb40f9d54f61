/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/baseline.h"

#include <string.h>

#include "base/sort.h"
#include "base/strings.h"
#include "base/text.h"
#include "policy-compiler/node.h"
#include "policy-compiler/values.h"

static int compare_volumes(const void *a, const void *b)
{
	return strcmp(((const struct baseline_volume *)a)->destination,
	              ((const struct baseline_volume *)b)->destination);
}

const struct baseline_volume *baseline_volume(const struct baseline *baseline,
                                              const char *destination)
{
	const struct baseline_volume key = { .destination = destination };

	return bsearch(&key, baseline->volumes, baseline->volume_count, sizeof(key),
	               compare_volumes);
}

bool baseline_has_launch(const struct baseline *baseline, const char *launch)
{
	return bsearch((const void *)&launch, (const void *)baseline->launches,
	               baseline->launch_count, sizeof(launch), strings_compare);
}

int baseline_compare(const struct baseline *a, const struct baseline *b)
{
	int order;

	if (!a || !b)
		return COMPARE(!b, !a);
	order = COMPARE(a->volume_count, b->volume_count)
	                ?: COMPARE(a->launch_count, b->launch_count);
	for (size_t i = 0; !order && i < a->volume_count; i++)
		order = compare_volumes(&a->volumes[i], &b->volumes[i])
		                ?: COMPARE(a->volumes[i].bytes, b->volumes[i].bytes);
	for (size_t i = 0; !order && i < a->launch_count; i++)
		order = strcmp(a->launches[i], b->launches[i]);
	return order;
}

static const char *keep_entry(struct draft *draft, const struct node *node, const char *what)
{
	const char *text = node_text(draft, node, what);

	if (strlen(text) > BASELINE_TEXT_MAX)
		draft_fail(draft, &node->place, "an entry of %s is over the limit of %d bytes",
		           what, BASELINE_TEXT_MAX);
	return arena_string(draft->kept, text);
}

/* Returns how many to read. */
static size_t limit_entries(struct draft *draft, const struct node *node, size_t count)
{
	if (count > BASELINE_ENTRIES_MAX)
		draft_fail(draft, &node->place, "this is over the limit of %d entries",
		           BASELINE_ENTRIES_MAX);
	return draft->failed ? 0 : count;
}

static void read_volumes(struct draft *draft, const struct node *node, struct baseline *baseline)
{
	bool given = node && !node->null;
	struct baseline_volume *volumes;
	size_t count;

	if (given && node->kind != NODE_MAPPING)
		draft_fail(draft, &node->place, "'sent' must hold 'destination: bytes' pairs");
	count = given ? limit_entries(draft, node, node->count) : 0;
	volumes = arena_alloc(draft->kept, (count + 1) * sizeof(*volumes));
	for (size_t i = 0; i < count && !draft->failed; i++) {
		char *destination = (char *)keep_entry(draft, node->pairs[i].key, "'sent'");

		volumes[i].destination = text_lower(destination);
		NODE_PARSE(draft, node->pairs[i].value, "'sent'", policy_parse_budget,
		           &volumes[i].bytes);
	}
	if (draft->failed)
		return;
	qsort(volumes, count, sizeof(*volumes), compare_volumes);
	for (size_t i = 1; i < count; i++)
		if (!compare_volumes(&volumes[i - 1], &volumes[i]))
			draft_fail(draft, &node->place, "'%.80s' is given twice; keep one",
			           volumes[i].destination);
	baseline->volumes = volumes;
	baseline->volume_count = count;
}

static void read_launches(struct draft *draft, const struct node *node, struct baseline *baseline)
{
	struct node_list list = node_list(draft, node);
	size_t count = limit_entries(draft, node, list.count);
	const char **launches =
		(const char **)arena_alloc(draft->kept, (count + 1) * sizeof(*launches));

	for (size_t i = 0; i < count; i++) {
		launches[i] = keep_entry(draft, list.items[i], "'launches'");
		if (!strstr(launches[i], " > "))
			draft_fail(draft, &list.items[i]->place,
			           "'%.80s' is not a launch; write one like 'make > cc'",
			           launches[i]);
	}
	baseline->launch_count =
		sort_unique((void *)launches, count, sizeof(*launches), strings_compare);
	baseline->launches = launches;
}

const struct baseline *draft_read_baseline(struct draft *draft, const struct node *name)
{
	const struct node *version = NULL, *runs = NULL, *sent = NULL, *launches = NULL;
	const struct node *root = draft_read_named_file(draft, name, "'baseline'");
	struct baseline *baseline = arena_alloc(draft->kept, sizeof(*baseline));

	if (!root)
		return NULL;
	/* First, because a later version's keys would all look misspelt. */
	for (size_t i = 0; root->kind == NODE_MAPPING && i < root->count; i++)
		if (!strcmp(root->pairs[i].key->text, "baseline"))
			version = root->pairs[i].value;
	if (!version)
		draft_fail(draft, &root->place,
		           "this is not a baseline; make one with `corpoclaw detect learn`");
	else if (strcmp(node_text(draft, version, "'baseline'"), "1") != 0)
		draft_fail(draft, &version->place,
		           "unknown version; this program reads 'baseline: %d'", BASELINE_VERSION);
	NODE_FIELDS(draft, root, "the baseline", { "baseline", &version }, { "runs", &runs },
	            { "sent", &sent }, { "launches", &launches });
	baseline->path = root->place.file;
	read_volumes(draft, sent, baseline);
	read_launches(draft, launches, baseline);
	return draft->failed ? NULL : baseline;
}
