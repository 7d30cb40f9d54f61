/* SPDX-License-Identifier: Apache-2.0 */
/* A bound allows the states that it names, and under `permit.state` any for one workspace. */
#include <inttypes.h>

#include "policy-compiler/meeting.h"
#include "policy-compiler/state.h"

/* Returns whether all of the list's paths lie in the other's. */
static bool add_covered(struct draft *draft, const struct path_rules *list,
                        const struct policy_state *other, struct path_rules *out)
{
	bool all = true;

	for (size_t i = 0; i < list->count; i++) {
		if (policy_state_covers(other, list->rules[i].path))
			draft_add_state_path(draft, out, &list->rules[i]);
		else
			all = false;
	}
	return all;
}

static void meet_one(struct meeting *meeting, const struct policy_state *asked)
{
	const struct policy_state *bound = policy_find_state(meeting->bound, asked->name);
	struct policy_state permitted = { .paths = asked->paths,
		                          .bytes = meeting->bound->permit.state_bytes };
	struct policy_state met = { .name = asked->name, .place = asked->place }, *place;
	struct draft *draft = meeting->draft;
	bool whole = false;

	if (!bound && permitted.bytes)
		bound = &permitted;
	if (bound) {
		whole = add_covered(draft, &asked->paths, bound, &met.paths);
		add_covered(draft, &bound->paths, asked, &met.paths);
	}
	if (!bound || !met.paths.count)
		return meeting_cut(meeting, "state: %s (%s:%u) is left out, so it is not kept",
		                   asked->name, asked->place.file, asked->place.line);
	add_covered(draft, &asked->logins, &met, &met.logins);
	met.bytes = MIN(asked->bytes, bound->bytes);
	met.shared = asked->shared && bound->shared;
	if (!whole)
		meeting_cut(meeting, "state: %s keeps only the bound's paths", met.name);
	if (met.bytes != asked->bytes)
		meeting_cut(meeting, "state: %s is lowered to %" PRIu64 " bytes", met.name,
		            met.bytes);
	if (met.shared != asked->shared)
		meeting_cut(meeting, "state: %s is kept for each workspace apart", met.name);
	place = draft_state(draft, met.name, &met.place);
	if (place)
		*place = met;
}

void meet_state(struct meeting *meeting)
{
	for (size_t i = 0; i < meeting->asked->state.count; i++)
		meet_one(meeting, &meeting->asked->state.items[i]);
}
