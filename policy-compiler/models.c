/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/models.h"

#include <string.h>

#include "policy-compiler/meeting.h"
#include "policy-compiler/node.h"

bool policy_has_model(const struct policy *policy, const struct policy_model *model)
{
	for (size_t i = 0; i < policy->models.count; i++)
		if (!strcmp(policy->models.items[i].name, model->name))
			return !strcmp(policy->models.items[i].digest.text, model->digest.text);
	return false;
}

static void add_model(struct draft *draft, const struct policy_model *model)
{
	struct policy_models *all = &draft->policy->models;
	size_t at = 0;

	if (draft->failed || policy_has_model(draft->policy, model))
		return;
	while (at < all->count && strcmp(all->items[at].name, model->name) < 0)
		at++;
	if (at < all->count && !strcmp(all->items[at].name, model->name))
		return draft_fail(draft, &model->place, "'%s' has another digest at %s:%u",
		                  model->name, all->items[at].place.file,
		                  all->items[at].place.line);
	if (all->count == POLICY_MODELS_MAX)
		return draft_fail(draft, &model->place, "the limit is %d models",
		                  POLICY_MODELS_MAX);
	if (!all->items)
		all->items = arena_alloc(draft->kept, POLICY_MODELS_MAX * sizeof(*all->items));
	memmove(&all->items[at + 1], &all->items[at], (all->count++ - at) * sizeof(*all->items));
	all->items[at] = *model;
}

static void read_entry(struct draft *draft, const struct node *node)
{
	const struct node *name = node->kind == NODE_SCALAR ? node : NULL, *digest = NULL;
	struct model_name parsed = {};

	if (!name)
		NODE_FIELDS(draft, node, "a model", { "name", &name }, { "digest", &digest });
	if (!name)
		return draft_fail(draft, &node->place, "a model needs a 'name'");
	if (!NODE_PARSE(draft, name, "a model's name", model_parse_name, &parsed))
		return;
	if (digest && *parsed.pin.text)
		return draft_fail(draft, &digest->place, "the name has a digest already");
	if (digest && !NODE_PARSE(draft, digest, "'digest'", model_parse_digest, &parsed.pin))
		return;
	if (!*parsed.pin.text)
		return draft_fail(draft, &node->place,
		                  "'%s' needs a 'digest', since a tag can move; `corpoclaw model "
		                  "list` shows it",
		                  parsed.text);
	add_model(draft, &(struct policy_model){ arena_string(draft->kept, parsed.key),
	                                         arena_string(draft->kept, parsed.text), parsed.pin,
	                                         node->place });
}

void draft_read_models(struct draft *draft, const struct node *node)
{
	struct node_list list = node_list(draft, node);

	for (size_t i = 0; i < list.count && !draft->failed; i++)
		read_entry(draft, list.items[i]);
}

/* A bound that names none sets no limit: the store says which tenants may use a model. */
void meet_models(struct meeting *meeting)
{
	for (size_t i = 0; i < meeting->asked->models.count; i++) {
		const struct policy_model *model = &meeting->asked->models.items[i];

		if (!meeting->bound->models.count || policy_has_model(meeting->bound, model))
			add_model(meeting->draft, model);
		else
			meeting_cut(meeting, "models: %s (%s:%u) is left out", model->name,
			            model->place.file, model->place.line);
	}
}
