/* SPDX-License-Identifier: Apache-2.0 */
/* Tier 0: runc, hardened. The workload shares the host's kernel. */
#include <fcntl.h>
#include <sys/mount.h>

#include "base/alloc.h"
#include "plugins/init/confine.h"
#include "plugins/oci/allowlist.h"
#include "plugins/oci/config.h"
#include "plugins/oci/filter.h"
#include "plugins/oci/sandbox.h"
#include "plugins/oci/stage.h"
#include "plugins/runc/lsm.h"
#include "schemas/init_protocol.h"

#define CPU_FOLDER "/sys/devices/system/cpu"
#define CGROUP_FOLDER "/sys/fs/cgroup"

static int configure(const struct corpoclaw_spec *spec, json_t *config, struct error *err _unused_)
{
	json_t *section = json_object_get(config, "linux");

	config_add_namespace(config, "cgroup", NULL);
	json_object_set_new(section, "cgroupsPath", json_string("/workload"));
	/* The rest of /proc that matters belongs to the host's root, who is not mapped. */
	json_object_set_new(section, "maskedPaths",
	                    json_pack("[sssssss]", "/proc/acpi", "/proc/cmdline", "/proc/kallsyms",
	                              "/proc/kcore", "/proc/keys", "/proc/scsi",
	                              "/proc/timer_list"));
	json_object_set_new(section, "readonlyPaths",
	                    json_pack("[ss]", "/proc/sys", "/proc/sysrq-trigger"));
	lsm_configure(spec, json_object_get(config, "process"));
	return 0;
}

/* Of /sys, programs need the processors and their own limits, to size pools and heaps. */
static int make_sys(struct error *err)
{
	const unsigned int sealed =
		MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC;

	return stage_bind(CPU_FOLDER, "/run" CPU_FOLDER, 0, err) ?:
	       stage_bind(STAGE_CGROUP, "/run" CGROUP_FOLDER, 0, err) ?:
	       stage_bind("/run/sys", STAGE_ROOT "/sys", sealed, err);
}

static int prepare(const struct corpoclaw_spec *spec _unused_, struct error *err)
{
	/* runc then sees plain cgroup v2 on any host, and nothing of it but this sandbox. */
	return make_sys(err) ?: stage_bind(STAGE_CGROUP, CGROUP_FOLDER, 0, err);
}

static int confine(const struct corpoclaw_spec *spec, struct launch *launch, struct error *err)
{
	struct filter_options options = {
		.pretend_chown = spec->uid == 0,
		.socket_families = spec->socket_families,
		.allow_setid_bits = CORPOCLAW_FIELD(spec, allow_setid_bits),
		.kill_on_module_call = spec->kill_on_module_call,
	};
	int r = filter_compile_rules(&options, &launch->filters[0]);

	if (r < 0)
		return error_errno(err, r, "cannot compile the seccomp filter");
	launch->filters[1].len = allowlist_length;
	launch->filters[1].filter = xcalloc(allowlist_length, sizeof(*allowlist));
	memcpy(launch->filters[1].filter, allowlist, allowlist_length * sizeof(*allowlist));
	spec->report_mechanism(spec->context, "kernel.socket_families", "seccomp", NULL);
	spec->report_mechanism(spec->context, "kernel.modules", "seccomp", NULL);
	if (landlock_abi() >= LANDLOCK_ABI_MIN) {
		launch->flags |= LAUNCH_LANDLOCK;
		spec->report_mechanism(spec->context, "files.landlock", "landlock", NULL);
	} else {
		spec->report_mechanism(
			spec->context, "files.landlock", "none",
			"the kernel lacks Landlock; read-only mounts alone stop writes");
	}
	return 0;
}

_Static_assert(INIT_FD_END - INIT_FD_STDIN == 6, "--preserve-fds passes all of init's");

static const struct oci_runtime runc = {
	.program = "runc",
	.install_hint = "apt-get install runc",
	.arguments = (const char *const[]){ "--root=" STAGE_STATE, "run", "--bundle=" STAGE_BUNDLE,
	                                    "--detach", "--preserve-fds=6", NULL },
	.moves_init = true,
	.configure = configure,
	.prepare = prepare,
	.confine = confine,
};

static int probe(struct corpoclaw_message *message)
{
	return oci_probe(&runc, message);
}

static int start(const struct corpoclaw_spec *spec, struct corpoclaw_sandbox **out,
                 struct corpoclaw_message *message)
{
	return oci_start(&runc, spec, out, message);
}

const struct corpoclaw_plugin corpoclaw_plugin = {
	.abi = CORPOCLAW_PLUGIN_ABI,
	.size = sizeof(corpoclaw_plugin),
	.name = "runc",
	.tier = "0",
	.flags = CORPOCLAW_SHARES_HOST_KERNEL,
	.pids_overhead = 64, /* runc's threads while it starts; init holds the exact limit */
	.memory_overhead = 32 << 20,
	.probe = probe,
	.start = start,
	.poll_fd = oci_poll_fd,
	.wait = oci_wait,
	.signal = oci_signal,
	.resize = oci_resize,
	.destroy = oci_destroy,
	.open_exec_line = oci_open_exec_line,
};
