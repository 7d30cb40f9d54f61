/* SPDX-License-Identifier: Apache-2.0 */
/* Looking things up in a tool server's terms, and what two of them have in common. */
#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/strings.h"
#include "policy-compiler/draft.h"
#include "policy-compiler/tools.h"

static int compare_messages(const void *a, const void *b)
{
	return terms_compare(*(void *const *)a, *(void *const *)b);
}

static size_t settle(void **items, size_t count, comparison_fn_t compare)
{
	size_t kept = 0;

	if (count)
		qsort((void *)items, count, sizeof(*items), compare);
	for (size_t i = 0; i < count; i++)
		if (!kept || compare((void *)&items[kept - 1], (void *)&items[i]))
			items[kept++] = items[i];
	return kept;
}

size_t words_settle(char **words, size_t count)
{
	return settle((void **)words, count, strings_compare);
}

bool words_have(char *const *words, size_t count, const char *word)
{
	return count &&
	       bsearch((void *)&word, (void *)words, count, sizeof(*words), strings_compare);
}

static int compare_with_tool(const void *name, const void *tool)
{
	return strcmp(name, (*(Terms__Tool *const *)tool)->name);
}

const Terms__Tool *tools_find(const Terms__ToolServer *server, const char *name)
{
	Terms__Tool **found = NULL;

	if (server->n_tools)
		found = (Terms__Tool **)bsearch(name, (void *)server->tools, server->n_tools,
		                                sizeof(*found), compare_with_tool);
	return found ? *found : NULL;
}

const char *tool_effect_name(Terms__Effect effect)
{
	if (effect == TERMS__EFFECT__EFFECT_READ)
		return "read";
	return effect == TERMS__EFFECT__EFFECT_WRITE ? "write" : "external";
}

bool tools_path_is_near(const Terms__ToolServer *server, const char *path)
{
	size_t length = strlen(server->path);

	if (length == 1)
		return !path[1] || path[1] == ';';
	length -= server->path[length - 1] == '/';
	return !strncasecmp(path, server->path, length) && !isalnum((unsigned char)path[length]) &&
	       path[length] != '-' && path[length] != '_';
}

bool tools_are_among(const Terms__ToolServer *server, struct requests requests)
{
	for (size_t i = 0; i < requests.count; i++)
		if (request_matches(requests.items[i], "POST", server->path))
			return true;
	return false;
}

/* A repeated field with the entries of either side. */
#define EITHER(arena, both, a, b, field, compare)                                    \
	({                                                                           \
		size_t count_ = 0;                                                   \
		(both)->field = (__typeof__((both)->field))arena_alloc(              \
			arena, ((a)->n_##field + (b)->n_##field) * sizeof(void *));  \
		for (size_t i_ = 0; i_ < (a)->n_##field; i_++)                       \
			(both)->field[count_++] = (a)->field[i_];                    \
		for (size_t i_ = 0; i_ < (b)->n_##field; i_++)                       \
			(both)->field[count_++] = (b)->field[i_];                    \
		(both)->n_##field = settle((void **)(both)->field, count_, compare); \
	})

size_t words_common(struct arena *arena, char **a, size_t a_count, char **b, size_t b_count,
                    char ***out)
{
	size_t count = 0;

	*out = (char **)arena_alloc(arena, a_count * sizeof(**out));
	for (size_t i = 0; i < a_count; i++)
		if (words_have(b, b_count, a[i]))
			(*out)[count++] = a[i];
	return count;
}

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
