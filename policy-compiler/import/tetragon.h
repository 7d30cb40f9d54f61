/* SPDX-License-Identifier: Apache-2.0 */
/* What the parts of the reader of Tetragon's policies share. */
#pragma once

#include "policy-compiler/import/job.h"

#define NO_ARGUMENT (-1)

enum hook_kind {
	HOOK_OPEN,
	HOOK_MAP,
	HOOK_CHANGE,
	HOOK_EXEC,
	HOOK_MODULE,
	HOOK_TCP,
	HOOK_PACKET,
	HOOK_CONNECT,
};

struct hook {
	const char *name;
	enum hook_kind kind;
	int subject; /* the argument that holds the path, the peer, or why a file is read */
	int mode;    /* the one that tells reading from writing */
	unsigned long write_bits;
};

/* A hook as one policy uses it. */
struct probe {
	const char *name;
	const struct hook *hook; /* or NULL */
	struct node_list arguments;
	const struct node *macros;
	bool enforces;
};

/* One entry of matchArgs. A reader marks those that it has carried over. */
struct condition {
	const struct node *node;
	int argument; /* NO_ARGUMENT for a field of one */
	const char *type;
	const char *relation;
	struct node_list values;
	bool used;
};

struct selector {
	const struct node *node;
	struct condition *conditions;
	size_t condition_count;
	const struct node *filter; /* the first on who acts, such as matchBinaries */
	const char *filter_key;
	const char *filters; /* all of those, as text */
	bool blocks;
	bool kills;
};

/* The caller frees its conditions. */
struct selector tetragon_read_selector(struct job *job, const struct probe *probe,
                                       const struct node *node);

static inline bool condition_is(const struct condition *condition, const char *relation)
{
	return !strcasecmp(condition->relation, relation);
}

/* Each returns false, having said why, if a blocking selector gave no rule. */
bool tetragon_block_paths(struct job *job, const struct hook *hook, struct selector *selector);
bool tetragon_block_modules(struct job *job, const struct hook *hook, struct selector *selector);

/* The first selector that matches decides, so those that do not block make exceptions. */
struct exceptions {
	struct exception *items;
	size_t count;
};

bool tetragon_block_flows(struct job *job, const struct hook *hook, struct selector *selector,
                          const struct exceptions *earlier);
void tetragon_except_flows(struct job *job, const struct hook *hook, struct selector *selector,
                           struct exceptions *exceptions);
