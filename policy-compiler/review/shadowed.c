/* SPDX-License-Identifier: Apache-2.0 */
/* Rules that do nothing, because another says as much or the opposite. */
#include "base/alloc.h"
#include "policy-compiler/meet_rule.h"
#include "policy-compiler/meeting.h"
#include "policy-compiler/port_set.h"
#include "policy-compiler/range.h"
#include "policy-compiler/review/exposure.h"

struct search {
	const struct rule_index *index;
	const struct egress_rule *rule;
	struct arena *arena;
	const struct egress_rule *found;
};

/* That two files which a policy extends overlap is nothing that its author could mend. */
static bool is_authors(const struct policy *policy, const struct policy_place *shadowed,
                       const struct policy_place *by)
{
	return shadowed->file && by->file &&
	       (!strcmp(shadowed->file, policy->path ?: "") || !strcmp(shadowed->file, by->file));
}

static bool try_rule(void *context, const struct egress_rule *other)
{
	struct search *search = context;
	const struct egress_rule *rule = search->rule;
	struct egress_rule part;

	/* Narrower ranges come last, and none of them can shadow this. */
	if (other->prefix_bits > rule->prefix_bits)
		return false;
	if (other != rule && meet_pair(search->index, rule, other, search->arena, &part) &&
	    rule_part_is_whole(&part, rule) &&
	    !ports_without(search->arena, ports_of(rule), ports_of(other)).count)
		search->found = other;
	return !search->found;
}

void warn_of_shadowed_rules(const struct policy *policy, struct remarks *out)
{
	_cleanup_(arena_free) struct arena arena = {};
	const struct rule_index *index = rule_index_make(&arena, policy);

	for (size_t i = 0; i < policy->egress_count; i++) {
		const struct egress_rule *rule = &policy->egress[i];
		struct search search = { index, rule, &arena, NULL };
		_cleanup_buffer_ struct buffer other = {};

		if (rule->proxy)
			continue;
		if (rule->name)
			rule_index_visit(index, rule->name, rule, try_rule, &search);
		if (rule->has_cidr && !search.found)
			rule_index_visit(index, INDEX_ANY_PAYLOAD, rule, try_rule, &search);
		if (!search.found || !is_authors(policy, &rule->place, &search.found->place))
			continue;
		policy_describe_egress_rule(search.found, &other);
		remarks_add(out, "shadowed", &rule->place, "%s, as %s already allows all of it%s",
		            rule->tls && !search.found->tls
		                    ? "this rule's server name is never checked"
		                    : "this rule is shadowed",
		            other.data,
		            range_is_exact(rule) ? ", unless the address is the host's own" : "");
	}
}

static const struct path_rule *find_above(const struct path_rules *list, const char *path)
{
	const char *slash = strrchr(path, '/');
	_cleanup_free_ char *folder = slash && slash != path ? xstrndup(path, slash - path) : NULL;

	return folder ? path_rules_covering(list, folder) : NULL;
}

static void warn_under(const struct policy *policy, const char *key, const struct path_rules *list,
                       const char *other_key, const struct path_rules *others, struct remarks *out)
{
	for (size_t i = 0; i < list->count; i++) {
		const struct path_rule *rule = &list->rules[i];
		const struct path_rule *over = list == others
		                                       ? find_above(others, rule->path)
		                                       : path_rules_covering(others, rule->path);
		_cleanup_buffer_ struct buffer other = {};

		if (!over || !is_authors(policy, &rule->place, &over->place))
			continue;
		policy_describe_path_rule(other_key, over, &other);
		remarks_add(out, "shadowed", &rule->place, "%s: %s is shadowed by %s", key,
		            rule->path, other.data);
	}
}

void warn_of_shadowed_paths(const struct policy *policy, struct remarks *out)
{
	const struct path_rules *denied = &policy->denied_files,
				*read_only = &policy->read_only_files;
	const struct path_rules *programs = &policy->allowed_programs;

	warn_under(policy, "files.deny", denied, "files.deny", denied, out);
	warn_under(policy, "files.read_only", read_only, "files.deny", denied, out);
	warn_under(policy, "files.read_only", read_only, "files.read_only", read_only, out);
	warn_under(policy, "files.toolchains", &policy->toolchains, "files.deny", denied, out);
	warn_under(policy, "exec.allow", programs, "exec.deny", &policy->denied_programs, out);
	warn_under(policy, "exec.allow", programs, "exec.allow", programs, out);
}
