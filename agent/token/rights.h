/* SPDX-License-Identifier: Apache-2.0 */
/* The configuration's `tokens`: how long they last, and what each user's may allow. */
#pragma once

#include "agent/daemon/peer.h"
#include "base/strings.h"
#include "policy-compiler/node.h"

#define TOKEN_LIFETIME_DEFAULT_MS (UINT64_C(24) * 3600 * 1000)

struct token_config {
	uint64_t lifetime_ms; /* 0 for the default */
	struct user_rights {
		struct strings users, groups, tenants;
		struct strings caveats;
	} *rights; /* with none, every user has all */
	size_t rights_count;
};

void token_config_read(struct draft *draft, const struct node *node, struct token_config *out);
void token_config_free(struct token_config *config);

/* Adds those of the first entry for that user in that tenant, or one that refuses everything. */
void token_config_caveats(const struct token_config *config, const struct peer *user,
                          const char *tenant, struct strings *out);
