/* SPDX-License-Identifier: Apache-2.0 */
/* What a policy does when a file is read, written or run. */
#include <pwd.h>
#include <string.h>

#include "agent/author/answer.h"
#include "base/alloc.h"
#include "base/text.h"
#include "policy-compiler/values.h"

/* Rules follow the object, so symlinks count. The part that does not exist stays as written. */
static char *resolve_links(const char *path)
{
	_cleanup_free_ char *existing = xstrdup(path);

	while (*existing) {
		_cleanup_free_ char *real = realpath(existing, NULL);
		const char *rest = path + strlen(existing);

		if (real)
			return xasprintf("%s%s", *rest && !strcmp(real, "/") ? "" : real, rest);
		*strrchr(existing, '/') = '\0';
	}
	return xstrdup(path);
}

struct file_query {
	const char *home;
	const char *workspace;
	const char *path; /* absolute */
	const char *real_path;
};

/* Of the rules that cover the file, the one with the shortest or the longest path; or NULL. */
static const struct path_rule *find_covering(const struct path_rules *rules,
                                             const struct file_query *query, bool outermost)
{
	const struct path_rule *best = NULL;
	size_t best_rest = 0;

	for (size_t i = 0; i < rules->count; i++) {
		_cleanup_free_ char *path =
			policy_expand_path(rules->rules[i].path, query->home, query->workspace);
		_cleanup_free_ char *real = resolve_links(path);
		const char *rest = text_path_below(query->real_path, real)
		                           ?: text_path_below(query->path, path);

		if (rest &&
		    (!best || (outermost ? strlen(rest) > best_rest : strlen(rest) < best_rest))) {
			best = &rules->rules[i];
			best_rest = strlen(rest);
		}
	}
	return best;
}

static const struct path_rule *find_rule(const struct path_rules *rules,
                                         const struct file_query *query)
{
	return find_covering(rules, query, false);
}

static void decide(struct answer *out, const char *key, const struct path_rule *rule,
                   enum action action)
{
	if (!rule || action <= out->action)
		return;
	out->action = action;
	out->place = rule->place;
	buffer_truncate(&out->rule, 0);
	policy_describe_path_rule(key, rule, &out->rule);
}

/* A listed symlink stands for its target, and a symlink in a listed folder does not. */
static void judge_listing(const struct policy *policy, const struct file_query *query,
                          struct answer *out)
{
	struct file_query target = { query->home, query->workspace, query->real_path,
		                     query->real_path };
	const struct path_rule *rule = find_rule(&policy->allowed_programs, &target);

	if (out->action >= (rule ? ACTION_DENY : policy->exec_action))
		return;
	buffer_truncate(&out->rule, 0);
	out->place = rule ? rule->place : (struct policy_place){};
	if (rule)
		return policy_describe_path_rule("exec.allow", rule, &out->rule);
	out->action = policy->exec_action;
	buffer_printf(&out->rule, "exec.allow: not listed");
}

static void judge_file(const struct policy *policy, const struct question *question,
                       const struct file_query *query, struct answer *out)
{
	/* A folder's mask hides the rules for what is in it. */
	const struct path_rule *denied = find_covering(&policy->denied_files, query, true);
	bool inside = text_path_below(query->real_path, query->workspace);

	buffer_printf(&out->rule, "no rule matches");
	if (denied)
		decide(out, "files.deny", denied, policy_file_action(policy, denied, inside));
	decide(out, "exec.deny", find_rule(&policy->denied_programs, query),
	       question->exec ? policy->exec_action : ACTION_DENY);
	if (question->exec && policy->allowed_programs.count)
		judge_listing(policy, query, out);
	if (!question->write)
		return;
	decide(out, "files.read_only", find_rule(&policy->read_only_files, query), ACTION_DENY);
	if (!inside)
		decide(out, "files.toolchains", find_rule(&policy->toolchains, query), ACTION_DENY);
}

static const char *home_folder(void)
{
	const char *home = getenv("HOME");
	const struct passwd *user;

	if (home && *home == '/')
		return home;
	user = getpwuid(getuid());
	return user && *user->pw_dir == '/' ? user->pw_dir : "/";
}

int answer_file(const struct policy *policy, const struct question *question, struct answer *out,
                struct error *err)
{
	const char *home = home_folder(), *folder = question->workspace ?: ".";
	_cleanup_free_ char *workspace = realpath(folder, NULL);
	_cleanup_free_ char *path = NULL, *real_path = NULL;

	if (!workspace)
		return error_errno(err, errno, "cannot find the workspace '%s'", folder);
	if (!*question->file)
		return error_set(err, EINVAL, "--file needs a path");
	path = policy_expand_path(question->file, home, workspace);
	real_path = resolve_links(path);
	judge_file(policy, question, &(struct file_query){ home, workspace, path, real_path }, out);
	return 0;
}
