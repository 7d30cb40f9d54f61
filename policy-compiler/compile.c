/* SPDX-License-Identifier: Apache-2.0 */
/* Walks `extends`. Each file is read once, and applied after all that it extends. */

#include "base/alloc.h"
#include "base/text.h"
#include "policy-compiler/confidential.h"
#include "policy-compiler/gpu.h"
#include "policy-compiler/models.h"
#include "policy-compiler/node.h"
#include "policy-compiler/state.h"
#include "policy-compiler/values.h"

#define POLICY_NAME_MAX 128

/* A file gives its rules once for all phases, or once for each phase that extends it. */
struct visit {
	const struct node *root;
	const char *scope;
};

struct compiler {
	struct draft *draft;
	const struct policy_loader *loader;
	const char *seen[POLICY_FILES_MAX];
	size_t seen_count;
	struct visit visits[POLICY_FILES_MAX];
	size_t visit_count;
	const struct compiler *first;               /* of the whole, when this is for one phase */
	const struct node *named[POLICY_FILES_MAX]; /* files that are no policies, each read once */
	size_t named_count;
	const char *open[POLICY_EXTENDS_DEPTH_MAX + 1]; /* the chain that leads to this file */
	size_t depth;
	size_t bytes;
};

void draft_read_version(struct draft *draft, const struct node *root)
{
	for (size_t i = 0; root->kind == NODE_MAPPING && i < root->count; i++) {
		const struct node *value = root->pairs[i].value;
		const char *version;

		if (strcmp(root->pairs[i].key->text, "version") != 0)
			continue;
		version = node_text(draft, value, "'version'");
		if (strcmp(version, "1") != 0 && strcmp(version, "1.0") != 0)
			draft_fail(draft, &value->place,
			           "unknown version '%.80s'; this program reads 'version: 1'",
			           version);
	}
}

static void read_policy(struct compiler *compiler, const struct node *root, bool again)
{
	static const struct word trusts[] = { { "internal", TRUST_INTERNAL },
		                              { "agent", TRUST_AGENT },
		                              { "untrusted", TRUST_UNTRUSTED },
		                              {} };
	static const struct word mechanisms[] = { { "bpf-lsm", REQUIRE_BPF_LSM },
		                                  { "landlock", REQUIRE_LANDLOCK },
		                                  {} };
	const struct node *version = NULL, *name = NULL, *extends = NULL, *trust = NULL;
	const struct node *require = NULL, *egress = NULL, *files = NULL, *exec = NULL;
	const struct node *kernel = NULL, *workspace = NULL, *limits = NULL, *env = NULL;
	const struct node *ingress = NULL, *approvals = NULL, *permit = NULL, *detect = NULL;
	const struct node *gpu = NULL, *phases = NULL, *state = NULL, *models = NULL;
	const struct node *confidential = NULL;
	struct draft *draft = compiler->draft;
	struct policy *policy = draft->policy;
	const size_t first_own_rule = draft->egress_count;
	struct node_list list;

	/* First, because a later version's keys would all look misspelt. */
	draft_read_version(draft, root);
	NODE_FIELDS(draft, root, "the policy", { "version", &version }, { "name", &name },
	            { "extends", &extends }, { "trust", &trust }, { "require", &require },
	            { "egress", &egress }, { "ingress", &ingress }, { "files", &files },
	            { "exec", &exec }, { "kernel", &kernel }, { "workspace", &workspace },
	            { "limits", &limits }, { "env", &env }, { "approvals", &approvals },
	            { "permit", &permit }, { "detect", &detect }, { "phases", &phases },
	            { "gpu", &gpu }, { "state", &state }, { "confidential", &confidential },
	            { "models", &models });
	if (!version)
		draft_fail(draft, &root->place,
		           "'version' is missing; start the file with 'version: 1'");
	list = node_list(draft, extends);
	for (size_t i = 0; i < list.count && !draft->failed; i++)
		draft_extend(draft, list.items[i]);
	draft_read_phases(draft, phases);
	draft->first_own_rule = first_own_rule;
	if (again)
		return draft_read_egress(draft, egress);

	if (name && name->kind == NODE_SCALAR && (name->null || !*name->text))
		name = NULL;
	policy->name = arena_string(draft->kept, node_text(draft, name, "'name'"));
	if (name && strlen(policy->name) > POLICY_NAME_MAX)
		draft_fail(draft, &name->place, "the name is over the limit of %d bytes",
		           POLICY_NAME_MAX);
	policy->trust = node_word(draft, trust, "'trust'", trusts, policy->trust);
	list = node_list(draft, require);
	for (size_t i = 0; i < list.count; i++)
		policy->requirements |= node_word(draft, list.items[i], "'require'", mechanisms, 0);
	draft_read_egress(draft, egress);
	draft_read_ingress(draft, ingress);
	draft_read_files(draft, files);
	draft_read_exec(draft, exec);
	draft_read_kernel(draft, kernel);
	draft_read_gpu(draft, gpu);
	draft_read_workspace(draft, workspace);
	draft_read_limits(draft, limits);
	draft_read_approvals(draft, approvals);
	draft_read_env(draft, env);
	draft_read_permit(draft, permit);
	draft_read_detect(draft, detect);
	draft_read_state(draft, state);
	draft_read_confidential(draft, confidential);
	draft_read_models(draft, models);
	policy->path = root->place.file;
}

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

static int read_file(struct compiler *compiler, const char *given, const struct policy_place *from)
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
	read_policy(compiler, root, again);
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

static void read_profile(struct compiler *compiler, const char *given,
                         const struct policy_place *from)
{
	const char *folder = compiler->loader->profile_dir;
	_cleanup_free_ char *name = xstrdup(given), *path = NULL;
	int r;

	text_lower(name);
	if (!folder || name[strspn(name, LOWER_CASE DIGITS "-_")])
		return refuse_profile(compiler, given, from);
	path = xasprintf("%s/%s.yaml", folder, name);
	r = read_file(compiler, path, from);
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
		return read_profile(compiler, text, &entry->place);
	path = path_beside(entry->place.file, text);
	r = read_file(compiler, path, &entry->place);
	if (r < 0)
		draft_fail(draft, &entry->place, "cannot read %s: %s", path, strerror(-r));
}

static void read_addition(struct compiler *compiler, const struct policy_addition *addition)
{
	struct draft *draft = compiler->draft;
	const char *name = draft->policy->name, *path = draft->policy->path;
	_cleanup_buffer_ struct buffer text = {};
	const struct node *root;

	buffer_printf(&text, "%s", addition->text);
	compiler->bytes += text.size;
	if (compiler->bytes > POLICY_FILE_MAX)
		return draft_fail(draft, &(struct policy_place){ addition->label, 1, 1 },
		                  "too large; the limit for a policy is %u MiB",
		                  POLICY_FILE_MAX >> 20);
	root = document_parse(draft, arena_string(draft->kept, addition->label), &text);
	draft->phases.in_addition = true;
	if (root)
		read_policy(compiler, root, false);
	draft->policy->name = name;
	draft->policy->path = path;
}

static int read_all(struct compiler *compiler, const char *path, const char *const *profiles)
{
	static const struct policy_place nowhere;
	struct draft *draft = compiler->draft;
	struct policy_storage *storage = draft->policy->storage;
	int r;

	draft->compiler = compiler;
	for (; profiles && *profiles; profiles++)
		read_profile(compiler, *profiles, &nowhere);
	r = path ? read_file(compiler, path, &nowhere) : 0;
	if (r < 0)
		return error_errno(draft->err, r, "cannot read %s", path);
	for (size_t i = 0; i < compiler->loader->addition_count && !draft->failed; i++)
		read_addition(compiler, &compiler->loader->additions[i]);
	if (!draft->failed)
		draft_finish_phases(draft);
	draft_let_rules_win(draft);
	draft_finish_state(draft);
	if (!draft->failed)
		draft_finish(draft);
	storage->files = arena_copy(draft->kept, (const void *)compiler->seen,
	                            compiler->seen_count * sizeof(*compiler->seen));
	storage->file_count = compiler->seen_count;
	return draft->failed ? -EINVAL : 0;
}

/* From the trees that the whole was made of: a pipe cannot be read twice, and a file may change. */
static int compile_phase(const struct compiler *first, const char *path,
                         const char *const *profiles, struct policy_phase *phase)
{
	_cleanup_(draft_free) struct draft draft;
	struct compiler compiler = { .draft = &draft, .loader = first->loader, .first = first };
	int r;

	memcpy((void *)compiler.named, (const void *)first->named, sizeof(compiler.named));
	compiler.named_count = first->named_count;
	draft_init(&draft, first->draft->err);
	draft.phases.only = phase->name;
	r = read_all(&compiler, path, profiles);
	if (r < 0)
		return r;
	policy_set_digest(draft.policy);
	draft.policy->whole = first->draft->policy;
	phase->policy = TAKE_PTR(draft.policy);
	return 0;
}

int policy_compile(const struct policy_loader *loader, const char *path,
                   const char *const *profiles, struct policy **out, struct error *err)
{
	_cleanup_(draft_free) struct draft draft;
	struct compiler compiler = { .draft = &draft, .loader = loader };
	int r;

	draft_init(&draft, err);
	r = read_all(&compiler, path, profiles);
	for (size_t i = 0; !r && i < draft.policy->phase_count; i++)
		r = compile_phase(&compiler, path, profiles, &draft.policy->phases[i]);
	if (r < 0)
		return r;
	policy_set_digest(draft.policy);
	*out = TAKE_PTR(draft.policy);
	return 0;
}
