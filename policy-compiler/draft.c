/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/draft.h"

#include <stdarg.h>

#include "base/alloc.h"
#include "policy-compiler/intersect.h"

void draft_init(struct draft *draft, struct error *err)
{
	struct policy *policy = xcalloc(1, sizeof(*policy));

	*policy = (struct policy){
		.name = "",
		.path = "",
		.settings.egress_action = ACTION_KILL,
		.files_action = ACTION_KILL,
		.exec_action = ACTION_KILL,
		.modules_action = ACTION_KILL,
		.storage = xcalloc(1, sizeof(*policy->storage)),
	};
	*draft = (struct draft){ .policy = policy, .kept = &policy->storage->arena, .err = err };
}

void draft_free(struct draft *draft)
{
	policy_free(draft->policy);
	arena_free(&draft->scratch);
	free(draft->egress);
	free(draft->budgets);
	free(draft->labelled);
	free(draft->ignored);
	free(draft->denied_files.rules);
	free(draft->read_only_files.rules);
	free(draft->toolchains.rules);
	free(draft->denied_programs.rules);
	free(draft->allowed_programs.rules);
	free(draft->variables);
	free((void *)draft->phases.mentions);
	free((void *)draft->phases.names);
}

void draft_fail(struct draft *draft, const struct policy_place *place, const char *format, ...)
{
	struct error cause;
	va_list arguments;

	if (draft->failed)
		return;
	draft->failed = true;
	va_start(arguments, format);
	vsnprintf(cause.message, sizeof(cause.message), format, arguments);
	va_end(arguments);
	/* Quoted input must not start a line of its own. */
	for (char *at = cause.message; (at = strchr(at, '\n'));)
		*at = ' ';
	if (place->file)
		error_format(draft->err, 0, "%s:%u:%u: %s", place->file, place->line, place->column,
		             cause.message);
	else
		error_format(draft->err, 0, "%s", cause.message);
}

static void release(struct policy *policy)
{
	if (!policy)
		return;
	arena_free(&policy->storage->arena);
	free(policy->storage);
	free(policy);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as there are bounds */
void policy_free(struct policy *policy)
{
	if (!policy)
		return;
	policy = policy->whole ?: policy;
	if (policy->storage->holders) {
		policy->storage->holders--;
		return;
	}
	for (size_t i = 0; i < policy->phase_count; i++)
		release(policy->phases[i].policy); /* its bounding borrows from the whole's */
	if (policy->bounding) {
		policy_free(policy->bounding->asked);
		policy_free(policy->bounding->bound);
	}
	release(policy);
}
