/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/node.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy-compiler/values.h"

#define CHOICES_MAX 24

static void refuse_choice(struct draft *draft, const struct node *node, const char *kind,
                          const char *what, const char *const *choices)
{
	const char *nearest = text_nearest(node->text, choices);
	_cleanup_buffer_ struct buffer all = {};

	for (size_t i = 0; choices[i]; i++)
		buffer_printf(&all, "%s%s", i ? ", " : "", choices[i]);
	if (nearest)
		draft_fail(draft, &node->place, "unknown %s '%.80s' in %s; did you mean '%s'?",
		           kind, node->text, what, nearest);
	else
		draft_fail(draft, &node->place, "unknown %s '%.80s' in %s; it takes: %s", kind,
		           node->text, what, all.data);
}

static void refuse_key(struct draft *draft, const struct node *key, const char *what,
                       const struct field *fields, size_t count)
{
	const char **keys =
		(const char **)arena_alloc(&draft->scratch, (count + 1) * sizeof(*keys));

	for (size_t i = 0; i <= count; i++)
		keys[i] = fields[i].key;
	refuse_choice(draft, key, "key", what, keys);
}

void node_fields(struct draft *draft, const struct node *node, const char *what,
                 const struct field *fields)
{
	if (!node || node->null)
		return;
	if (node->kind != NODE_MAPPING)
		return draft_fail(draft, &node->place,
		                  "%s must hold 'key: value' pairs, such as '%s: ...', not %s",
		                  what, fields->key,
		                  node->kind == NODE_LIST ? "a list" : "a single value");
	for (size_t i = 0; i < node->count; i++) {
		const struct pair *pair = &node->pairs[i];
		size_t at = 0;

		while (fields[at].key && strcmp(fields[at].key, pair->key->text) != 0)
			at++;
		if (!fields[at].key)
			return refuse_key(draft, pair->key, what, fields, at);
		*fields[at].value = pair->value;
	}
}

struct node_list node_list(struct draft *draft, const struct node *node)
{
	const struct node **only;

	if (!node || node->null || draft->failed)
		return (struct node_list){};
	if (node->kind == NODE_LIST)
		return (struct node_list){ node->items, node->count };
	only = arena_alloc(&draft->scratch, sizeof(*only));
	*only = node;
	return (struct node_list){ only, 1 };
}

const char *node_text(struct draft *draft, const struct node *node, const char *what)
{
	const char *start;
	size_t length;

	if (!node || draft->failed)
		return "";
	if (node->kind != NODE_SCALAR) {
		draft_fail(draft, &node->place, "expected a single value in %s, not %s", what,
		           node->kind == NODE_LIST ? "a list" : "'key: value' pairs");
		return "";
	}
	start = node->text + strspn(node->text, " \t\n");
	length = strlen(start);
	while (length && strchr(" \t\n", start[length - 1]))
		length--;
	if (node->null || !length)
		draft_fail(draft, &node->place, "a value is missing in %s", what);
	for (size_t i = 0; i < length; i++)
		if ((unsigned char)start[i] < ' ' || start[i] == '\x7f')
			draft_fail(draft, &node->place,
			           "a tab, line break or control character in %s; remove it", what);
	if (draft->failed)
		return "";
	return start[length] ? memcpy(arena_alloc(&draft->scratch, length + 1), start, length)
	                     : start;
}

unsigned int node_word(struct draft *draft, const struct node *node, const char *what,
                       const struct word *words, unsigned int absent)
{
	const char *text = node_text(draft, node, what);
	const char *choices[CHOICES_MAX + 1] = {};

	if (!*text)
		return absent;
	for (size_t i = 0; words[i].text; i++) {
		if (!strcasecmp(text, words[i].text))
			return words[i].value;
		choices[i] = words[i].text;
	}
	refuse_choice(draft, node, "value", what, choices);
	return absent;
}

bool node_bool(struct draft *draft, const struct node *node, const char *what, bool absent)
{
	static const struct word words[] = {
		{ "true", true },
		{ "false", false },
		{ "yes", true },
		{ "no", false },
		{ "on", true },
		{ "off", false },
		{},
	};

	return node_word(draft, node, what, words, absent);
}

char *node_lower_case(struct draft *draft, const struct node *node, const char *what)
{
	return text_lower(arena_string(draft->kept, node_text(draft, node, what)));
}

const char *node_short_name(struct draft *draft, const struct node *node, const char *thing,
                            int length_max)
{
	_cleanup_free_ char *what = xasprintf("%s's name", thing);
	const char *name = node_lower_case(draft, node, what);

	if (name[strspn(name, LOWER_CASE DIGITS "-_")] || strlen(name) > (size_t)length_max)
		draft_fail(draft, &node->place,
		           "'%.80s' cannot name %s; use up to %d letters, digits, '-' and '_'",
		           name, thing, length_max);
	return name;
}

const char *node_path(struct draft *draft, const struct node *node, const char *what)
{
	_cleanup_buffer_ struct buffer path = {};

	/* YAML's null, but in a list of paths it is the home folder. */
	if (node->null && !strcmp(node->text, "~"))
		return "~";
	if (!NODE_PARSE(draft, node, what, policy_parse_path, &path))
		return "";
	return arena_string(draft->kept, path.data);
}

const char *node_variable_name(struct draft *draft, const struct node *node)
{
	static const char allowed[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ_" LOWER_CASE DIGITS;
	const char *name = node_text(draft, node, "a variable's name");

	if (strchr(name, '*'))
		draft_fail(
			draft, &node->place,
			"'%.80s': wildcards are refused, because they pass on secrets unseen; list "
			"each variable",
			name);
	else if (strchr(name, '='))
		draft_fail(draft, &node->place,
		           "'%.*s=...' is not a name; give values under env.set, as 'NAME: value'",
		           (int)MIN(strcspn(name, "="), 80), name);
	else if (name[strspn(name, allowed)] || strspn(name, DIGITS))
		draft_fail(draft, &node->place,
		           "'%.80s' is not a variable's name; use letters, digits and '_'", name);
	return arena_string(draft->kept, name);
}
