/* SPDX-License-Identifier: Apache-2.0 */
/* Compiling the policy in a request, from the request alone and the profiles that came with us. */
#include "agent/loader/policy_input.h"
#include "agent/sandbox/bounds.h"
#include "agent/sandbox/supervisor.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

struct sources {
	const Corpoclaw__PolicyInput *input;
	const char *profile_dir;
};

static int read_source(void *context, const char *path, struct buffer *out)
{
	const struct sources *sources = context;
	const char *profile = text_path_below(path, sources->profile_dir);

	for (size_t i = 0; i < sources->input->n_sources; i++) {
		const Corpoclaw__PolicySource *source = sources->input->sources[i];

		if (!strcmp(source->path, path)) {
			buffer_append(out, source->text.data, source->text.len);
			return 0;
		}
	}
	return profile && !strchr(profile, '/') ? file_read(AT_FDCWD, path, POLICY_FILE_MAX, out)
	                                        : -ENOENT;
}

static int compile_input(const char *profile_dir, const Corpoclaw__PolicyInput *input,
                         struct policy **out, struct error *err)
{
	struct sources sources = { input, profile_dir };
	struct policy_loader loader = { .read = read_source,
		                        .context = &sources,
		                        .profile_dir = sources.profile_dir };
	_cleanup_(strings_free) struct strings profiles = {};
	_unused_ _cleanup_free_ struct policy_addition *additions =
		policy_input_additions(input, &loader);

	for (size_t i = 0; i < input->n_profiles; i++)
		strings_add(&profiles, xstrdup(input->profiles[i]));
	return policy_compile(&loader, *input->path ? input->path : NULL, strings_list(&profiles),
	                      out, err);
}

int bounds_compile(const char *profile_dir, const Corpoclaw__PolicyInput *input,
                   Corpoclaw__Bound *const *bounds, size_t count, struct policy **out,
                   struct error *err)
{
	_cleanup_(policy_freep) struct policy *policy = NULL;
	int r = compile_input(profile_dir, input, &policy, err);

	for (size_t i = 0; !r && i < count; i++) {
		struct policy *bound = NULL;

		r = compile_input(profile_dir, bounds[i]->policy, &bound, err);
		if (r < 0)
			return error_wrap(err, r, "%s", bounds[i]->role);
		r = policy_intersect(&policy, bound, bounds[i]->role, err);
	}
	if (r < 0)
		return r;
	*out = TAKE_PTR(policy);
	return 0;
}

int supervisor_compile(const struct supervisor *supervisor, const Corpoclaw__PolicyInput *input,
                       struct policy **out, struct error *err)
{
	const Corpoclaw__Assign *assign = supervisor->assignment->assign;
	int r = bounds_compile(supervisor->slot.plan->profile_dir, input, assign->bounds,
	                       assign->n_bounds, out, err);

	if (!r)
		phases_select(supervisor, out);
	return r;
}

void supervisor_adopt_policy(struct supervisor *supervisor, struct policy *policy)
{
	const struct policy_phase *phase = policy_own_phase(policy);

	supervisor->policy = policy;
	supervisor->info.policy_name = (char *)policy->name;
	supervisor->info.policy_digest = (char *)policy_whole(policy)->digest_text;
	supervisor->info.phase = (char *)(phase ? phase->name : "");
}
