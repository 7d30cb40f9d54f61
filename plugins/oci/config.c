/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/oci/config.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "plugins/oci/stage.h"

#define INIT_PATH "/dev/init" /* /dev is the runtime's, so no root needs a place for it */
#define SHM_BYTES_MAX (UINT64_C(1) << 30)

static json_t *id_range(uint32_t inside, uint32_t outside)
{
	return json_pack("{sIsIsi}", "containerID", (json_int_t)inside, "hostID",
	                 (json_int_t)outside, "size", 1);
}

static json_t *id_mappings(uint32_t inside, uint32_t host_id)
{
	json_t *ranges = json_pack("[o]", id_range(inside, host_id));

	if (inside != 0)
		json_array_append_new(ranges, id_range(0, host_id + 1));
	return ranges;
}

static json_t *init_process(const struct corpoclaw_spec *spec)
{
	return json_pack("{s[s] s[] ss sb s{sIsI} s{s[]s[]s[]s[]s[]}}", "args", INIT_PATH, "env",
	                 "cwd", "/", "noNewPrivileges", true, "user", "uid", (json_int_t)spec->uid,
	                 "gid", (json_int_t)spec->gid, "capabilities", "bounding", "effective",
	                 "inheritable", "permitted", "ambient");
}

json_t *config_new(const struct corpoclaw_spec *spec)
{
	static const char *const namespaces[] = { "user", "mount", "pid", "ipc", "uts" };
	_cleanup_free_ char *shm_options = xasprintf(
		"nosuid,nodev,noexec,mode=1777,size=%llu",
		(unsigned long long)MIN(spec->memory_limit ?: SHM_BYTES_MAX, SHM_BYTES_MAX));
	json_t *config =
		json_pack("{ss ss s{sssb} so s[] s{s[]soso}}", "ociVersion", "1.0.2", "hostname",
	                  spec->id, "root", "path", STAGE_ROOT, "readonly", true, "process",
	                  init_process(spec), "mounts", "linux", "namespaces", "uidMappings",
	                  id_mappings(spec->uid, spec->host_id), "gidMappings",
	                  id_mappings(spec->gid, spec->host_id));

	for (size_t i = 0; i < ARRAY_SIZE(namespaces); i++)
		config_add_namespace(config, namespaces[i], NULL);
	config_add_mount(config, "proc", "proc", "/proc", "nosuid,nodev,noexec");
	config_add_mount(config, "tmpfs", "tmpfs", "/dev", "nosuid,noexec,mode=755,size=64k");
	config_add_mount(config, "devpts", "devpts", "/dev/pts",
	                 "nosuid,noexec,newinstance,ptmxmode=0666,mode=0600,max=256");
	config_add_mount(config, "tmpfs", "shm", "/dev/shm", shm_options);
	config_add_mount(config, "bind", STAGE_DEV "/init", INIT_PATH, "bind,ro,nosuid,nodev");
	return config;
}

int config_add_mount(json_t *config, const char *type, const char *source, const char *target,
                     const char *options)
{
	_cleanup_free_ char *copy = xstrdup(options);
	json_t *list = json_array();
	json_t *mount;

	for (char *rest = copy; rest;)
		json_array_append_new(list, json_string(strsep(&rest, ",")));
	mount = json_pack("{so ss ss ss}", "options", list, "type", type, "source", source,
	                  "destination", target);
	return json_array_append_new(json_object_get(config, "mounts"), mount) < 0 ? -EILSEQ : 0;
}

void config_add_namespace(json_t *config, const char *type, const char *path)
{
	json_array_append_new(json_object_get(json_object_get(config, "linux"), "namespaces"),
	                      json_pack("{ssss*}", "type", type, "path", path));
}
