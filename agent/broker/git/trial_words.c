/* SPDX-License-Identifier: Apache-2.0 */
/* What a person is shown of a push. */
#include "agent/broker/git/trial.h"

/* Of the updates that need no approval, so that a mirror's many do not fill the question. */
#define HARMLESS_SHOWN 20

static bool needs_approval(const struct ref_update *update)
{
	return update->is_marked ||
	       (update->change != CHANGE_CREATE && update->change != CHANGE_FORWARD);
}

bool trial_needs_approval(const struct trial *trial)
{
	const struct updates *updates = &trial->updates;

	for (size_t i = 0; i < updates->count; i++)
		if (needs_approval(&updates->items[i]))
			return true;
	/* Forges merge, skip checks or publish a repository on an option's word. */
	for (size_t i = 0; i < updates->options.count; i++)
		if (!git_option_is_listed(trial->entry, updates->options.items[i]))
			return true;
	return false;
}

static void describe_update(const struct trial *trial, const struct ref_update *update,
                            bool in_lines, struct buffer *out)
{
	static const char *const verbs[] = {
		[CHANGE_UNPROVEN] = "force",  [CHANGE_CREATE] = "create",
		[CHANGE_FORWARD] = "forward", [CHANGE_MOVE_TAG] = "move",
		[CHANGE_DELETE] = "delete",
	};
	const char *verb = verbs[update->change];
	const char *between = in_lines ? "\n" : "; ", *within = in_lines ? "\n  " : " ";
	size_t id_size = trial->updates.id_size;

	buffer_printf(out, "%s%s %s", out->size ? between : "", trial->is_refused ? "push" : verb,
	              update->ref);
	if (update->is_marked)
		buffer_printf(out, " (marked)");
	if (update->change != CHANGE_CREATE)
		buffer_printf(out, "%sfrom %s", within,
		              object_id_format(&update->old, id_size).text);
	if (update->change != CHANGE_DELETE)
		buffer_printf(out, "%sto %s", within, object_id_format(&update->new, id_size).text);
}

void trial_describe(const struct trial *trial, bool in_lines, struct buffer *out)
{
	const struct updates *updates = &trial->updates;
	const char *between = in_lines ? "\n" : "; ";
	size_t harmless = 0;

	for (size_t i = 0; i < updates->count; i++)
		if (needs_approval(&updates->items[i]) || updates->items[i].refusal)
			describe_update(trial, &updates->items[i], in_lines, out);
	for (size_t i = 0; i < updates->count; i++)
		if (!needs_approval(&updates->items[i]) && !updates->items[i].refusal &&
		    harmless++ < HARMLESS_SHOWN)
			describe_update(trial, &updates->items[i], in_lines, out);
	if (harmless > HARMLESS_SHOWN)
		buffer_printf(out, "%sand %zu more that are granted, and made or moved forward",
		              between, harmless - HARMLESS_SHOWN);
	for (size_t i = 0; i < updates->options.count; i++)
		buffer_printf(out, "%soption %s", between, updates->options.items[i]);
}
