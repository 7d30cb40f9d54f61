/* SPDX-License-Identifier: Apache-2.0 */
/* Lists of the patterns of request.h. */
#pragma once

#include "policy-compiler/arena.h"
#include "policy-compiler/policy.h"
#include "policy-compiler/request.h"

#define REQUESTS_MAX 256
#define REQUEST_SIZE_MAX 1024

/* Sorted, and none covers another. */
struct requests {
	char **items;
	size_t count;
};

/* Appends the pattern's one spelling. */
int policy_parse_request(const char *text, struct buffer *out, struct error *err);

/* The lists need not be in order. Results are in the arena, and may share the lists' strings. */
struct requests requests_either(struct arena *arena, struct requests a, struct requests b);
/* Leaves out what does not fit in REQUESTS_MAX. */
struct requests requests_common(struct arena *arena, struct requests a, struct requests b);
