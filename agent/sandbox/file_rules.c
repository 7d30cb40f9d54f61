/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sandbox/file_rules.h"

#include "base/alloc.h"
#include "base/text.h"

struct expansion {
	const struct identity *user;
	const char *home;
	const char *workspace;
	bool home_only; /* the other rules were expanded with an earlier home */
};

static bool is_skipped(const struct expansion *places, const struct path_rule *rule)
{
	return places->home_only && *rule->path != '~';
}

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
		size_t index = rules->denied.count;
		const char *inside;
		char *path;

		if (is_skipped(places, rule))
			continue;
		path = expand(places, rule);
		inside = text_path_below(path, places->workspace);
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

static void add_read_only(struct file_rules *rules, const struct path_rule *rule, char *path)
{
	size_t index = rules->read_only.count;

	*ARRAY_PUSH(rules->read_only_rules, index) = rule;
	strings_add(&rules->read_only, path);
}

static int expand_all(struct file_rules *rules, const struct policy *policy,
                      const struct expansion *places, struct error *err)
{
	for (size_t i = 0; i < policy->read_only_files.count; i++) {
		const struct path_rule *rule = &policy->read_only_files.rules[i];
		char *path;

		if (is_skipped(places, rule))
			continue;
		path = expand(places, rule);
		/* A folder above the workspace covers all of it. */
		if (text_path_below(places->workspace, path))
			add_read_only(rules, rule, xstrdup(places->workspace));
		add_read_only(rules, rule, path);
	}
	for (size_t i = 0; i < policy->allowed_programs.count; i++)
		if (!is_skipped(places, &policy->allowed_programs.rules[i]))
			strings_add(&rules->programs,
			            expand(places, &policy->allowed_programs.rules[i]));
	for (size_t i = 0; i < policy->toolchains.count; i++)
		if (!is_skipped(places, &policy->toolchains.rules[i]))
			strings_add(&rules->toolchains,
			            policy_expand_path(policy->toolchains.rules[i].path,
			                               places->home, places->workspace));
	return add_denials(rules, policy, places, false, err)
	               ?: add_denials(rules, policy, places, true, err);
}

static bool is_new_home(const char *const *homes, size_t index)
{
	for (size_t i = 0; i < index; i++)
		if (!strcmp(homes[i], homes[index]))
			return false;
	return homes[index][0] == '/' && homes[index][1];
}

int file_rules_expand(struct file_rules *rules, const struct policy *policy,
                      const struct identity *user, const char *const *homes, const char *workspace,
                      struct error *err)
{
	int r = 0;

	for (size_t i = 0; !r && homes[i]; i++)
		if (!i || is_new_home(homes, i))
			r = expand_all(rules, policy,
			               &(struct expansion){ user, homes[i], workspace, i > 0 },
			               err);
	return r;
}

void file_rules_expand_one(const struct path_rule *rule, const struct identity *user,
                           const char *const *homes, const char *workspace, struct strings *out)
{
	for (size_t i = 0; homes[i]; i++) {
		const struct expansion places = { user, homes[i], workspace, i > 0 };

		if ((!i || is_new_home(homes, i)) && !is_skipped(&places, rule))
			strings_add(out, expand(&places, rule));
	}
}

void file_rules_free(struct file_rules *rules)
{
	strings_free(&rules->denied);
	strings_free(&rules->read_only);
	strings_free(&rules->toolchains);
	strings_free(&rules->programs);
	free((void *)TAKE_PTR(rules->read_only_rules));
	free(TAKE_PTR(rules->denials));
	free(TAKE_PTR(rules->inodes));
	closep(&rules->watch_fd);
}

static const struct rootfs_target *target_of(const struct rootfs *rootfs,
                                             const struct kernel_report *report)
{
	size_t index = report->event.rule - rootfs->object_count;

	return index < rootfs->target_count ? &rootfs->targets[index] : NULL;
}

const struct path_rule *file_rules_rule_of(const struct file_rules *rules,
                                           const struct rootfs *rootfs,
                                           const struct kernel_report *report)
{
	const struct rootfs_target *target = target_of(rootfs, report);

	if (report->event.rule < rootfs->object_count)
		return rules->denials[rootfs->objects[report->event.rule].denied_index].rule;
	if (target && target->list == ROOTFS_DENIED)
		return rules->denials[target->index].rule;
	/* Past the policy's own come the paths that a live workspace protects. */
	if (target && target->list == ROOTFS_READ_ONLY && target->index < rules->read_only.count)
		return rules->read_only_rules[target->index];
	return NULL;
}

const char *file_rules_path_of(const struct rootfs *rootfs, const struct kernel_report *report)
{
	const struct rootfs_target *target = target_of(rootfs, report);

	if (*report->text.name)
		return report->text.name;
	if (report->event.rule < rootfs->object_count)
		return rootfs->objects[report->event.rule].path;
	return target ? target->path : "(a path too long to record)";
}

const char *file_report_key(const struct kernel_report *report)
{
	switch (report->event.reason) {
	case REASON_DENIED_PROGRAM:
		return "exec.deny";
	case REASON_UNLISTED_PROGRAM:
		return "exec.allow";
	case REASON_READ_ONLY:
		return "files.read_only";
	case REASON_VMM_FILE:
		return "a VMM opens only its own files";
	default:
		return "files.deny";
	}
}

const char *file_report_operation(const struct kernel_report *report)
{
	switch (report->event.type) {
	case EVENT_FILE_EXEC:
		return "exec";
	case EVENT_FILE_LOAD:
		return "load";
	case EVENT_FILE_CHANGE:
		return "change";
	default:
		return "open";
	}
}
