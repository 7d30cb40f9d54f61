/* SPDX-License-Identifier: Apache-2.0 */
/* What a review says about a policy, in words. They are not escaped. */
#pragma once

#include "policy-compiler/policy.h"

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

struct amount {
	char text[32];
};

/* In the largest unit that is exact, as a policy would have it. */
struct amount amount_of_bytes(uint64_t bytes);
struct amount amount_of_time(uint64_t ms);
struct amount amount_of_processors(uint64_t thousandths);
struct amount amount_of_things(uint64_t count);
