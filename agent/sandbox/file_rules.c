/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sandbox/file_rules.h"

#include "base/alloc.h"
#include "base/text.h"

struct expansion {
	const struct identity *user;
	const char *home;
	const char *workspace;
};

/* A rule may reach into the workspace by a symlink outside it. */
static char *expand(const struct expansion *places, const struct path_rule *rule)
{
	_cleanup_free_ char *path = policy_expand_path(rule->path, places->home, places->workspace);
	_cleanup_free_ char *real = NULL;

	if (!text_path_below(path, places->workspace) && identity_enter(places->user) == 0) {
		real = realpath(path, NULL);
		identity_leave();
	}
	return real && text_path_below(real, places->workspace) ? TAKE_PTR(real) : TAKE_PTR(path);
}

static int add_denials(struct file_rules *rules, const struct policy *policy,
                       const struct expansion *places, bool programs, struct error *err)
{
	const struct path_rules *list = programs ? &policy->denied_programs : &policy->denied_files;

	for (const struct path_rule *rule = list->rules; rule && rule < list->rules + list->count;
	     rule++) {
		char *path = expand(places, rule);
		const char *inside = text_path_below(path, places->workspace);
		size_t index = rules->denied.count;

		strings_add(&rules->denied, path);
		if (text_path_below(places->workspace, path))
			return error_set(err, EACCES,
			                 "%s:%u:%u: this denies %s, and so the whole workspace; "
			                 "pick another with --workspace",
			                 rule->place.file, rule->place.line, rule->place.column,
			                 path);
		*ARRAY_PUSH(rules->denials, index) = (struct denial){
			.rule = rule,
			.program = programs,
			.action = programs ? policy->exec_action
			                   : policy_file_action(policy, rule, inside),
		};
	}
	return 0;
}

int file_rules_expand(struct file_rules *rules, const struct policy *policy,
                      const struct identity *user, const char *home, const char *workspace,
                      struct error *err)
{
	const struct expansion places = { user, home, workspace };

	for (size_t i = 0; i < policy->read_only_files.count; i++) {
		char *path = expand(&places, &policy->read_only_files.rules[i]);

		/* A folder above the workspace covers all of it. */
		if (text_path_below(workspace, path))
			strings_add(&rules->read_only, xstrdup(workspace));
		strings_add(&rules->read_only, path);
	}
	for (size_t i = 0; i < policy->toolchains.count; i++)
		strings_add(&rules->toolchains,
		            policy_expand_path(policy->toolchains.rules[i].path, home, workspace));
	return add_denials(rules, policy, &places, false, err)
	               ?: add_denials(rules, policy, &places, true, err);
}

void file_rules_free(struct file_rules *rules)
{
	strings_free(&rules->denied);
	strings_free(&rules->read_only);
	strings_free(&rules->toolchains);
	free(TAKE_PTR(rules->denials));
	free(TAKE_PTR(rules->inodes));
	closep(&rules->watch_fd);
}
