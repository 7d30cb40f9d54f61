/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/phases.h"

#include <string.h>

#include "base/strings.h"
#include "policy-compiler/draft.h"

const struct policy_phase *policy_own_phase(const struct policy *policy)
{
	for (size_t i = 0; policy->whole && i < policy->whole->phase_count; i++)
		if (policy->whole->phases[i].policy == policy)
			return &policy->whole->phases[i];
	return NULL;
}

int policy_find_phase(const struct policy *whole, const char *name, struct error *err)
{
	_cleanup_buffer_ struct buffer names = {};

	for (size_t i = 0; i < whole->phase_count; i++) {
		if (!strcasecmp(whole->phases[i].name, name))
			return (int)i;
		buffer_printf(&names, "%s%s", i ? ", " : "its phases are ", whole->phases[i].name);
	}
	return error_set(err, ENOENT, "the policy has no phase '%.80s'; %s", name,
	                 names.data ?: "it lists none under 'phases'");
}

int policy_command_stage(const struct policy *whole)
{
	int index = 0;

	while (whole->phase_count && whole->phases[index].run)
		index++;
	return index;
}

bool policy_same_phases(const struct policy *a, const struct policy *b)
{
	a = policy_whole(a);
	b = policy_whole(b);
	if (a->phase_count != b->phase_count)
		return false;
	for (size_t i = 0; i < a->phase_count; i++)
		if (strcmp(a->phases[i].name, b->phases[i].name) != 0 ||
		    a->phases[i].ended_by_host != b->phases[i].ended_by_host ||
		    !strings_equal(a->phases[i].run, b->phases[i].run))
			return false;
	return true;
}

struct policy *policy_hold_phase(const struct policy *whole, size_t index)
{
	whole->storage->holders++;
	return whole->phases[index].policy;
}
