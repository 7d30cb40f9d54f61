/* SPDX-License-Identifier: Apache-2.0 */
/* The steps of a launch that give the sandbox its files: workspace, image and root. */
#include <sys/stat.h>

#include "agent/sandbox/launch.h"
#include "base/alloc.h"
#include "base/text.h"
#include "policy-compiler/terms.h"
#include "schemas/address_text.h"

int launch_find_workspace(struct supervisor *supervisor, struct error *err)
{
	const Corpoclaw__RunRequest *request = supervisor->request;
	struct stat status = {};
	char *path = NULL;
	int r = identity_enter(&supervisor->user);

	if (!r) {
		path = realpath(request->workspace, NULL);
		r = !path || stat(path, &status) < 0 ? error_negative(errno) : 0;
		identity_leave();
	}
	supervisor->workspace_options.path = path;
	if (r < 0)
		return error_errno(err, r, "%s cannot use the workspace %s",
		                   supervisor->account->name, request->workspace);
	if (request->workspace_inode && request->workspace_inode != status.st_ino)
		return error_set(
			err, ESTALE,
			"the agent sees another folder at %s; is it in another mount namespace?",
			path);
	return 0;
}

static void add_ruling_file(struct supervisor *supervisor, const char *path)
{
	const char *inside = text_path_below(path, supervisor->workspace_options.path);

	if (inside && *inside)
		strings_add(&supervisor->policy_files, xstrdup(inside));
}

/* What the workload could change to widen the next run's grant. */
static void list_ruling_files(struct supervisor *supervisor)
{
	const Corpoclaw__PolicyInput *input = supervisor->request->policy;
	const struct policy *whole = policy_whole(supervisor->policy);

	for (size_t i = 0; i < input->n_sources; i++)
		add_ruling_file(supervisor, input->sources[i]->real_path);
	for (size_t i = 0; i < whole->egress_count; i++) {
		const Terms__Terms *terms = whole->egress[i].broker;
		_cleanup_free_ char *real = NULL;

		if (!terms || !*terms->ca_file)
			continue;
		add_ruling_file(supervisor, terms->ca_file);
		if (identity_enter(&supervisor->user) == 0)
			real = realpath(terms->ca_file, NULL);
		identity_leave();
		if (real && strcmp(real, terms->ca_file) != 0)
			add_ruling_file(supervisor, real);
	}
}

int launch_open_workspace(struct supervisor *supervisor, struct error *err)
{
	const char *path = supervisor->workspace_options.path;
	const struct slot *slot = &supervisor->slot;
	struct file_rules *files = &supervisor->files;
	const char *const homes[] = { supervisor->account->home, supervisor->account->real_home,
		                      supervisor->request->home, NULL };
	int r = file_rules_expand(files, supervisor->policy, &supervisor->user, homes, path, err);

	if (r < 0)
		return r;
	list_ruling_files(supervisor);
	supervisor->workspace_options = (struct workspace_options){
		.path = path,
		.user = &supervisor->user,
		.host_id = slot_workload_id(),
		.live = supervisor->policy->live_workspace,
		.denied = strings_list(&files->denied),
		.read_only = strings_list(&files->read_only),
		.policies = strings_list(&supervisor->policy_files),
		.id = supervisor->info.sandbox,
		.state_dir = slot->plan->state_dir,
		.sandbox_dir = slot->path,
		.mount_dir = SLOT_WORKSPACE,
		.layer = slot->layer,
	};
	supervisor_tell_step(supervisor, "preparing the workspace");
	return workspace_open(&supervisor->workspace_options, &supervisor->workspace, err);
}

int launch_open_image(struct supervisor *supervisor, struct error *err)
{
	const struct image_request request = {
		.reference = supervisor->request->image,
		.directory = *supervisor->request->directory ? supervisor->request->directory
		                                             : supervisor->request->workspace,
		.user = &supervisor->user,
		.state_dir = supervisor->slot.plan->state_dir,
		.lib_dir = supervisor->slot.plan->lib_dir,
	};

	if (!*request.reference)
		return 0;
	supervisor_tell_step(supervisor, "getting and unpacking the image");
	return image_open(&request, &supervisor->image, err);
}

static struct strings list_read_only(const struct supervisor *supervisor)
{
	struct strings paths = {};

	for (size_t i = 0; i < supervisor->files.read_only.count; i++)
		strings_add(&paths, xstrdup(supervisor->files.read_only.items[i]));
	for (const char *const *kept = workspace_protected(supervisor->workspace); kept && *kept;
	     kept++)
		strings_add(&paths, xasprintf("%s/%s", supervisor->workspace_options.path, *kept));
	return paths;
}

static int mark_files(struct supervisor *supervisor, struct error *err)
{
	const struct policy *policy = supervisor->policy;
	const struct slot *slot = &supervisor->slot;
	_cleanup_free_ char *init = xasprintf("%s/init", slot->plan->lib_dir);
	const char *const stores[] = { slot->path, supervisor->image.root, NULL };

	if (policy->allowed_programs.count)
		slot->enforcer->state->unlisted_action = policy->exec_action;
	return file_marks_install(&supervisor->files, &supervisor->rootfs, init, stores,
	                          slot->enforcer, err);
}

int launch_build_root(struct supervisor *supervisor, struct error *err)
{
	struct slot *slot = &supervisor->slot;
	struct address gateway = address_of_slot4(slot->link.slot, SANDBOX_END_HOST);
	struct address_text nameserver = address_format(&gateway);
	_cleanup_(strings_free) struct strings read_only = list_read_only(supervisor);
	struct file_rules *files = &supervisor->files;
	/* A runtime with a kernel of its own opens files that the command has merely looked up. */
	bool hooked = supervisor_has_lsm(supervisor);
	/* A guest's own hooks come first. Behind them, its file server makes the same opens. */
	bool machine = supervisor_is_machine(supervisor);
	bool served = machine || supervisor_is_hosted_machine(supervisor);
	bool watched = files->denied.count && (supervisor_sees_calls(supervisor) || served) &&
	               (hooked || file_watch_open(files));
	const struct workspace_options *repository = workspace_repository(supervisor->workspace);
	const struct rootfs_options options = {
		.directory = SLOT_ROOTFS,
		.image_root = supervisor_root_image(supervisor),
		.scratch = layer_scratch(slot->layer),
		.state_dir = slot->plan->state_dir,
		.user = &supervisor->user,
		.user_name = supervisor->account->name,
		.home = supervisor->account->home,
		.host_id = slot_workload_id(),
		.hostname = supervisor->info.sandbox,
		.nameserver = nameserver.text,
		.lookups_wait = supervisor->policy->asks,
		.own_files = supervisor->extras.files,
		.own_file_count = supervisor->extras.file_count,
		.authority = supervisor->extras.authority,
		.workspace = supervisor->workspace_options.path,
		.workspace_source = workspace_source(supervisor->workspace),
		.repository = repository ? repository->path : NULL,
		.repository_source = repository ? repository->mount_dir : NULL,
		.toolchains = strings_list(&files->toolchains),
		.read_only = strings_list(&read_only),
		.denied = strings_list(&files->denied),
		.programs = strings_list(&files->programs),
		.wants_targets = hooked || machine,
		.masks_watched = watched || machine,
		.served = served,
	};
	int r = rootfs_build(&options, &supervisor->rootfs, err);

	if (!r && hooked)
		return mark_files(supervisor, err);
	return r < 0 || !watched ? r : file_watch_mark(files, &supervisor->rootfs, err);
}
