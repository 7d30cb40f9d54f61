/* SPDX-License-Identifier: Apache-2.0 */
/* Tetragon's rules on files, programs and modules. It compares texts, and we follow files. */
#include <sys/mman.h>

#include "policy-compiler/import/tetragon.h"
#include "policy-compiler/values.h"

#define READING_MODULE 2
#define MAP_FLAGS_ARGUMENT 2

/* The first condition on the argument that only numbers made of `bits` meet, or NULL. */
static struct condition *limited_to(struct job *job, struct selector *selector, int argument,
                                    unsigned long bits)
{
	for (size_t i = 0; argument != NO_ARGUMENT && i < selector->condition_count; i++) {
		struct condition *condition = &selector->conditions[i];
		bool within = condition->argument == argument && condition->values.count &&
		              (condition_is(condition, "Equal") || condition_is(condition, "Mask"));

		for (size_t j = 0; within && j < condition->values.count; j++) {
			char *end;
			unsigned long value = strtoul(
				job_text(job, condition->values.items[j], "'values'"), &end, 0);

			within = !*end && value && !(value & ~bits);
		}
		if (within)
			return condition;
	}
	return NULL;
}

bool tetragon_block_modules(struct job *job, const struct hook *hook, struct selector *selector)
{
	const struct condition *reason = limited_to(job, selector, hook->subject, READING_MODULE);

	if (hook->subject != NO_ARGUMENT && !(reason && condition_is(reason, "Equal"))) {
		job_note(
			job, IMPORT_WEAKER, selector->node->place,
			"this blocks more than modules, such as firmware; for modules alone, match "
			"argument %d as Equal to 2",
			hook->subject);
		return false;
	}
	job->blocks_modules = true;
	job->modules_kill |= selector->kills;
	if (selector->kills && !strcmp(hook->name, "kernel_module_request"))
		job_note(job, IMPORT_LEFT_OUT, selector->node->place,
		         "the kill: a call that would load a module only fails");
	return true;
}

static enum path_list list_for(struct job *job, const struct hook *hook, struct selector *selector)
{
	struct condition *writes = limited_to(job, selector, hook->mode, hook->write_bits);
	struct condition *shared = limited_to(job, selector, MAP_FLAGS_ARGUMENT, MAP_SHARED);

	if (hook->kind == HOOK_EXEC)
		return EXEC_DENY;
	/* A read-only file can still be mapped for writing, in private. */
	if (hook->kind == HOOK_MAP && !shared)
		writes = NULL;
	if (writes)
		writes->used = true;
	if (writes && hook->kind == HOOK_MAP)
		shared->used = true;
	return writes || hook->kind == HOOK_CHANGE ? FILES_READ_ONLY : FILES_DENY;
}

static struct condition *on_path(const struct hook *hook, struct selector *selector,
                                 const char *relation)
{
	static const char *const types[] = { "file",     "path", "string",      "filename",
		                             "char_buf", "fd",   "linux_binprm" };

	for (size_t i = 0; i < selector->condition_count; i++) {
		struct condition *condition = &selector->conditions[i];

		for (size_t j = 0; j < ARRAY_SIZE(types); j++)
			if (condition->argument == hook->subject && condition->values.count &&
			    condition_is(condition, relation) && !strcmp(condition->type, types[j]))
				return condition;
	}
	return NULL;
}

/* Why no rule can name it, or NULL. */
static const char *path_fault(const char *text, struct buffer *path)
{
	if (*text != '/')
		return "it is not a full path";
	for (const char *at = text; *at; at++)
		if ((unsigned char)*at < ' ' || *at == '\x7f')
			return "it holds a control character";
	if (strstr(text, "/..") || policy_parse_path(text, path, NULL) < 0 ||
	    path->data[path->size - 1] == ' ')
		return "a rule's path has no '..', '*', '?', '[' or '{', no blank at its end, and "
		       "at most 4,095 bytes";
	if (!strcmp(path->data, "/"))
		return "a rule cannot cover the whole root";
	if (policy_path_is_runtimes(path->data))
		return "a sandbox has its own /proc, /sys and /dev, which take no rules";
	return NULL;
}

static bool add_path(struct job *job, enum path_list list, const struct node *value, bool prefix,
                     bool kills)
{
	_cleanup_buffer_ struct buffer path = {};
	const char *text = value->kind == NODE_SCALAR ? value->text : "";
	const char *fault = path_fault(text, &path);
	bool allows = list == EXEC_ALLOW, folder = *text && text[strlen(text) - 1] == '/';

	if (strstr(text, "{{") || strstr(text, "${"))
		job_text(job, value, "'values'");
	if (!fault && allows && folder && !prefix)
		fault = "no program has this path";
	if (fault) {
		job_note(job, allows ? IMPORT_LEFT_OUT : IMPORT_WEAKER, value->place,
		         "'%.200s': %s", text, fault);
		return false;
	}
	if (prefix && !folder)
		job_note(job, allows ? IMPORT_LEFT_OUT : IMPORT_WEAKER, value->place,
		         "'%.200s' and what is in it are covered, but not longer names that start "
		         "so; list those, or write Equal, or end a folder with '/'",
		         text);
	if (job_charge(job, 4 + path.size / 32))
		*ARRAY_PUSH(job->paths, job->path_count) =
			(struct path_entry){ list, arena_string(&job->draft.scratch, path.data),
			                     kills, value->place };
	return true;
}

static bool add_paths(struct job *job, enum path_list list, struct condition *condition, bool kills)
{
	bool prefix = strcasestr(condition->relation, "Prefix"), added = false;

	condition->used = true;
	FOR_EACH(value, condition->values)
		added |= add_path(job, list, value, prefix, kills);
	return added;
}

/* Two lists would have to be intersected, and `exec.allow` joins them. */
static bool allow_programs(struct job *job, const struct hook *hook, struct selector *selector)
{
	struct condition *files = on_path(hook, selector, "NotEqual");
	struct condition *folders = on_path(hook, selector, "NotPrefix");
	bool added = false;

	if (job->has_exec_allow)
		return false;
	if (files)
		added |= add_paths(job, EXEC_ALLOW, files, selector->kills);
	if (folders)
		added |= add_paths(job, EXEC_ALLOW, folders, selector->kills);
	if (added)
		job_note(job, IMPORT_CHECK, selector->node->place,
		         "in exec.allow a symlink stands for its target, and a folder for all in "
		         "it");
	job->has_exec_allow = added;
	return added;
}

bool tetragon_block_paths(struct job *job, const struct hook *hook, struct selector *selector)
{
	enum path_list list = list_for(job, hook, selector);
	struct condition *paths =
		on_path(hook, selector, "Equal") ?: on_path(hook, selector, "Prefix");
	const struct condition *endings = on_path(hook, selector, "Postfix");
	const char *key = list == EXEC_DENY ? "exec.deny" : "files.deny";

	if (list == FILES_READ_ONLY)
		key = "files.read_only";
	if (paths && list == FILES_READ_ONLY && selector->kills)
		job_note(job, IMPORT_LEFT_OUT, selector->node->place,
		         "the kill: a write under files.read_only only fails");
	for (size_t i = 0; paths && list == FILES_DENY && i < selector->condition_count; i++) {
		struct condition *condition = &selector->conditions[i];

		if (hook->mode == NO_ARGUMENT || condition->argument != hook->mode)
			continue;
		condition->used = true;
		job_note(job, IMPORT_STRICTER, condition->node->place,
		         "files.deny stops every use of a file, not only this one");
	}
	if (paths)
		return add_paths(job, list, paths, selector->kills);
	if (list == EXEC_DENY && allow_programs(job, hook, selector))
		return true;
	if (!endings) {
		job_note(job, IMPORT_WEAKER, selector->node->place,
		         "this blocks without listing paths by Equal or Prefix; list them under %s",
		         key);
		return false;
	}
	FOR_EACH(value, endings->values)
		job_note(job, IMPORT_WEAKER, value->place,
		         "paths that end in '%.200s': a rule needs the whole path; list each under "
		         "%s, where '~/' is the home folder",
		         value->kind == NODE_SCALAR ? value->text : "", key);
	return false;
}
