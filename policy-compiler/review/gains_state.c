/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/review/gains.h"
#include "policy-compiler/state.h"

static void gains_in_one(const struct policy_state *base, const struct policy_state *own,
                         struct remarks *out)
{
	for (size_t i = 0; i < own->paths.count; i++) {
		const struct path_rule *rule = &own->paths.rules[i];

		if (!base || !policy_state_covers(base, rule->path))
			remarks_add(out, "state", &rule->place, "leave %s to later runs, as '%s'",
			            rule->path, own->name);
	}
	if (own->shared && (!base || !base->shared))
		remarks_add(out, "state", &own->place, "share '%s' with other workspaces",
		            own->name);
	if (base && own->bytes > base->bytes)
		remarks_add(out, "state", &own->place, "keep %s in '%s'",
		            amount_of_bytes(own->bytes).text, own->name);
}

void gains_in_state(const struct comparison *both)
{
	const struct policy *base = both->base, *own = both->policy;

	for (size_t i = 0; i < own->state.count; i++)
		gains_in_one(policy_find_state(base, own->state.items[i].name),
		             &own->state.items[i], both->gains);
	if (own->permit.state_bytes > base->permit.state_bytes)
		remarks_add(both->gains, "permit.state", NULL,
		            "be given states of %s by a policy under this one",
		            amount_of_bytes(own->permit.state_bytes).text);
}
