/* SPDX-License-Identifier: Apache-2.0 */
/* The policy's path rules as one container's paths. */
#include "agent/pod/places.h"
#include "agent/pod/pod.h"
#include "agent/rootfs/builder.h"
#include "base/alloc.h"

static int check_rule(const struct path_rule *rule, struct error *err)
{
	if (!builder_is_runtime_path(rule->path))
		return 0;
	return error_set(err, EINVAL,
	                 "%s:%u:%u: /proc, /sys and /dev are the runtime's own; remove the rule",
	                 rule->place.file, rule->place.line, rule->place.column);
}

static int plan_denials(struct supervisor *supervisor, bool programs, struct error *err)
{
	const struct policy *policy = supervisor->policy;
	const struct path_rules *list = programs ? &policy->denied_programs : &policy->denied_files;
	struct file_rules *files = &supervisor->files;
	int r = 0;

	for (size_t i = 0; !r && i < list->count; i++) {
		const struct path_rule *rule = &list->rules[i];
		bool relative = *rule->path != '/' && *rule->path != '~';
		size_t index = files->denied.count;

		*ARRAY_PUSH(files->denials, index) = (struct denial){
			.rule = rule,
			.program = programs,
			.action = programs ? policy->exec_action
			                   : policy_file_action(policy, rule, relative),
		};
		strings_add(&files->denied, xstrdup(rule->path));
		r = check_rule(rule, err);
	}
	return r;
}

/* supervisor->files gets the rules as they are written: each container expands them anew. */
int pod_plan_files(struct supervisor *supervisor, struct error *err)
{
	const struct policy *policy = supervisor->policy;
	struct file_rules *files = &supervisor->files;
	int r;

	if (!supervisor_sees_calls(supervisor) && !supervisor->pod->has_sensor)
		return 0;
	r = plan_denials(supervisor, false, err) ?: plan_denials(supervisor, true, err);
	for (size_t i = 0; !r && i < policy->read_only_files.count; i++) {
		const struct path_rule *rule = &policy->read_only_files.rules[i];
		size_t index = i;

		*ARRAY_PUSH(files->read_only_rules, index) = rule;
		strings_add(&files->read_only, xstrdup(rule->path));
		r = check_rule(rule, err);
	}
	for (size_t i = 0; i < policy->allowed_programs.count; i++)
		strings_add(&files->programs, xstrdup(policy->allowed_programs.rules[i].path));
	return r;
}

int pod_guard_files(struct supervisor *supervisor, struct container *container,
                    const struct container_spec *spec, const char *root, struct error *err)
{
	_cleanup_(places_free) struct places places = {};
	struct rootfs_options paths = { .workspace = "/",
		                        .wants_targets = supervisor_has_lsm(supervisor) };
	const struct file_rules *files = &supervisor->files;

	places_start(&places, spec, root);
	paths.denied = places_expand(&places, ROOTFS_DENIED, &files->denied);
	paths.read_only = places_expand(&places, ROOTFS_READ_ONLY, &files->read_only);
	paths.programs = places_expand(&places, ROOTFS_PROGRAMS, &files->programs);
	if (places_check_volumes(&places, spec, root, err) < 0)
		return -EPERM;
	if (!paths.wants_targets && files->programs.count && spec->read_only_root)
		return error_set(err, EOPNOTSUPP,
		                 "without BPF LSM exec.allow needs a noexec root, which "
		                 "readOnlyRootFilesystem would undo");
	if (!paths.wants_targets)
		return pod_mask_paths(root, &paths, err);

	return places_find_targets(&places, root, &container->guarded, err)
	               ?: pod_mark_targets(supervisor, container, err);
}
