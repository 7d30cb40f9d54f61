/* SPDX-License-Identifier: Apache-2.0 */
/* One audit for each of containerd's Kata classes: its shim, its entry there, and its own file. */
#include "agent/kata/audit.h"

#include <fnmatch.h>
#include <string.h>

#include "agent/cni/edits.h"
#include "agent/pod/annotations.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json_text.h"
#include "base/search_path.h"
#include "base/text.h"

#define SHIM_PATIENCE "30"

struct class_audit {
	const struct handler *handler;
	const struct containerd *containerd;
	const char *containerd_config;
	json_t *findings;
};

/* Takes the findings. */
static json_t *conclude(const char *name, const char *config, struct kata_version version,
                        json_t *findings)
{
	unsigned int number = version.number;

	return json_pack("{s:o, s:o, s:o, s:b, s:o}", "name", json_shown(name), "config",
	                 json_shown(config), "version",
	                 number ? json_sprintf("%u.%u.%u", number / 1000000, number / 1000 % 1000,
	                                       number % 1000)
	                        : json_null(),
	                 "ok", kata_is_tolerable(findings), "findings", findings);
}

static int check_config(const char *path, const char *snapshotter, json_t *findings,
                        struct error *err)
{
	_cleanup_(kata_settings_free) struct kata_settings settings = {};
	int r = kata_settings_load(path, &settings, err);

	if (r < 0)
		return r;
	kata_check_settings(&settings, findings);
	if (kata_claims_confidential(&settings))
		kata_check_confidential(&settings, ATTEST__PLATFORM__PLATFORM_UNSPECIFIED,
		                        snapshotter, findings);
	kata_check_files(&settings, findings);
	return 0;
}

json_t *kata_audit_file(const char *path, const char *version, struct error *err)
{
	json_auto_t *findings = json_array();
	struct kata_version parsed = {};

	if (version && !kata_version_parse(version, &parsed)) {
		error_format(err, 0, "'%s' is no release's number, such as 4.1.0", version);
		return NULL;
	}
	if (version)
		kata_check_version(parsed, path, findings);
	if (check_config(path, NULL, findings, err) < 0)
		return NULL;
	return conclude("", path, parsed, json_incref(findings));
}

/* The line of the class's key in containerd's files, or else that of its table. */
static struct finding place_of(const struct class_audit *audit, const char *key, const char *fix)
{
	struct setting table = {}, found = {};

	for (size_t f = 0; f < audit->containerd->count; f++) {
		const struct containerd_file *file = &audit->containerd->files[f];

		for (size_t i = 0; i < file->toml.count; i++) {
			const struct strings *path = &file->toml.items[i].path;

			/* plugins.CRI.containerd.runtimes.NAME */
			if (path->count < 5 || strcmp(path->items[3], "runtimes") != 0 ||
			    strcmp(path->items[4], audit->handler->name) != 0)
				continue;
			if (!table.item)
				table = (struct setting){ file, &file->toml.items[i] };
			if (!strcmp(path->items[path->count - 1], key))
				found = (struct setting){ file, &file->toml.items[i] };
		}
	}
	found = found.item ? found : table;
	return (struct finding){ key, SEVERITY_HIGH,
		                 found.item ? found.file->path : audit->containerd_config,
		                 found.item ? setting_line(found) : 0, fix };
}

/* Kata's enable_annotations is a second gate for those of the hypervisor, and for no others. */
static void check_passed_on(const struct class_audit *audit, const char *field, const char *key)
{
	struct finding finding =
		place_of(audit, key,
	                 "list the names that pods need, such as " KATA_HYPERVISOR_ANNOTATION
	                 "default_memory, in full");
	const json_t *entry;
	size_t i;

	json_array_foreach(json_object_get(audit->handler->settings, field), i, entry) {
		const struct annotation_danger *danger = annotation_dangers, *worst = NULL;
		const char *pattern = json_string_value(entry) ?: "";

		for (; danger->name && !worst; danger++)
			if (text_starts_with(danger->name, KATA_ANNOTATION "config.") &&
			    !text_starts_with(danger->name, KATA_HYPERVISOR_ANNOTATION) &&
			    !fnmatch(pattern, danger->name, 0))
				worst = danger;
		if (!worst)
			continue;
		finding.severity = worst->reaches_host ? SEVERITY_HIGH : SEVERITY_MEDIUM;
		kata_report(audit->findings, finding,
		            "\"%s\" lets a pod that CorpoClaw does not govern set %s: %s", pattern,
		            worst->name, worst->why);
	}
}

static void check_entry(const struct class_audit *audit)
{
	static const char devices[] = "privileged_without_host_devices";

	check_passed_on(audit, "PodAnnotations", "pod_annotations");
	check_passed_on(audit, "ContainerAnnotations", "container_annotations");
	if (!json_is_true(json_object_get(audit->handler->settings, devices)))
		kata_report(audit->findings, place_of(audit, devices, "set it to true"),
		            "a privileged container gets the host's devices, its disks too");
}

/* containerd makes containerd-shim-NAME-v2 of io.containerd.NAME.v2, and looks in its PATH. */
static char *find_shim(const struct handler *handler)
{
	_cleanup_free_ char *type = xstrdup(handler->type);
	char *version = strrchr(type, '.'), *name;

	if (*handler->path || *type == '/' || !version)
		return xstrdup(*handler->path ? handler->path : type);
	*version++ = '\0';
	name = strrchr(type, '.') ? strrchr(type, '.') + 1 : type;
	for (const char *folder = SYSTEM_PATH; *folder; folder += *folder == ':') {
		int length = (int)strcspn(folder, ":");
		_cleanup_free_ char *path =
			xasprintf("%.*s/containerd-shim-%s-%s", length, folder, name, version);

		if (!access(path, X_OK))
			return TAKE_PTR(path);
		folder += length;
	}
	return xasprintf("containerd-shim-%s-%s", name, version);
}

/* A shim that another user could have replaced is not run. */
static struct kata_version check_shim(const struct class_audit *audit)
{
	_cleanup_free_ char *shim = find_shim(audit->handler);
	const char *const command[] = {
		"timeout", "-sKILL", SHIM_PATIENCE, shim, "--version", NULL
	};
	_cleanup_buffer_ struct buffer said = {};
	struct kata_version version;

	if (kata_check_owner(audit->findings, shim, place_of(audit, "runtime_path", "")) &&
	    !containerd_tool(command, &said, NULL) && kata_version_parse(said.data, &version)) {
		kata_check_version(version, shim, audit->findings);
		return version;
	}
	kata_report(audit->findings,
	            (struct finding){ "version", SEVERITY_HIGH, shim, 0,
	                              "audit it with --kata-config and --kata-version" },
	            "the shim does not tell its release, so known escapes cannot be ruled out");
	return (struct kata_version){ .may_be_rust = true };
}

/* Where a shim looks if containerd names no file. A build can move the Go runtime's. */
static const char *default_config(bool rust)
{
	static const char *const paths[] = {
		"/etc/kata-containers/runtime-rs/configuration.toml",
		"/usr/share/defaults/kata-containers/runtime-rs/configuration.toml",
		"/opt/kata/share/defaults/kata-containers/runtime-rs/configuration.toml",
		"/etc/kata-containers/configuration.toml",
		"/usr/share/defaults/kata-containers/configuration.toml",
		"/opt/kata/share/defaults/kata-containers/configuration.toml",
	};

	for (size_t i = rust ? 0 : 3; i < ARRAY_SIZE(paths); i++)
		if (!access(paths[i], F_OK))
			return paths[i];
	return paths[3];
}

static json_t *audit_class(const struct class_audit *audit)
{
	struct kata_version version = check_shim(audit);
	const char *config = *audit->handler->config_path ? audit->handler->config_path
	                                                  : default_config(version.may_be_rust);
	struct error err;

	check_entry(audit);
	if (check_config(config, audit->handler->snapshotter, audit->findings, &err) < 0)
		kata_report(audit->findings,
		            place_of(audit, "ConfigPath", "mend the file, or name the right one"),
		            "Kata's settings are not audited: %s", err.message);
	return conclude(audit->handler->name, config, version, audit->findings);
}

json_t *kata_audit_classes(const struct cri *cri, const char *containerd_config, struct error *err)
{
	_cleanup_(containerd_free) struct containerd containerd = {};
	_cleanup_(handlers_free) struct handlers handlers = {};
	struct error only_lines_are_lost;
	json_t *audits;

	if (handlers_read(cri, &handlers, err) < 0)
		return NULL;
	if (containerd_load(containerd_config, &containerd, &only_lines_are_lost) < 0)
		containerd_free(&containerd);
	audits = json_array();
	for (size_t i = 0; i < handlers.count; i++)
		if (handler_kind_is_kata(handlers.items[i].kind))
			json_array_append_new(audits, audit_class(&(struct class_audit){
							      &handlers.items[i], &containerd,
							      containerd_config, json_array() }));
	return audits;
}
