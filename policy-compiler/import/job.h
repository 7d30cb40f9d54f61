/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One import. The readers turn each source into grants, which never cover more than it allows, and
 * blocks, which never cover less than it denies. The result is the first less the second.
 */
#pragma once

#include "base/alloc.h"
#include "policy-compiler/import/import.h"
#include "policy-compiler/import/spans.h"
#include "policy-compiler/node.h"

enum protocol {
	TCP,
	UDP,
	PROTOCOLS,
};

struct ports {
	struct spans of[PROTOCOLS];
};

#define EVERY_PORT ((struct ports){ { every_port, every_port } })

struct grant {
	struct policy_place place;
	const char *name; /* or NULL */
	bool tls;
	bool by_lookup; /* the addresses are whatever the name resolves to */
	bool broad;     /* it is a piece of a range that holds public addresses */
	bool if_open;   /* void where a network policy denies by default */
	struct spans addresses;
	struct ports ports;
};

struct block {
	struct span prefix;
	struct ports ports;
};

enum path_list {
	FILES_DENY,
	FILES_READ_ONLY,
	EXEC_DENY,
	EXEC_ALLOW,
};

struct path_entry {
	enum path_list list;
	const char *path;
	bool kills;
	struct policy_place place;
};

struct requirement {
	const char *key;
	const char *value; /* NULL: `key` is a whole expression, or the namespace is unknown */
};

/* The pods that meet all of these, which are sorted. */
struct subject {
	struct requirement *items;
	size_t count;
};

enum dialect {
	DIALECT_KUBERNETES,
	DIALECT_CILIUM,
	DIALECT_TETRAGON,
};

/* One `spec`, or one entry of `specs`. */
struct source {
	enum dialect dialect;
	const char *name;
	const char *namespace; /* NULL: cluster-wide. "": whichever it is applied to */
	unsigned int number;   /* in `specs`, from 1; else 0 */
	const struct node *spec;
	struct subject subject;
	bool may_grant; /* it selects all the pods that the result is for */
	bool may_block; /* it may select some of them */
};

struct wanted_name {
	const char *pattern;
	struct grant grant;
};

struct lookups {
	const char **names; /* that Cilium's DNS rules let a pod look up */
	size_t name_count;
	const char **patterns;
	size_t pattern_count;
	struct wanted_name *wanted; /* from toFQDNs */
	size_t wanted_count;
};

/* The TCP ports on which a rule of Cilium's has `serverNames` for a peer. */
struct checked_peer {
	const char *peer;
	struct spans ports;
};

struct job {
	struct draft draft; /* for the tree, the scratch arena and the first error */
	const char *file;
	const struct import_options *options;
	struct import_result *result;
	size_t steps;

	struct spans cluster; /* empty unless the options say */
	struct spans public_addresses;

	struct source *sources;
	size_t source_count;
	const struct source *target; /* or NULL */

	bool isolated; /* some policy denies all egress that none allows */
	bool flows_kill;
	struct grant *grants;
	size_t grant_count;
	struct block *blocks;
	size_t block_count;
	struct lookups lookups;
	struct checked_peer *checked; /* sorted */
	size_t checked_count;

	struct path_entry *paths;
	size_t path_count;
	bool has_exec_allow;
	bool blocks_modules;
	bool modules_kill;
};

/* False, with the job failed, past IMPORT_STEPS_MAX or after any other failure. */
bool job_charge(struct job *job, size_t steps);
void job_note(struct job *job, enum import_note_kind kind, struct policy_place place,
              const char *format, ...) _printf_(4, 5);
#define job_fail(job, node, ...) draft_fail(&(job)->draft, &(node)->place, __VA_ARGS__)
/* Printable ASCII; any other byte becomes \xNN. It lives as long as the result. */
const char *job_plain(struct job *job, const char *text);

/* As heap_add() and heap_finish(), for both protocols. */
void ports_gather(struct job *job, struct span_heap heaps[PROTOCOLS], struct ports ports);
struct ports ports_finish(struct job *job, struct span_heap heaps[PROTOCOLS]);

void job_grant(struct job *job, const struct grant *grant);
/* For a network policy's rule that has no peers. */
void job_grant_anywhere(struct job *job, struct policy_place place, struct ports ports);
void job_block(struct job *job, struct spans addresses, struct ports ports);
/* What is left of a range that, to Cilium, holds none of the cluster's own addresses. */
struct spans job_outside(struct job *job, const struct node *node, struct spans addresses);

/* As in node.h, but as strict as an API server: one value is no list, and no entry is null. */
struct node_list job_list(struct job *job, const struct node *node, const char *what);
/* Refuses what is left of a template. "" for a key that is absent, null or empty. */
const char *job_text(struct job *job, const struct node *node, const char *what);
unsigned long job_number(struct job *job, const struct node *node, const char *what,
                         unsigned long most);
struct spans job_cidr(struct job *job, const struct node *node, const char *what);
/* True, with a note, for IPv4 addresses that are written as IPv6. */
bool job_skip_mapped(struct job *job, const struct node *cidr);
struct spans job_cidrs(struct job *job, const struct node *list, const char *what);
/* NULL if it is absent or null. */
const struct node *node_member(const struct node *node, const char *key);
/* The same text for the same tree. */
void node_dump(const struct node *node, struct buffer *out);

static inline bool given(const struct node *node)
{
	return node && !node->null;
}

static inline bool filled(const struct node *node)
{
	return given(node) && (node->kind == NODE_SCALAR || node->count);
}

#define FOR_EACH(item, list)                                                                  \
	for (struct node_list item##s_ = (list); item##s_.count; item##s_.count = 0)          \
		for (const struct node *(item); item##s_.count && ((item) = *item##s_.items); \
		     item##s_.items++, item##s_.count--)

/* The steps of an import, in their order. */
void import_find_sources(struct job *job, struct node_list documents);
void import_choose_pods(struct job *job);
void import_find_server_names(struct job *job);
void import_kubernetes(struct job *job, const struct source *source);
void import_cilium(struct job *job, const struct source *source);
void import_tetragon(struct job *job, const struct source *source);
void import_settle_names(struct job *job);
void import_subtract(struct job *job);
void import_write(struct job *job);

/* A DNS rule's or a toFQDNs entry's name or pattern, in lower case and without the last dot. */
const char *lookups_read(struct job *job, const struct node *entry);
void lookups_allow(struct job *job, const struct node *entry);

/* A list of `ports`, which the two network dialects write alike. */
struct ports import_ports(struct job *job, const struct node *list, enum dialect dialect,
                          bool denies);
/* Says why a grant to pods, or to another part of the cluster, is left out. */
void import_skip_peer(struct job *job, const struct node *peer, struct ports ports,
                      const char *what);
