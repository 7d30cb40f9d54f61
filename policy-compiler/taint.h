/* SPDX-License-Identifier: Apache-2.0 */
/* The keys `taint` and `honeytokens` under `detect`: see docs/taint.md. */
#pragma once

#include "policy-compiler/policy.h"

#define TAINT_PATHS_MAX 256 /* under each label */
#define HONEYTOKENS_MAX 32  /* files, and variables */

struct policy_taint {
	struct path_rules private_files;
	struct path_rules untrusted_files;
	unsigned int starts_with; /* labels */
	enum response response;
	struct policy_place place;
};

struct policy_honeytokens {
	struct path_rules files;
	struct path_rules variables; /* each `path` is a name */
	enum response response;      /* to a use */
	enum response on_open;
	struct policy_place place;
};

/* A list of `private` and `untrusted`, as bits. */
unsigned int node_labels(struct draft *draft, const struct node *node, const char *what);
/* Of one label. */
const char *label_name(unsigned int label);

void draft_read_taint(struct draft *draft, const struct node *node);
void draft_read_honeytokens(struct draft *draft, const struct node *node);
/* These join what is given, which may be NULL, to what the draft has. The stricter response wins.
 */
void draft_add_taint(struct draft *draft, const struct policy_taint *taint);
void draft_add_honeytokens(struct draft *draft, const struct policy_honeytokens *honeytokens);
