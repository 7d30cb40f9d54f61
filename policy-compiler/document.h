/* SPDX-License-Identifier: Apache-2.0 */
/* One YAML file as a tree, with aliases resolved and merge keys applied. */
#pragma once

#include "policy-compiler/draft.h"

enum node_kind {
	NODE_SCALAR,
	NODE_LIST,
	NODE_MAPPING,
};

struct pair {
	const struct node *key; /* a scalar */
	const struct node *value;
};

struct node {
	enum node_kind kind;
	bool null;  /* a scalar that YAML reads as "no value" */
	bool plain; /* one without quotes or a tag, which may so be a number */
	struct policy_place place;
	size_t count;
	union {
		const char *text;
		const struct node **items;
		const struct pair *pairs; /* sorted by key; no key occurs twice */
	};
};

/* The tree lives in the draft's scratch arena, and `file` must outlive it. NULL on failure. */
const struct node *document_parse(struct draft *draft, const char *file, struct buffer *text);
/* Refuses a `version` other than 1. */
void draft_read_version(struct draft *draft, const struct node *root);
/* As document_parse(), for a file of any number of documents. Those that are empty are left out. */
const struct node *const *document_parse_all(struct draft *draft, const char *file,
                                             struct buffer *text, size_t *count);
