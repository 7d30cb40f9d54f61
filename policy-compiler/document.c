/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The tree is built from libyaml's events, not by its loader, so that each limit stops the scan at
 * once: the scanner's cost grows with the square of the nesting.
 */
#include "policy-compiler/document.h"

#include <search.h>

#include "base/alloc.h"
#include "policy-compiler/source.h"

struct builder {
	struct draft *draft;
	const char *file;
	const struct buffer *text;
	yaml_parser_t parser;
	yaml_event_t event;
	struct policy_place place; /* of the event */
	void *anchors;
};

/* An alias shares the node, but is charged as a copy because every reader walks it again. */
struct anchor {
	const char *name;
	const struct node *node;
	size_t values;
	size_t value_bytes;
};

struct ranked_pair {
	struct pair pair;
	size_t rank; /* a mapping's own keys come before the merged ones */
};

static yaml_event_type_t next_event(struct builder *builder)
{
	yaml_event_delete(&builder->event);
	if (!builder->draft->failed && !yaml_parser_parse(&builder->parser, &builder->event))
		source_report(builder->draft, builder->file, builder->text, &builder->parser);
	builder->place = source_place(builder->file, builder->event.start_mark);
	return builder->event.type;
}

static void charge(struct builder *builder, size_t values, size_t bytes)
{
	struct draft *draft = builder->draft;

	draft->values += values;
	draft->value_bytes += bytes;
	if (draft->values > POLICY_VALUES_MAX || draft->value_bytes > POLICY_FILE_MAX)
		draft_fail(
			draft, &builder->place,
			"the policy is too large: with each alias expanded, the limit is %u values "
			"and %u MiB of text",
			POLICY_VALUES_MAX, POLICY_FILE_MAX >> 20);
}

static int compare_anchors(const void *a, const void *b)
{
	return strcmp(((const struct anchor *)a)->name, ((const struct anchor *)b)->name);
}

static void define_anchor(struct builder *builder, const struct anchor *anchor)
{
	struct anchor *copy = arena_copy(&builder->draft->scratch, anchor, sizeof(*anchor));
	struct anchor **slot = (struct anchor **)tsearch(copy, &builder->anchors, compare_anchors);

	if (!slot)
		abort();
	*slot = copy;
}

static const struct node *follow_alias(struct builder *builder)
{
	struct anchor key = { .name = (const char *)builder->event.data.alias.anchor };
	struct anchor **found = (struct anchor **)tfind(&key, &builder->anchors, compare_anchors);

	if (!found) {
		draft_fail(builder->draft, &builder->place,
		           "'*%.80s' is an alias, but no complete '&%.80s' comes before it; "
		           "wildcards are refused",
		           key.name, key.name);
		return NULL;
	}
	charge(builder, (*found)->values, (*found)->value_bytes);
	return (*found)->node;
}

static void check_tag(struct builder *builder, const char *tag)
{
	static const char *const harmless[] = { YAML_STR_TAG,  YAML_INT_TAG, YAML_FLOAT_TAG,
		                                YAML_BOOL_TAG, YAML_SEQ_TAG, YAML_MAP_TAG };

	for (size_t i = 0; i < ARRAY_SIZE(harmless); i++)
		if (!strcmp(tag, harmless[i]))
			return;
	draft_fail(builder->draft, &builder->place,
	           "'%.80s' is a YAML tag; a policy has no tags, and no negated rules", tag);
}

static void build_scalar(struct builder *builder, struct node *node)
{
	const char *text = (const char *)builder->event.data.scalar.value;
	size_t length = builder->event.data.scalar.length;

	if (length > POLICY_VALUE_SIZE_MAX)
		draft_fail(builder->draft, &node->place, "this value is over the limit of %u bytes",
		           POLICY_VALUE_SIZE_MAX);
	if (strlen(text) != length)
		draft_fail(builder->draft, &node->place, "this value holds a NUL; remove it");
	charge(builder, 0, length);
	node->text = arena_string(&builder->draft->scratch, text);
	node->plain = builder->event.data.scalar.plain_implicit;
	node->null = node->plain && (!*text || !strcmp(text, "~") || !strcasecmp(text, "null"));
}

static int compare_pairs(const void *first, const void *second)
{
	const struct ranked_pair *a = first, *b = second;

	return strcmp(a->pair.key->text, b->pair.key->text) ?: COMPARE(a->rank, b->rank);
}

static void add_pair(struct ranked_pair **pairs, size_t *count, struct pair pair)
{
	size_t rank = *count;

	*ARRAY_PUSH(*pairs, *count) = (struct ranked_pair){ pair, rank };
}

static void add_merged(struct draft *draft, struct ranked_pair **pairs, size_t *count,
                       const struct node *merged)
{
	bool list = merged->kind == NODE_LIST;

	for (size_t i = 0; i < (list ? merged->count : 1); i++) {
		const struct node *source = list ? merged->items[i] : merged;

		if (source->kind != NODE_MAPPING)
			return draft_fail(draft, &source->place, "'<<' merges mappings only");
		for (size_t j = 0; j < source->count; j++)
			add_pair(pairs, count, source->pairs[j]);
	}
}

static void build_mapping(struct draft *draft, struct node *node, const struct node **children,
                          size_t child_count)
{
	_cleanup_free_ struct ranked_pair *all = NULL;
	const struct node *merged = NULL;
	size_t count = 0, own_count;
	struct pair *pairs;

	for (size_t i = 0; i + 1 < child_count; i += 2) {
		if (children[i]->kind != NODE_SCALAR)
			return draft_fail(draft, &children[i]->place, "a key must be a plain word");
		if (!strcmp(children[i]->text, "<<"))
			merged = children[i + 1];
		add_pair(&all, &count, (struct pair){ children[i], children[i + 1] });
	}
	own_count = count;
	if (merged)
		add_merged(draft, &all, &count, merged);
	if (!all)
		return;
	qsort(all, count, sizeof(*all), compare_pairs);

	node->pairs = pairs = arena_alloc(&draft->scratch, count * sizeof(*pairs));
	for (size_t i = 0; i < count; i++) {
		const struct node *key = all[i].pair.key;
		bool repeated = i && !strcmp(key->text, all[i - 1].pair.key->text);

		if (repeated && all[i].rank < own_count)
			draft_fail(draft, &key->place,
			           "repeated key '%.80s', first on line %u; join the two",
			           key->text, all[i - 1].pair.key->place.line);
		if (!repeated && strcmp(key->text, "<<") != 0)
			pairs[node->count++] = all[i].pair;
	}
}

static const struct node *build_node(struct builder *builder, int depth);

static void build_collection(struct builder *builder, struct node *node, int depth)
{
	yaml_event_type_t end =
		node->kind == NODE_LIST ? YAML_SEQUENCE_END_EVENT : YAML_MAPPING_END_EVENT;
	_cleanup_free_ const struct node **children = NULL;
	struct draft *draft = builder->draft;
	size_t count = 0;

	if (depth >= POLICY_NESTING_MAX)
		draft_fail(draft, &node->place, "nested too deeply; the limit is %d levels",
		           POLICY_NESTING_MAX);
	while (next_event(builder) != end && !draft->failed) {
		const struct node *child = build_node(builder, depth + 1);

		*ARRAY_PUSH(children, count) = child;
	}
	if (draft->failed)
		return;
	if (node->kind == NODE_MAPPING)
		return build_mapping(draft, node, children, count);
	node->items = arena_copy(&draft->scratch, children, count * sizeof(*children));
	node->count = count;
}

/* Builds the node that the current event starts. */
static const struct node *build_node(struct builder *builder, int depth)
{
	struct draft *draft = builder->draft;
	struct anchor anchor = { .values = draft->values, .value_bytes = draft->value_bytes };
	const yaml_event_t *event = &builder->event;
	const yaml_char_t *name, *tag;
	struct node *node;

	if (event->type == YAML_ALIAS_EVENT)
		return follow_alias(builder);
	node = arena_alloc(&draft->scratch, sizeof(*node));
	node->place = builder->place;
	if (event->type == YAML_SCALAR_EVENT) {
		name = event->data.scalar.anchor;
		tag = event->data.scalar.tag;
	} else if (event->type == YAML_SEQUENCE_START_EVENT) {
		node->kind = NODE_LIST;
		name = event->data.sequence_start.anchor;
		tag = event->data.sequence_start.tag;
	} else {
		node->kind = NODE_MAPPING;
		name = event->data.mapping_start.anchor;
		tag = event->data.mapping_start.tag;
	}
	if (name)
		anchor.name = arena_string(&draft->scratch, (const char *)name);
	if (tag)
		check_tag(builder, (const char *)tag);
	charge(builder, 1, 0);

	if (node->kind == NODE_SCALAR)
		build_scalar(builder, node);
	else
		build_collection(builder, node, depth);

	anchor.node = node;
	anchor.values = draft->values - anchor.values;
	anchor.value_bytes = draft->value_bytes - anchor.value_bytes;
	if (anchor.name)
		define_anchor(builder, &anchor);
	return node;
}

/* Empty documents, as a stray "---" makes them, do not count. */
static const struct node **build_stream(struct builder *builder, bool only_one, size_t *count)
{
	_cleanup_free_ const struct node **roots = NULL;
	struct draft *draft = builder->draft;

	next_event(builder);
	while (next_event(builder) == YAML_DOCUMENT_START_EVENT && next_event(builder)) {
		const struct node *node = build_node(builder, 0);

		if (draft->failed)
			break;
		if (!node->null && only_one && *count)
			draft_fail(draft, &node->place,
			           "a second YAML document; a file holds one policy, so use "
			           "'extends'");
		if (!node->null)
			*ARRAY_PUSH(roots, *count) = node;
		next_event(builder);
	}
	return roots ? arena_copy(&draft->scratch, roots, *count * sizeof(*roots)) : NULL;
}

static void keep_anchor(_unused_ void *anchor)
{
}

static const struct node **parse(struct draft *draft, const char *file, struct buffer *text,
                                 bool only_one, size_t *count)
{
	struct builder builder = { .draft = draft, .file = file, .text = text };
	const struct node **roots;

	*count = 0;
	source_prepare(draft, file, text);
	if (!yaml_parser_initialize(&builder.parser))
		abort();
	yaml_parser_set_input_string(&builder.parser, (const yaml_char_t *)text->data, text->size);
	yaml_parser_set_encoding(&builder.parser, YAML_UTF8_ENCODING);
	roots = build_stream(&builder, only_one, count);
	yaml_event_delete(&builder.event);
	yaml_parser_delete(&builder.parser);
	tdestroy(builder.anchors, keep_anchor);
	return roots;
}

const struct node *document_parse(struct draft *draft, const char *file, struct buffer *text)
{
	size_t count;
	const struct node **roots = parse(draft, file, text, true, &count);

	if (!roots)
		draft_fail(draft, &(struct policy_place){ file, 1, 1 },
		           "the file is empty; the smallest policy is 'version: 1'");
	return roots && !draft->failed ? roots[0] : NULL;
}

const struct node *const *document_parse_all(struct draft *draft, const char *file,
                                             struct buffer *text, size_t *count)
{
	return parse(draft, file, text, false, count);
}
