/* SPDX-License-Identifier: Apache-2.0 */
/* Compiles a policy as a whole, and then once for each phase. */
#include <string.h>

#include "policy-compiler/compiler.h"
#include "policy-compiler/state.h"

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
		draft_read_policy(draft, root, false);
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
		compiler_read_profile(compiler, *profiles, &nowhere);
	r = path ? compiler_read_file(compiler, path, &nowhere) : 0;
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
