/* SPDX-License-Identifier: Apache-2.0 */
/* What a review says about a policy, in words. They are not escaped. */
#pragma once

#include "policy-compiler/policy.h"
#include "policy-compiler/spell.h"

struct remark {
	const char *key; /* of the policy, such as "egress.allow" */
	char *text;
	struct policy_place place; /* borrowed from the policy */
};

/* A zeroed struct is empty. */
struct remarks {
	struct remark *items;
	size_t count;
	const char *phase; /* while it is set, remarks say that they hold in that phase */
};

/* `place` may be NULL. */
void remarks_add(struct remarks *remarks, const char *key, const struct policy_place *place,
                 const char *format, ...) _printf_(4, 5);
void remarks_free(struct remarks *remarks);
#define _cleanup_remarks_ _cleanup_(remarks_free)

/* "a.example on TCP port 443". The caller frees each of these three. */
char *words_for_destination(const struct egress_rule *rule);
char *words_for_path(const char *path);
char *words_for_secret(const char *secret, const char *from_file);
