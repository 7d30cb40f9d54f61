/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/state.h"

#include <string.h>

#include "base/text.h"
#include "policy-compiler/node.h"
#include "policy-compiler/values.h"

bool policy_state_covers(const struct policy_state *state, const char *path)
{
	return path_rules_hold(&state->paths, path);
}

const struct policy_state *policy_find_state(const struct policy *policy, const char *name)
{
	for (size_t i = 0; i < policy->state.count; i++)
		if (!strcmp(policy->state.items[i].name, name))
			return &policy->state.items[i];
	return NULL;
}

struct policy_state *draft_state(struct draft *draft, const char *name,
                                 const struct policy_place *place)
{
	struct policy_states *all = &draft->policy->state;
	size_t at = 0;

	while (at < all->count && strcmp(all->items[at].name, name) < 0)
		at++;
	if (at < all->count && !strcmp(all->items[at].name, name))
		return draft->failed ? NULL : &all->items[at];
	if (all->count == POLICY_STATES_MAX)
		draft_fail(draft, place, "the limit is %d states", POLICY_STATES_MAX);
	if (draft->failed)
		return NULL;
	if (!all->items)
		all->items = arena_alloc(draft->kept, POLICY_STATES_MAX * sizeof(*all->items));
	memmove(&all->items[at + 1], &all->items[at], (all->count++ - at) * sizeof(*all->items));
	all->items[at] = (struct policy_state){ .name = name,
		                                .bytes = STATE_DEFAULT_BYTES,
		                                .place = *place };
	return &all->items[at];
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp(((const struct path_rule *)a)->path, ((const struct path_rule *)b)->path);
}

/* The list stays sorted, and a folder takes the place of what is in it. */
void draft_add_state_path(struct draft *draft, struct path_rules *list,
                          const struct path_rule *rule)
{
	struct path_rule *rules = (struct path_rule *)list->rules;
	size_t kept = 0;

	if (path_rules_hold(list, rule->path))
		return;
	if (!rules)
		list->rules = rules = arena_alloc(draft->kept, STATE_PATHS_MAX * sizeof(*rules));
	for (size_t i = 0; i < list->count; i++)
		if (!text_path_below(rules[i].path, rule->path))
			rules[kept++] = rules[i];
	if (kept == STATE_PATHS_MAX)
		return draft_fail(draft, &rule->place, "the limit is %d paths in one state",
		                  STATE_PATHS_MAX);
	rules[kept] = *rule;
	list->count = kept + 1;
	qsort(rules, list->count, sizeof(*rules), compare_paths);
}

static void read_paths(struct draft *draft, const struct node *node, const char *what,
                       struct path_rules *out)
{
	struct node_list list = node_list(draft, node);

	for (size_t i = 0; i < list.count && !draft->failed; i++) {
		const struct path_rule rule = { .path = node_path(draft, list.items[i], what),
			                        .place = list.items[i]->place };

		if (text_starts_with(rule.path, "~/"))
			draft_add_state_path(draft, out, &rule);
		else
			draft_fail(draft, &rule.place,
			           "a state keeps parts of the home, such as '~/.tool', and not "
			           "'%.200s'",
			           rule.path);
	}
}

static void read_entry(struct draft *draft, const struct node *node)
{
	static const struct word scopes[] = { { "workspace", false }, { "user", true }, {} };
	const struct node *name = NULL, *paths = NULL, *login = NULL, *size = NULL, *scope = NULL;
	struct policy_state *state;

	NODE_FIELDS(draft, node, "a state", { "name", &name }, { "paths", &paths },
	            { "login", &login }, { "size", &size }, { "scope", &scope });
	if (!name)
		return draft_fail(draft, &node->place, "a state needs a 'name'");
	state = draft_state(draft, node_short_name(draft, name, "a state", STATE_NAME_MAX),
	                    &node->place);
	if (!state)
		return;
	read_paths(draft, paths, "state.paths", &state->paths);
	read_paths(draft, login, "state.login", &state->logins);
	if (size)
		NODE_PARSE(draft, size, "state.size", policy_parse_budget, &state->bytes);
	state->shared = node_word(draft, scope, "state.scope", scopes, state->shared);
}

void draft_read_state(struct draft *draft, const struct node *node)
{
	struct node_list list = node_list(draft, node);

	for (size_t i = 0; i < list.count && !draft->failed; i++)
		read_entry(draft, list.items[i]);
}

static void refuse_overlap(struct draft *draft, const struct policy_state *state,
                           const struct policy_state *other)
{
	for (size_t i = 0; i < state->paths.count; i++)
		if (policy_state_covers(other, state->paths.rules[i].path))
			draft_fail(draft, &state->paths.rules[i].place,
			           "the state '%s' keeps '%.200s' already", other->name,
			           state->paths.rules[i].path);
}

void draft_finish_state(struct draft *draft)
{
	const struct policy_states *all = &draft->policy->state;

	for (size_t i = 0; i < all->count; i++) {
		const struct policy_state *state = &all->items[i];

		if (!state->paths.count)
			draft_fail(draft, &state->place,
			           "the state '%s' has no 'paths', here or in what this extends",
			           state->name);
		for (size_t j = 0; j < state->logins.count; j++)
			if (!policy_state_covers(state, state->logins.rules[j].path))
				draft_fail(draft, &state->logins.rules[j].place,
				           "'%.200s' is in none of this state's paths",
				           state->logins.rules[j].path);
		for (size_t j = 0; j < all->count; j++)
			if (j != i)
				refuse_overlap(draft, state, &all->items[j]);
	}
}
