/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/pod/spec.h"

#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"

int container_spec_parse(const char *text, size_t size, struct container_spec *out,
                         struct error *err)
{
	const json_t *process, *annotations, *entry;
	json_error_t problem;
	size_t i;

	/* Limits are unsigned, and the greatest is no json_int_t. */
	out->json =
		json_loadb(text, size, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &problem);
	if (!out->json)
		return error_set(err, EINVAL, "config.json:%d:%d: %s", problem.line, problem.column,
		                 problem.text);
	process = json_object_get(out->json, "process");
	annotations = json_object_get(out->json, "annotations");
	out->name = json_member_text(annotations, "io.kubernetes.cri.container-name");
	out->image = json_member_text(annotations, "io.kubernetes.cri.image-name");
	out->root = json_member_text(json_object_get(out->json, "root"), "path");
	out->read_only_root =
		json_is_true(json_object_get(json_object_get(out->json, "root"), "readonly"));
	out->directory = json_member_text(process, "cwd");
	out->home = "";
	json_array_foreach(json_object_get(process, "env"), i, entry) {
		const char *variable = json_string_value(entry) ?: "";

		if (text_starts_with(variable, "HOME=/"))
			out->home = variable + strlen("HOME=");
		if (strchr(variable, '='))
			strings_add(&out->environment, xstrdup(variable));
	}
	if (!*out->root || *out->directory != '/')
		return error_set(err, EINVAL,
		                 "config.json has no root.path or no absolute process.cwd");
	return 0;
}

static bool list_has(const json_t *list, const char *word)
{
	const json_t *entry;
	size_t i;

	json_array_foreach(list, i, entry) {
		if (!strcasecmp(json_string_value(entry) ?: "", word))
			return true;
	}
	return false;
}

bool container_mount_is_bind(const json_t *mount)
{
	const json_t *options = json_object_get(mount, "options");

	return !strcmp(json_member_text(mount, "type"), "bind") || list_has(options, "bind") ||
	       list_has(options, "rbind");
}

static const char *find_capability(const json_t *process)
{
	static const char *const dangerous[] = {
		"CAP_SYS_ADMIN", "CAP_SYS_MODULE", "CAP_SYS_RAWIO",      "CAP_SYS_BOOT",
		"CAP_BPF",       "CAP_PERFMON",    "CAP_DAC_READ_SEARCH"
	};
	const json_t *set;
	const char *name;

	json_object_foreach(json_object_get(process, "capabilities"), name, set) {
		for (size_t i = 0; i < ARRAY_SIZE(dangerous); i++)
			if (list_has(set, dangerous[i]))
				return dangerous[i];
	}
	return NULL;
}

static bool has_writable_cgroups(const json_t *mounts)
{
	const json_t *mount;
	size_t i;

	json_array_foreach(mounts, i, mount) {
		const json_t *options = json_object_get(mount, "options");

		if ((text_starts_with(json_member_text(mount, "type"), "cgroup") ||
		     text_path_below(json_member_text(mount, "source"), "/sys/fs/cgroup")) &&
		    (!list_has(options, "ro") || list_has(options, "rw")))
			return true;
	}
	return false;
}

int container_spec_check_confined(const struct container_spec *spec, struct error *err)
{
	const json_t *process = json_object_get(spec->json, "process");
	const char *capability = find_capability(process);

	if (!json_is_object(json_object_get(process, "capabilities")))
		return error_set(err, EPERM, "its capabilities are not limited");
	if (capability)
		return error_set(
			err, EPERM,
			"with %s it could switch the policy off; drop it and `privileged`, "
			"or use a Kata runtime class",
			capability);
	if (has_writable_cgroups(json_object_get(spec->json, "mounts")))
		return error_set(err, EPERM,
		                 "it could leave its cgroup; mount none that is writable");
	if (strstr(json_member_text(json_object_get(spec->json, "linux"), "rootfsPropagation"),
	           "shared"))
		return error_set(
			err, EPERM,
			"its mounts would reach the host; use no Bidirectional propagation");
	return 0;
}

void container_spec_free(struct container_spec *spec)
{
	json_decref(spec->json);
	strings_free(&spec->environment);
	*spec = (struct container_spec){};
}
