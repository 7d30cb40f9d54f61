/* SPDX-License-Identifier: Apache-2.0 */
/* A rule's `broker`. The messages and their strings live in a policy's arena, and never change. */
#pragma once

#include "policy-compiler/requests.h"
#include "schemas/terms.pb-c.h"

#define SECRET_NAME_MAX 64

struct draft;
struct node;

/* A message in the arena with its defaults: TERMS_NEW(draft->kept, Terms__Git, TERMS__GIT). */
#define TERMS_NEW(arena, type, NAME) ((type *)arena_copy(arena, &(type)NAME##__INIT, sizeof(type)))
/* A repeated field of patterns: TERMS_REQUESTS(terms, approve). */
#define TERMS_REQUESTS(message, field) ((struct requests){ (message)->field, (message)->n_##field })

/* For the readers of the parts. A NULL node is an absent key. Text is kept in the policy. */
Terms__Rate *node_rate(struct draft *draft, const struct node *node, const char *what);
struct requests node_requests(struct draft *draft, const struct node *node, const char *what);
char *node_host_file(struct draft *draft, const struct node *node, const char *what);
char *node_secret_name(struct draft *draft, const struct node *node, const char *what);
char *node_header_name(struct draft *draft, const struct node *node, const char *what);

/* What both allow, or false if that is nothing. NULL, a rule without `broker`, meets only NULL. */
bool meet_terms(const Terms__Terms *a, const Terms__Terms *b, struct arena *arena,
                const Terms__Terms **out);
/* One that neither bursts higher nor lasts faster than either. NULL is no limit. */
Terms__Rate *meet_rates(struct arena *arena, Terms__Rate *a, Terms__Rate *b);

/* A total order of messages of one type by their packed bytes, with NULL last. */
int terms_compare(const void *a, const void *b);
/* One line of bounded length, which differs if the terms do. */
void terms_describe(const Terms__Terms *terms, struct buffer *out);

/* With an inspector, no `requests` means none; without, any. */
static inline bool terms_have_inspector(const Terms__Terms *terms)
{
	return terms->git || terms->mcp;
}

static inline bool terms_take_any_request(const Terms__Terms *terms)
{
	return !terms->n_requests && !terms_have_inspector(terms);
}
