/* SPDX-License-Identifier: Apache-2.0 */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "plugins/kata/keeper/parts.h"
#include "plugins/oci/config.h"
#include "schemas/guest_protocol.h"

#define CPU_PERIOD_US 100000
#define CPU_QUOTA_MIN_US 1000
#define INIT_MEMORY (32 << 20)
#define FUSE_MAJOR 10
#define FUSE_MINOR 229
#define SETTING(name) "io.katacontainers.config.runtime." name

char *spec_path_of(int fd)
{
	return xasprintf("/proc/%d/fd/%d", getpid(), fd);
}

/* Init needs these in the guest to put the command's root together. The command gets none. */
static json_t *describe_init(void)
{
	json_auto_t *powers =
		json_pack("[sssssss]", "CAP_CHOWN", "CAP_MKNOD", "CAP_SETGID", "CAP_SETPCAP",
	                  "CAP_SETUID", "CAP_SYS_ADMIN", "CAP_SYS_CHROOT");

	return json_pack("{s[s] s[s] ss sb s{sisi} s{sOsOsO}}", "args", GUEST_INIT, "env", "PATH=/",
	                 "cwd", "/", "noNewPrivileges", true, "user", "uid", 0, "gid", 0,
	                 "capabilities", "bounding", powers, "effective", powers, "permitted",
	                 powers);
}

/* Kata sizes the machine by these, and holds the container to them inside it. */
static json_t *describe_resources(const struct container *container)
{
	json_t *resources = json_pack("{s[{sbss} {sbsssisiss}]}", "devices", "allow", false,
	                              "access", "rwm", "allow", true, "type", "c", "major",
	                              FUSE_MAJOR, "minor", FUSE_MINOR, "access", "rwm");
	json_int_t quota = MAX(container->millicpus * CPU_PERIOD_US / 1000, CPU_QUOTA_MIN_US);

	if (container->memory_bytes)
		json_object_set_new(resources, "memory",
		                    json_pack("{sI}", "limit",
		                              (json_int_t)container->memory_bytes + INIT_MEMORY));
	if (container->millicpus)
		json_object_set_new(resources, "cpu",
		                    json_pack("{sIsi}", "quota", quota, "period", CPU_PERIOD_US));
	return resources;
}

/* Whatever Kata's file says, the machine is in our cgroup and behind our link. */
static json_t *describe_settings(void)
{
	return json_pack("{ssssss}", SETTING("sandbox_cgroup_only"), "true",
	                 SETTING("disable_new_netns"), "false", SETTING("internetworking_model"),
	                 "tcfilter");
}

char *spec_make(const struct container *container)
{
	static const char *const namespaces[] = { "mount", "pid", "ipc", "uts" };
	_cleanup_free_ char *network = spec_path_of(KEEPER_FD_NETNS);
	json_auto_t *config =
		json_pack("{ss ss s{sssb} so so s[] s{s[] ss so}}", "ociVersion", "1.0.2",
	                  "hostname", container->id, "root", "path", "rootfs", "readonly", true,
	                  "process", describe_init(), "annotations", describe_settings(), "mounts",
	                  "linux", "namespaces", "cgroupsPath", container->cgroup, "resources",
	                  describe_resources(container));

	for (size_t i = 0; i < ARRAY_SIZE(namespaces); i++)
		config_add_namespace(config, namespaces[i], NULL);
	config_add_namespace(config, "network", network);
	config_add_mount(config, "proc", "proc", "/proc", "nosuid,nodev,noexec");
	config_add_mount(config, "tmpfs", "tmpfs", "/dev", "nosuid,noexec,mode=755,size=64k");
	config_add_mount(config, "devpts", "devpts", "/dev/pts",
	                 "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620");
	config_add_mount(config, "sysfs", "sysfs", "/sys", "nosuid,nodev,noexec,ro");
	return json_dumps(config, JSON_COMPACT);
}
