/* SPDX-License-Identifier: Apache-2.0 */
#include <sys/stat.h>

#include "agent/sandbox/supervisor.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "policy-compiler/terms.h"

struct reading {
	const struct supervisor *supervisor;
	struct arena arena;
	Corpoclaw__PolicyInput input;
	struct error refusal;
};

static bool overlaps(const char *path, const char *folder)
{
	return folder && (text_path_below(path, folder) || text_path_below(folder, path));
}

/* As it is written too: the workload could point a symlink of its own elsewhere for the next run.
 */
static int check_apart(const struct supervisor *supervisor, const char *what, const char *path,
                       struct error *err)
{
	const struct workspace_options *repository = workspace_repository(supervisor->workspace);
	const char *const folders[] = { supervisor->workspace_options.path,
		                        repository ? repository->path : NULL };
	_cleanup_free_ char *step = xstrdup(path);

	for (char *cut; *path && (cut = strrchr(step, '/')); *cut = '\0') {
		_cleanup_free_ char *real = realpath(step, NULL);
		bool is_whole = !strcmp(step, path);

		for (size_t i = 0; real && i < ARRAY_SIZE(folders); i++)
			if (is_whole ? overlaps(real, folders[i])
			             : folders[i] && text_path_below(real, folders[i]))
				return error_set(
					err, EPERM,
					"%s, %s, overlaps %s, which the workload can read and "
					"change; keep the two apart",
					what, path, folders[i]);
	}
	return 0;
}

static int read_source(void *context, const char *path, struct buffer *out)
{
	struct reading *reading = context;
	_cleanup_free_ char *real = realpath(path, NULL);
	Corpoclaw__PolicySource *source;
	struct stat status;
	int r;

	if (!real || stat(real, &status) < 0)
		return -errno;
	/* This process's own /proc is not the user's, and a FIFO would never end. */
	if (!S_ISREG(status.st_mode) || text_path_below(real, "/proc"))
		return -EBADF;
	if (text_path_below(path, reading->supervisor->slot.plan->profile_dir))
		return file_read(AT_FDCWD, real, POLICY_FILE_MAX, out);
	r = check_apart(reading->supervisor, "its policy", path, &reading->refusal)
	            ?: file_read(AT_FDCWD, real, POLICY_FILE_MAX, out);
	if (r < 0)
		return r;
	source = TERMS_NEW(&reading->arena, Corpoclaw__PolicySource, CORPOCLAW__POLICY_SOURCE);
	source->path = arena_string(&reading->arena, path);
	source->real_path = arena_string(&reading->arena, real);
	source->text.data = arena_copy(&reading->arena, out->data, out->size);
	source->text.len = out->size;
	*ARRAY_PUSH(reading->input.sources, reading->input.n_sources) = source;
	return 0;
}

static int check_secret(const struct supervisor *supervisor, const char *path, struct error *err)
{
	const struct strings *shown = &supervisor->files.toolchains;
	_cleanup_free_ char *real = realpath(path, NULL);

	for (size_t i = 0; real && i < shown->count; i++) {
		_cleanup_free_ char *folder = realpath(shown->items[i], NULL);

		if (overlaps(real, folder))
			return error_set(err, EPERM,
			                 "its secret, %s, is in the workload's toolchain %s", path,
			                 folder);
	}
	return check_apart(supervisor, "its secret", path, err);
}

static int check_policy(const struct supervisor *supervisor, const struct policy *policy,
                        const char *directory, struct error *err)
{
	int r = check_apart(supervisor, "its directory", directory, err);

	for (size_t i = 0; !r && i < policy->toolchains.count; i++) {
		_cleanup_free_ char *path =
			policy_expand_path(policy->toolchains.rules[i].path,
		                           supervisor->account->real_home, directory);

		r = check_apart(supervisor, "its toolchain", path, err);
	}
	for (size_t i = 0; !r && i < policy->egress_count; i++) {
		const Terms__Terms *terms = policy->egress[i].broker;

		if (terms && terms->credential)
			r = check_secret(supervisor, terms->credential->from_file, err);
		if (terms && !r)
			r = check_apart(supervisor, "its ca_file", terms->ca_file, err);
	}
	return r;
}

int tool_server_read_policy(const struct supervisor *supervisor, const struct egress_rule *rule,
                            Corpoclaw__PolicyInput **out, struct error *err)
{
	const Terms__ToolProgram *program = rule->broker->mcp->program;
	struct reading reading = { supervisor, .input = CORPOCLAW__POLICY_INPUT__INIT };
	const struct policy_loader loader = { .read = read_source,
		                              .context = &reading,
		                              .profile_dir = supervisor->slot.plan->profile_dir };
	_cleanup_(policy_freep) struct policy *policy = NULL;
	bool is_file = *program->policy == '/';
	char *profiles[] = { is_file ? NULL : program->policy, NULL };
	int r = identity_enter(&supervisor->user);

	if (r < 0)
		return error_errno(err, r, "cannot act as %s", supervisor->account->name);
	r = policy_compile(&loader, is_file ? program->policy : NULL, (const char *const *)profiles,
	                   &policy, err)
	            ?: check_policy(supervisor, policy, program->directory, err);
	identity_leave();
	reading.input.path = is_file ? program->policy : "";
	reading.input.profiles = profiles;
	reading.input.n_profiles = !is_file;
	if (*reading.refusal.message)
		r = error_set(err, EPERM, "%s", reading.refusal.message);
	if (!r)
		*out = message_copy(&reading.input.base);
	free((void *)reading.input.sources);
	arena_free(&reading.arena);
	return r;
}
