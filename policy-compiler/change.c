/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/change.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/strings.h"
#include "policy-compiler/budgets.h"
#include "policy-compiler/draft.h"
#include "policy-compiler/labelled.h"

#define FIELD(key, member) \
	{ key, offsetof(struct policy, member), sizeof(((struct policy *)0)->member) }

/* With `env`, all that cannot change. The digest decides whether there is a difference. */
static const struct {
	const char *key;
	size_t offset, size;
} fixed_fields[] = {
	FIELD("trust", trust),
	FIELD("require", requirements),
	{ "ingress.publish", offsetof(struct policy, published), sizeof(void *) + sizeof(size_t) },
	FIELD("ingress.services", services),
	FIELD("files.deny", denied_files),
	FIELD("files.read_only", read_only_files),
	FIELD("files.toolchains", toolchains),
	FIELD("files.on_violation", files_action),
	FIELD("exec.deny", denied_programs),
	FIELD("exec.allow", allowed_programs),
	FIELD("exec.on_violation", exec_action),
	FIELD("kernel.on_violation", modules_action),
	FIELD("kernel.socket_families", settings.socket_families),
	FIELD("kernel.privileged", privileged),
	FIELD("gpu", gpu_count),
	FIELD("workspace.mode", live_workspace),
	FIELD("limits", limits),
	FIELD("approvals.timeout", approval_ms),
	FIELD("detect", detect),
	FIELD("state", state),
	{ "confidential", offsetof(struct policy, confidential), sizeof(void *) },
	FIELD("models", models),
};

/* A shallow copy with the parts that can change left out. */
static struct policy fixed_part(const struct policy *policy)
{
	static struct policy_storage nothing_ignored;
	struct policy part = *policy;

	part.egress_count = part.budget_count = part.labelled_count = 0;
	part.storage = &nothing_ignored;
	part.settings.egress_action = 0;
	part.asks = false;
	part.phase_count = 0;
	part.limits.time_ms = 0;
	part.permit = (struct policy_permit){};
	policy_set_digest(&part);
	return part;
}

static bool same_digest(const struct policy *a, const struct policy *b)
{
	return !memcmp(a->digest, b->digest, sizeof(a->digest));
}

const char *policy_fixed_difference(const struct policy *old, const struct policy *new)
{
	const struct policy before = fixed_part(old), after = fixed_part(new);
	struct policy mixed;

	if (!policy_same_phases(old, new))
		return "phases";
	if (same_digest(&before, &after))
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(fixed_fields); i++) {
		mixed = before;
		memcpy((char *)&mixed + fixed_fields[i].offset,
		       (const char *)&after + fixed_fields[i].offset, fixed_fields[i].size);
		policy_set_digest(&mixed);
		if (!same_digest(&mixed, &before))
			return fixed_fields[i].key;
	}
	mixed = before;
	mixed.environment = after.environment;
	mixed.environment_count = after.environment_count;
	policy_set_digest(&mixed);
	return same_digest(&mixed, &before) ? "a section other than egress" : "env";
}

static void keep_fixed(struct policy *new, const struct policy *old)
{
	const struct policy_limits limits = new->limits;

	for (size_t i = 0; i < ARRAY_SIZE(fixed_fields); i++)
		memcpy((char *)new + fixed_fields[i].offset,
		       (const char *)old + fixed_fields[i].offset, fixed_fields[i].size);
	new->limits.time_ms = limits.time_ms;
	new->limits.time_place = limits.time_place;
	new->environment = old->environment;
	new->environment_count = old->environment_count;
	policy_set_digest(new);
}

void policy_keep_fixed(struct policy *new, const struct policy *old)
{
	struct policy *whole = new->whole ?: new;

	for (size_t i = 0; i < whole->phase_count; i++)
		keep_fixed(whole->phases[i].policy, old);
	keep_fixed(whole, old);
}

static struct strings list_settings(const struct policy *policy)
{
	struct strings lines = {};

	for (size_t i = 0; i < policy->egress_count; i++) {
		struct egress_rule rule = policy->egress[i];
		struct buffer line = {};

		rule.place.file = NULL;
		buffer_printf(&line, "egress.allow: ");
		policy_describe_rule_in_full(&rule, &line);
		strings_add(&lines, buffer_take(&line));
	}
	for (size_t i = 0; i < policy->budget_count; i++) {
		struct upload_budget budget = policy->budgets[i];
		struct buffer line = {};

		if (!budget_is_first(policy, &policy->budgets[i]))
			continue;
		budget.destination.place.file = NULL;
		budget_describe(&budget, &line);
		strings_add(&lines, buffer_take(&line));
	}
	for (size_t i = 0; i < policy->labelled_count; i++) {
		struct buffer line = {};

		labelled_describe(&policy->labelled[i], &line);
		strings_add(&lines, buffer_take(&line));
	}
	for (size_t i = 0; i < policy->storage->ignored_count; i++)
		strings_add(&lines,
		            xasprintf("egress.ignore: %s", policy->storage->ignored[i].name));
	strings_add(&lines,
	            xasprintf("egress.on_violation: %s",
	                      policy->asks ? "ask"
	                                   : policy_action_name(policy->settings.egress_action)));
	if (policy->limits.time_ms)
		strings_add(&lines,
		            xasprintf("limits.time: %" PRIu64 "ms", policy->limits.time_ms));
	qsort((void *)lines.items, lines.count, sizeof(char *), strings_compare);
	return lines;
}

void policy_list_own_settings(const struct policy *policy, const struct policy *other,
                              struct strings *out)
{
	_cleanup_(strings_free) struct strings own = list_settings(policy),
					       others = list_settings(other);

	for (size_t i = 0; i < own.count; i++)
		if (!bsearch((void *)&own.items[i], (void *)others.items, others.count,
		             sizeof(char *), strings_compare))
			strings_add(out, xstrdup(own.items[i]));
}
