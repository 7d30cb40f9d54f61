/* SPDX-License-Identifier: Apache-2.0 */
/* Which files one compilation has read. */
#pragma once

#include "policy-compiler/document.h"

/* A file gives its rules once for all phases, or once for each phase that extends it. */
struct visit {
	const struct node *root;
	const char *scope;
};

struct compiler {
	struct draft *draft;
	const struct policy_loader *loader;
	const char *seen[POLICY_FILES_MAX];
	size_t seen_count;
	struct visit visits[POLICY_FILES_MAX];
	size_t visit_count;
	const struct compiler *first;               /* of the whole, when this is for one phase */
	const struct node *named[POLICY_FILES_MAX]; /* files that are no policies, each read once */
	size_t named_count;
	const char *open[POLICY_EXTENDS_DEPTH_MAX + 1]; /* the chain that leads to this file */
	size_t depth;
	size_t bytes;
};

/* extends.c. `from` is where it is named. The first returns the loader's error, and nothing else.
 */
int compiler_read_file(struct compiler *compiler, const char *given,
                       const struct policy_place *from);
void compiler_read_profile(struct compiler *compiler, const char *given,
                           const struct policy_place *from);

/* read_policy.c. With `again`, another phase has had the file, and only its egress is new. */
void draft_read_policy(struct draft *draft, const struct node *root, bool again);
