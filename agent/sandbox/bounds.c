/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sandbox/bounds.h"

#include "agent/sandbox/supervisor.h"
#include "base/alloc.h"
#include "base/text.h"

#define CUTS_TOLD 8

/* NOLINTNEXTLINE(misc-no-recursion): as deep as there are bounds */
static void add_bounding(const struct bounding *bounding, struct bounds_record *out)
{
	Corpoclaw__PolicyBound entry = CORPOCLAW__POLICY_BOUND__INIT;

	if (bounding->asked->bounding)
		add_bounding(bounding->asked->bounding, out);
	entry.role = (char *)bounding->role;
	entry.digest = bounding->bound->digest_text;
	entry.cut_count = bounding->cut_count + bounding->unlisted;
	*ARRAY_PUSH(out->bounds, out->bound_count) = message_copy(&entry.base);
	for (size_t i = 0; i < bounding->cut_count; i++) {
		_cleanup_free_ char *line = xasprintf("%s: %s", bounding->role, bounding->cuts[i]);

		strings_add(&out->cuts, text_escaped(line));
	}
}

void bounds_record_make(const struct policy *policy, struct bounds_record *out)
{
	policy = policy_whole(policy);
	*out = (struct bounds_record){ .asked_digest = "" };
	if (!policy->bounding)
		return;
	out->asked_digest = (char *)policy_asked(policy)->digest_text;
	add_bounding(policy->bounding, out);
}

void bounds_record_free(struct bounds_record *record)
{
	for (size_t i = 0; i < record->bound_count; i++)
		message_free(record->bounds[i]);
	free((void *)record->bounds);
	strings_free(&record->cuts);
}

void supervisor_keep_bounds(struct supervisor *supervisor, Corpoclaw__Bound *const *bounds,
                            size_t count)
{
	Corpoclaw__Assign *assign = supervisor->assignment->assign;

	while (assign->n_bounds)
		message_free(assign->bounds[--assign->n_bounds]);
	free((void *)TAKE_PTR(assign->bounds));
	for (size_t i = 0; i < count; i++)
		*ARRAY_PUSH(assign->bounds, assign->n_bounds) = message_copy(&bounds[i]->base);
}

void supervisor_tell_cuts(struct supervisor *supervisor)
{
	_cleanup_(bounds_record_free) struct bounds_record record = {};
	_cleanup_buffer_ struct buffer text = {};
	size_t total = 0;

	bounds_record_make(supervisor->policy, &record);
	for (size_t i = 0; i < record.bound_count; i++)
		total += record.bounds[i]->cut_count;
	if (!total)
		return;
	buffer_printf(&text, "the sandbox gets less than its policy asks for");
	for (size_t i = 0; i < record.cuts.count && i < CUTS_TOLD; i++)
		buffer_printf(&text, "\n  by %s", record.cuts.items[i]);
	if (total > CUTS_TOLD)
		buffer_printf(&text, "\n  and %zu more; see `corpoclaw events --sandbox %s --json`",
		              total - CUTS_TOLD, supervisor->info.sandbox);
	supervisor_tell(supervisor, text.data, false);
}
