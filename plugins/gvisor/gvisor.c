/* SPDX-License-Identifier: Apache-2.0 */
/* Tier 1-alt: gVisor. The workload's system calls end in the sentry, a kernel in user space. */
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "plugins/gvisor/nvproxy.h"
#include "plugins/gvisor/trace.h"
#include "plugins/oci/config.h"
#include "plugins/oci/explain.h"
#include "plugins/oci/filter.h"
#include "plugins/oci/sandbox.h"
#include "plugins/oci/stage.h"
#include "schemas/init_protocol.h"

#define NETNS_PATH "/run/netns"
#define NET_SYSCTLS "/proc/sys/net/core"

/* A plugin has one sandbox in its life. */
static struct nvproxy nvproxy;
static struct strings gpu_environment, gpu_arguments;

/* Init replaces /dev/tty as the sentry's root, and gives that up before it starts the command. */
static void lend_root(json_t *config)
{
	json_t *process = json_object_get(config, "process");
	json_t *sets = json_object_get(process, "capabilities");
	json_auto_t *names = json_pack("[sss]", "CAP_CHOWN", "CAP_SETUID", "CAP_SETPCAP");

	json_object_set_new(json_object_get(process, "user"), "uid", json_integer(0));
	json_object_set(sets, "bounding", names);
	json_object_set(sets, "permitted", names);
	json_object_set(sets, "effective", names);
}

/* The gofer serves the root read-only, so each writable part needs a mount of its own. */
static int configure(const struct corpoclaw_spec *spec, json_t *config, struct error *err)
{
	config_add_namespace(config, "network", NETNS_PATH);
	if (spec->terminal)
		lend_root(config);
	nvproxy_configure(&nvproxy, config);
	for (const struct corpoclaw_mount *const *mount = spec->mounts; mount && *mount; mount++) {
		const char *target = (*mount)->target;
		_cleanup_free_ char *source = xasprintf(STAGE_ROOT "%s", target);

		if (config_add_mount(config, "bind", source, target,
		                     (*mount)->writable ? "rbind,rw" : "rbind,ro") < 0)
			return error_set(err, EILSEQ,
			                 "gVisor cannot mount %s: the path is not UTF-8; rename it",
			                 target);
	}
	return 0;
}

/*
 * runsc refuses the host's own network, whose addresses it would take away. Releases up to 20240729
 * know that one by rmem_default, which newer kernels show in every namespace; later releases look
 * for dev_weight. Where the later test passes, the earlier one is made to agree with it.
 */
static int correct_host_network_test(struct error *err)
{
	const unsigned long flags = MS_NOSUID | MS_NODEV | MS_NOEXEC;

	if (access(NET_SYSCTLS "/rmem_default", F_OK) < 0 ||
	    access(NET_SYSCTLS "/dev_weight", F_OK) == 0)
		return 0;
	/* The sentry may mount a /proc only while one with nothing covered is in its namespace. */
	if (mkdir("/run/proc", 0700) < 0 || mount("proc", "/run/proc", "proc", flags, NULL) < 0 ||
	    mount("tmpfs", NET_SYSCTLS, "tmpfs", flags | MS_RDONLY, NULL) < 0)
		return error_errno(err, errno, "cannot cover " NET_SYSCTLS " for runsc");
	return 0;
}

static int prepare(const struct corpoclaw_spec *spec, struct error *err)
{
	_cleanup_close_ int place = open(NETNS_PATH, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	if (place < 0 || mount("/proc/self/ns/net", NETNS_PATH, NULL, MS_BIND, NULL) < 0)
		return error_errno(err, errno, "cannot name the sandbox's network");
	/* The gofer wants its mount point for init in the root, which is read-only. */
	return nvproxy_prepare(&nvproxy, err) ?: stage_bind(STAGE_DEV, STAGE_ROOT "/dev", MOUNT_ATTR_RDONLY, err)
	               ?: correct_host_network_test(err) ?: trace_write_config(spec, err);
}

static void admit_gpus(const struct corpoclaw_spec *spec, struct launch *launch)
{
	_cleanup_free_ char *driver = xasprintf("nvidia %s", nvproxy.version);

	nvproxy_extend_environment(launch->environment, &gpu_environment);
	launch->environment = strings_list(&gpu_environment);
	spec->report_mechanism(spec->context, "gpu.driver", driver,
	                       "the workload's ioctls reach the host's driver, which is trusted");
}

static int confine(const struct corpoclaw_spec *spec, struct launch *launch, struct error *err)
{
	bool senses_modules = CORPOCLAW_FIELD(spec, sensor_topics) & CORPOCLAW_SENSE_MODULE_CALLS;
	struct filter_options options = {
		/*
		 * The sentry has no modules, and a call that seccomp fails passes no trace point.
		 */
		.allow_module_calls = true,
		.pretend_chown = spec->uid == 0,
		.socket_families = spec->socket_families,
		.allow_setid_bits = CORPOCLAW_FIELD(spec, allow_setid_bits),
		/* Namespaces in there are the sentry's, and open nothing of the host's kernel. */
		.allow_namespaces = true,
		/* The gofer cannot set them, and its EBADF on a symlink makes `ls -l` complain. */
		.hide_xattrs = true,
	};
	int r = filter_compile_rules(&options, &launch->filters[0]);

	if (r < 0)
		return error_errno(err, r, "cannot compile the seccomp filter");
	launch->flags |= LAUNCH_PARTIAL_TERMINAL | LAUNCH_SPARING;
	if (nvproxy.nodes.count)
		admit_gpus(spec, launch);
	spec->report_mechanism(spec->context, "kernel.socket_families", "gvisor-seccomp", NULL);
	spec->report_mechanism(spec->context, "kernel.modules", "gvisor",
	                       spec->kill_on_module_call && !senses_modules
	                               ? "the call fails inside gVisor, without a kill or an event"
	                               : NULL);
	spec->report_mechanism(spec->context, "lsm-profile", "none",
	                       "the workload makes no system call to the host");
	spec->report_mechanism(spec->context, "files.landlock", "none",
	                       "gVisor has no Landlock; the host's read-only mounts stop writes");
	return 0;
}

_Static_assert(INIT_FD_STDIN == 3 && INIT_FD_END == 9, "the arguments name init's descriptors");

static const char *const arguments[] = {
	("--root=" STAGE_STATE),
	"--platform=systrap",
	"--network=sandbox",
	"--ignore-cgroups",
	"--overlay2=none",
	/*
	 * Only the gofer touches files. A mount point resists unlink and rename only in its own
	 * namespace, and with direct access the sentry would make those calls from another.
	 */
	"--directfs=false",
	("--panic-log=" STAGE_BUNDLE "/runtime.log"),
	("--pod-init-config=" TRACE_CONFIG_PATH),
	"run",
	("--bundle=" STAGE_BUNDLE),
	"--detach",
	"--pass-fd=3:3",
	"--pass-fd=4:4",
	"--pass-fd=5:5",
	"--pass-fd=6:6",
	"--pass-fd=7:7",
	"--pass-fd=8:8",
	NULL,
};

static struct oci_runtime runsc = {
	.program = "runsc",
	.install_hint = "apt-get install runsc (on Debian 12, from bookworm-backports)",
	.arguments = arguments,
	.configure = configure,
	.prepare = prepare,
	.confine = confine,
};

static int probe(struct corpoclaw_message *message)
{
	return oci_probe(&runsc, message);
}

/* runsc is told the version that was checked, and so does not ask the driver again. */
static void add_gpu_arguments(void)
{
	strings_add(&gpu_arguments, xstrdup("--nvproxy"));
	strings_add(&gpu_arguments, xasprintf("--nvproxy-driver-version=%s", nvproxy.version));
	for (const char *const *argument = arguments; *argument; argument++)
		strings_add(&gpu_arguments, xstrdup(*argument));
	runsc.arguments = strings_list(&gpu_arguments);
}

static int start(const struct corpoclaw_spec *spec, struct corpoclaw_sandbox **out,
                 struct corpoclaw_message *message)
{
	struct error err;
	int r = nvproxy_plan(CORPOCLAW_FIELD(spec, nvidia_gpus), &nvproxy, &err);

	if (r < 0)
		return explain(message, r, &err);
	if (nvproxy.nodes.count)
		add_gpu_arguments();
	return oci_start(&runsc, spec, out, message);
}

const struct corpoclaw_plugin corpoclaw_plugin = {
	.abi = CORPOCLAW_PLUGIN_ABI,
	.size = sizeof(corpoclaw_plugin),
	.name = "gvisor",
	.tier = "1-alt",
	.flags = CORPOCLAW_CAN_PROXY_NVIDIA,
	/*
	 * The sentry holds the exact limit. Each process in it costs the host several threads, and
	 * it crashes when refused one, so the cgroup's limit is only a backstop.
	 */
	.pids_overhead = 16384,
	.memory_overhead = 128 << 20,
	.probe = probe,
	.start = start,
	.poll_fd = oci_poll_fd,
	.wait = oci_wait,
	.signal = oci_signal,
	.resize = oci_resize,
	.destroy = oci_destroy,
	.open_exec_line = oci_open_exec_line,
	.sensor_format = CORPOCLAW_SENSOR_GVISOR,
};
