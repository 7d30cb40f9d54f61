/* SPDX-License-Identifier: Apache-2.0 */
/* What the terms of two tool servers have in common. */
#include <string.h>

#include "base/sort.h"
#include "base/strings.h"
#include "policy-compiler/draft.h"
#include "policy-compiler/tools.h"

static int compare_messages(const void *a, const void *b)
{
	return terms_compare(*(void *const *)a, *(void *const *)b);
}

/* A repeated field with the entries of either side. */
#define EITHER(arena, both, a, b, field, compare)                                            \
	({                                                                                   \
		size_t count_ = 0;                                                           \
		(both)->field = (__typeof__((both)->field))arena_alloc(                      \
			arena, ((a)->n_##field + (b)->n_##field) * sizeof(void *));          \
		for (size_t i_ = 0; i_ < (a)->n_##field; i_++)                               \
			(both)->field[count_++] = (a)->field[i_];                            \
		for (size_t i_ = 0; i_ < (b)->n_##field; i_++)                               \
			(both)->field[count_++] = (b)->field[i_];                            \
		(both)->n_##field =                                                          \
			sort_unique((void *)(both)->field, count_, sizeof(void *), compare); \
	})

/* NULL if they agree on no definition. */
static Terms__Tool *meet_tool(const Terms__Tool *a, const Terms__Tool *b, struct arena *arena)
{
	Terms__Tool *both = arena_copy(arena, a, sizeof(*a));

	both->n_pins = words_common(arena, a->pins, a->n_pins, b->pins, b->n_pins, &both->pins);
	both->effect = MAX(a->effect, b->effect);
	EITHER(arena, both, a, b, schemas, strings_compare);
	EITHER(arena, both, a, b, rates, compare_messages);
	EITHER(arena, both, a, b, redact, strings_compare);
	both->approve |= b->approve;
	both->max_result = MIN(a->max_result, b->max_result);
	both->needs_key |= b->needs_key;
	both->once |= b->once;
	return both->n_pins ? both : NULL;
}

static Terms__ToolServer *meet_servers(const Terms__ToolServer *a, const Terms__ToolServer *b,
                                       struct arena *arena)
{
	Terms__ToolServer *both = arena_copy(arena, a, sizeof(*a));

	both->tools = (Terms__Tool **)arena_alloc(arena, a->n_tools * sizeof(*both->tools));
	both->n_tools = 0;
	for (size_t i = 0; i < a->n_tools; i++) {
		const Terms__Tool *other = tools_find(b, a->tools[i]->name);
		Terms__Tool *tool = other ? meet_tool(a->tools[i], other, arena) : NULL;

		if (tool)
			both->tools[both->n_tools++] = tool;
	}
	both->n_methods = words_common(arena, a->methods, a->n_methods, b->methods, b->n_methods,
	                               &both->methods);
	EITHER(arena, both, a, b, redact, strings_compare);
	both->instructions &= b->instructions;
	return both;
}

bool meet_tools(const Terms__Terms *a, const Terms__Terms *b, struct arena *arena,
                Terms__Terms *both)
{
	const Terms__Terms *plain = a->mcp ? b : a;

	if (a->mcp && b->mcp) {
		both->mcp = meet_servers(a->mcp, b->mcp, arena);
		return !strcmp(a->mcp->path, b->mcp->path) &&
		       !terms_compare(a->mcp->program, b->mcp->program);
	}
	/* The gateway is never dropped: what is left of `requests` would then go unguarded. */
	both->mcp = a->mcp ?: b->mcp;
	if (!both->mcp || (!plain->n_requests && !terms_have_inspector(plain)))
		return true;
	return !both->mcp->program && tools_are_among(both->mcp, TERMS_REQUESTS(plain, requests));
}
