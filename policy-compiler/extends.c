/* SPDX-License-Identifier: Apache-2.0 */
/* Walks `extends`. Each file is read once, and applied after all that it extends. */
#include "base/alloc.h"
#include "base/text.h"
#include "policy-compiler/compiler.h"
#include "policy-compiler/node.h"
#include "policy-compiler/values.h"

static bool should_read(struct compiler *compiler, const char *path,
                        const struct policy_place *from)
{
	struct draft *draft = compiler->draft;

	for (size_t i = 0; i < compiler->depth; i++) {
		_cleanup_buffer_ struct buffer chain = {};

		if (strcmp(compiler->open[i], path) != 0)
			continue;
		for (size_t j = i; j < compiler->depth; j++)
			buffer_printf(&chain, "%s -> ", compiler->open[j]);
		draft_fail(draft, from, "'extends' forms a cycle: %s%s", chain.data, path);
	}
	for (size_t i = 0; i < compiler->visit_count; i++) {
		const struct visit *visit = &compiler->visits[i];

		if (!strcmp(visit->root->place.file, path) &&
		    (!visit->scope || !strcmp(visit->scope, draft->phases.scope ?: "")))
			return false;
	}
	if (compiler->depth > POLICY_EXTENDS_DEPTH_MAX || compiler->visit_count == POLICY_FILES_MAX)
		draft_fail(draft, from, "'extends' is over the limit of %d levels or %d files",
		           POLICY_EXTENDS_DEPTH_MAX, POLICY_FILES_MAX);
	return !draft->failed;
}

/* Returns the loader's error, which the caller can put best. Any other fails the draft. */
static int parse_file(struct compiler *compiler, const char *path, bool is_policy,
                      const struct node **root)
{
	_cleanup_buffer_ struct buffer text = {};
	struct draft *draft = compiler->draft;
	int r = compiler->loader->read(compiler->loader->context, path, &text);

	compiler->bytes += text.size;
	if (r == -EFBIG || compiler->bytes > POLICY_FILE_MAX) {
		draft_fail(draft, &(struct policy_place){ path, 1, 1 },
		           "too large; the limit for a policy with all that it extends is %u MiB",
		           POLICY_FILE_MAX >> 20);
		return 0;
	}
	if (r < 0)
		return r;
	if (!is_policy && !text.size)
		draft_fail(draft, &(struct policy_place){ path, 1, 1 }, "the file is empty");
	else
		*root = document_parse(draft, path, &text);
	return 0;
}

static const struct node *parsed_before(const struct compiler *compiler, const char *path)
{
	for (size_t i = 0; compiler && i < compiler->visit_count; i++)
		if (!strcmp(compiler->visits[i].root->place.file, path))
			return compiler->visits[i].root;
	return NULL;
}

int compiler_read_file(struct compiler *compiler, const char *given,
                       const struct policy_place *from)
{
	_cleanup_free_ char *normal = policy_normalise_path(given);
	const struct node *again = parsed_before(compiler, normal);
	const struct node *root = again ?: parsed_before(compiler->first, normal);
	struct draft *draft = compiler->draft;
	int r = 0;

	if (!should_read(compiler, normal, from))
		return 0;
	if (!root)
		r = parse_file(compiler, arena_string(draft->kept, normal), true, &root);
	if (!root)
		return r;
	if (!again)
		compiler->seen[compiler->seen_count++] = root->place.file;
	compiler->visits[compiler->visit_count++] = (struct visit){ root, draft->phases.scope };
	compiler->open[compiler->depth++] = root->place.file;
	draft_read_policy(draft, root, again);
	compiler->depth--;
	return 0;
}

static void refuse_profile(struct compiler *compiler, const char *name,
                           const struct policy_place *from)
{
	_cleanup_buffer_ struct buffer names = {}, hint = {};
	_cleanup_free_ const char **known = NULL;
	const struct policy_loader *loader = compiler->loader;
	const char *nearest;
	size_t count = 0;

	if (loader->list_profiles && loader->profile_dir)
		loader->list_profiles(loader->profile_dir, &names);
	for (size_t at = 0; at < names.size; at += strlen(names.data + at) + 1) {
		buffer_printf(&hint, "%s%s", count ? ", " : "; the profiles are ", names.data + at);
		*ARRAY_PUSH(known, count) = names.data + at;
	}
	*ARRAY_PUSH(known, count) = NULL;
	nearest = text_nearest(name, known);
	if (nearest)
		draft_fail(compiler->draft, from, "unknown profile '%.80s'; did you mean '%s'?",
		           name, nearest);
	else
		draft_fail(compiler->draft, from, "unknown profile '%.80s'%s%s", name,
		           hint.data ?: "",
		           from->file ? "; a file's path has a '/' or ends in .yaml" : "");
}

void compiler_read_profile(struct compiler *compiler, const char *given,
                           const struct policy_place *from)
{
	const char *folder = compiler->loader->profile_dir;
	_cleanup_free_ char *name = xstrdup(given), *path = NULL;
	int r;

	text_lower(name);
	if (!folder || name[strspn(name, LOWER_CASE DIGITS "-_")])
		return refuse_profile(compiler, given, from);
	path = xasprintf("%s/%s.yaml", folder, name);
	r = compiler_read_file(compiler, path, from);
	if (r == -ENOENT)
		refuse_profile(compiler, given, from);
	else if (r < 0)
		draft_fail(compiler->draft, from, "cannot read %s: %s", path, strerror(-r));
}

static bool names_file(const char *text)
{
	const char *suffix = strrchr(text, '.') ?: "";

	return strchr(text, '/') || !strcasecmp(suffix, ".yaml") || !strcasecmp(suffix, ".yml") ||
	       !strcasecmp(suffix, ".json");
}

/* A pipe is in no folder, so what it extends is relative to the current one. */
static int folder_length(const char *file)
{
	const char *slash = strrchr(file, '/');

	if (!slash || !strcmp(file, "/dev/stdin") || text_path_below(file, "/dev/fd") ||
	    text_path_below(file, "/proc/self/fd"))
		return 0;
	return (int)(slash - file + 1);
}

static char *path_beside(const char *file, const char *text)
{
	return xasprintf("%.*s%s", *text == '/' ? 0 : folder_length(file), file, text);
}

const struct node *draft_read_named_file(struct draft *draft, const struct node *name,
                                         const char *what)
{
	const char *text = node_text(draft, name, what), *path;
	_cleanup_free_ char *given = path_beside(name->place.file, text);
	_cleanup_free_ char *normal = policy_normalise_path(given);
	struct compiler *compiler = draft->compiler;
	const struct node *root = NULL;
	int r;

	if (*text == '~' || strstr(text, "://"))
		draft_fail(draft, &name->place, "%s takes a full path or one relative to this file",
		           what);
	if (compiler->named_count == POLICY_FILES_MAX)
		draft_fail(draft, &name->place, "the policy is over the limit of %d files",
		           POLICY_FILES_MAX);
	if (draft->failed)
		return NULL;
	for (size_t i = 0; i < compiler->named_count; i++)
		if (!strcmp(compiler->named[i]->place.file, normal))
			return compiler->named[i];
	path = arena_string(draft->kept, normal);
	r = parse_file(compiler, path, false, &root);
	if (r < 0)
		draft_fail(draft, &name->place, "cannot read %s: %s", path, strerror(-r));
	if (root)
		compiler->named[compiler->named_count++] = root;
	return root;
}

void draft_extend(struct draft *draft, const struct node *entry)
{
	struct compiler *compiler = draft->compiler;
	const char *text = node_text(draft, entry, "'extends'");
	_cleanup_free_ char *path = NULL;
	int r;

	if (*text == '~' || strstr(text, "://"))
		draft_fail(draft, &entry->place,
		           "'extends' takes a profile, a full path or one relative to this file");
	if (draft->failed)
		return;
	if (!names_file(text))
		return compiler_read_profile(compiler, text, &entry->place);
	path = path_beside(entry->place.file, text);
	r = compiler_read_file(compiler, path, &entry->place);
	if (r < 0)
		draft_fail(draft, &entry->place, "cannot read %s: %s", path, strerror(-r));
}
