/* SPDX-License-Identifier: Apache-2.0 */
/* Single values, written as a policy has them. values.h reads them. */
#pragma once

#include "policy-compiler/policy.h"

/* " (p.yaml:4)", or nothing for a default. */
void spell_place(const struct policy_place *place, struct buffer *out);

/* These three append only printable ASCII, so that no text can leave its comment or value. */
/* Any other byte becomes \xNN. */
void spell_plain(struct buffer *out, const char *text);
/* UTF-8, as a YAML string in quotes. */
void spell_quoted(struct buffer *out, const char *text);
/* A valid host name, in quotes if YAML might take it for another kind of value, such as null. */
void spell_name(struct buffer *out, const char *name);

struct amount {
	char text[32];
};

/* In the largest unit that is exact. */
struct amount amount_of_bytes(uint64_t bytes);
struct amount amount_of_budget(uint64_t bytes); /* "5B" where the other has "5 bytes" */
struct amount amount_of_time(uint64_t ms);
struct amount amount_of_processors(uint64_t thousandths);
struct amount amount_of_things(uint64_t count);
