/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Typed reads of the tree. A NULL node is an absent key. `what` names the key in errors. On failure
 * each fails the draft and yields an empty value.
 */
#pragma once

#include "policy-compiler/document.h"

struct field {
	const char *key;
	const struct node **value; /* set if the key is there */
};

struct word {
	const char *text;
	unsigned int value;
};

struct node_list {
	const struct node *const *items;
	size_t count;
};

/* Takes a mapping apart, refusing any other key. The fields end with a zeroed entry. */
void node_fields(struct draft *draft, const struct node *node, const char *what,
                 const struct field *fields);
#define NODE_FIELDS(draft, node, what, ...) \
	node_fields(draft, node, what, (const struct field[]){ __VA_ARGS__, {} })

/* A lone value reads as a list of one, and no value as an empty list. */
struct node_list node_list(struct draft *draft, const struct node *node);
/* One line of text, not empty, without blanks around it. It lives as long as the tree. */
const char *node_text(struct draft *draft, const struct node *node, const char *what);
/* The value of one of the words, in any letter case. They end with a zeroed entry. */
unsigned int node_word(struct draft *draft, const struct node *node, const char *what,
                       const struct word *words, unsigned int absent);
bool node_bool(struct draft *draft, const struct node *node, const char *what, bool absent);
/* These four are normalised, and kept in the policy's storage. */
char *node_lower_case(struct draft *draft, const struct node *node, const char *what);
/* The name of a `thing`, such as "a phase": letters, digits, '-' and '_'. */
const char *node_short_name(struct draft *draft, const struct node *node, const char *thing,
                            int length_max);
const char *node_path(struct draft *draft, const struct node *node, const char *what);
const char *node_variable_name(struct draft *draft, const struct node *node);

/* Calls one of the parsers of values.h on the node's text. */
#define NODE_PARSE(draft, node, what, parser, ...)                               \
	({                                                                       \
		const char *text_ = node_text(draft, node, what);                \
		struct error cause_;                                             \
		if (!(draft)->failed && parser(text_, __VA_ARGS__, &cause_) < 0) \
			draft_fail(draft, &(node)->place, "%s", cause_.message); \
		!(draft)->failed;                                                \
	})
