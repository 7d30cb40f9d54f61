/* SPDX-License-Identifier: Apache-2.0 */
/* A policy as the contents of the kernel's maps, laid out in schemas/policy_maps.h. */
#pragma once

#include "policy-compiler/policy.h"

/* Parallel arrays, as a batch update wants them. No key occurs twice. */
struct target_table {
	struct target_key *keys;
	struct target *values;
	size_t count;
};

struct policy_image {
	struct target_table targets;
	struct name_key *names;
	uint32_t *name_scopes;
	size_t name_count;
};

void policy_image_build(const struct policy *policy, struct policy_image *out);
void policy_image_free(struct policy_image *image);

/*
 * Appends the entries that a sandbox's grants trie needs once `name` has resolved to `address`.
 * There are none when the address is not public, or when all of the name's rules have a `cidr`.
 */
void policy_image_grant(const struct policy *policy, const char *name,
                        const struct address *address, struct target_table *out);
void target_table_free(struct target_table *table);
