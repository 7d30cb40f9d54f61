/* SPDX-License-Identifier: Apache-2.0 */
/* Compiling the policy in a request, from the request alone and the profiles that came with us. */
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

int supervisor_compile(const struct supervisor *supervisor, const Corpoclaw__PolicyInput *input,
                       struct policy **out, struct error *err)
{
	struct sources sources = { input, supervisor->slot.plan->profile_dir };
	const struct policy_loader loader = { .read = read_source,
		                              .context = &sources,
		                              .profile_dir = sources.profile_dir };
	_cleanup_(strings_free) struct strings profiles = {};
	_cleanup_(policy_freep) struct policy *policy = NULL;
	int r;

	for (size_t i = 0; i < input->n_profiles; i++)
		strings_add(&profiles, xstrdup(input->profiles[i]));
	r = policy_compile(&loader, *input->path ? input->path : NULL, strings_list(&profiles),
	                   &policy, err);
	if (r < 0)
		return r;

	for (size_t i = 0; i < policy->egress_count; i++) {
		const struct egress_rule *rule = &policy->egress[i];

		if (rule->broker)
			return error_set(err, EOPNOTSUPP,
			                 "%s:%u:%u: this version has no credential broker, and "
			                 "will not pass %s without it",
			                 rule->place.file, rule->place.line, rule->place.column,
			                 rule->name);
	}
	*out = TAKE_PTR(policy);
	return 0;
}

void supervisor_adopt_policy(struct supervisor *supervisor, struct policy *policy)
{
	supervisor->policy = policy;
	supervisor->info.policy_name = (char *)policy->name;
	supervisor->info.policy_digest = policy->digest_text;
}
