/* SPDX-License-Identifier: Apache-2.0 */
/* The kernel's side: BPF, cgroups, and what stands in where BPF LSM is missing. */
#include <limits.h>
#include <linux/landlock.h>
#include <sys/syscall.h>

#include "agent/cgroup/cgroup.h"
#include "agent/choice/boots.h"
#include "agent/daemon/config.h"
#include "agent/doctor/doctor.h"
#include "agent/enforce/pins.h"
#include "agent/enforce/programs.h"
#include "agent/net/host.h"
#include "agent/paths/paths.h"
#include "agent/sandbox/file_rules.h"
#include "agent/template/kit.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/json_text.h"
#include "schemas/sandbox_maps.h"

#define CONNTRACK_WANTED (8 * CONNTRACK_ENTRIES_MAX)

json_t *doctor_finding(const char *name, int ok, const char *detail, const char *fix)
{
	return json_pack("{s:s, s:b, s:o, s:s}", "name", name, "ok", ok, "detail",
	                 json_shown(detail), "fix", ok ? "" : fix);
}

/* `problem` is empty when it works. */
static void add(json_t *findings, const char *name, const char *gives, const char *problem,
                const char *fix)
{
	json_array_append_new(findings,
	                      doctor_finding(name, !*problem, *problem ? problem : gives, fix));
}

static void probe_bpf(json_t *findings, const char *scratch, const char *tag,
                      const struct cgroup *cgroup)
{
	_cleanup_close_ int cgroup_fd =
		open(cgroup->paths[CGROUP_UNIFIED], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_cleanup_(programs_free) struct programs programs = {};
	_cleanup_free_ char *pins = NULL;
	struct error err = {};

	if (pins_root_open(scratch, tag, &pins, &err) == 0) {
		programs_load(pins, cgroup_fd, &programs, &err);
		pins_root_remove(pins);
	}
	add(findings, "egress-filter", "the tc programs load", err.message,
	    "use Linux 6.1 or later with CONFIG_DEBUG_INFO_BTF, for modules too, and "
	    "CONFIG_NET_CLS_BPF; nothing "
	    "runs without it");
	if (!programs.directory)
		return;
	add(findings, "bpf-lsm", "file and module rules are enforced in the kernel",
	    programs.without_lsm.message,
	    "use a kernel with CONFIG_BPF_LSM and add bpf to lsm= on its command line; until then "
	    "masks, Landlock and seccomp deny");
	add(findings, "tracepoints",
	    "execs are logged, a module call latches the sandbox, and the filter sees where an "
	    "offloaded checksum goes",
	    programs.without_tracepoints.message,
	    "use a kernel with CONFIG_BPF_EVENTS, without lockdown=confidentiality");
}

static void probe_limit(json_t *findings, const struct cgroup *cgroup, const char *name,
                        struct cgroup_limits limits)
{
	struct error err = {};

	cgroup_set_limits(cgroup, &limits, &err);
	add(findings, name, "can be set", err.message,
	    "enable that cgroup controller; until then a policy with this limit is refused");
}

static void probe_with_cgroup(json_t *findings, const char *scratch)
{
	_cleanup_free_ char *tag = xasprintf("corpoclaw-doctor-%d", getpid());
	_cleanup_(cgroup_free) struct cgroup home = {}, trial = {};
	struct error err = {};
	uint64_t id;

	if (cgroup_home_create(tag, &home, &err) == 0) {
		cgroup_child(&home, "trial", &trial);
		cgroup_create(&trial, &id, &err);
	}
	add(findings, "cgroups", "cgroup v2 with cgroup.kill", err.message,
	    "mount cgroup v2, alone or beside v1, and writable; nothing runs without it");
	if (!*err.message) {
		probe_limit(findings, &trial, "limits.cpus",
		            (struct cgroup_limits){ .millicpus = 1000 });
		probe_limit(findings, &trial, "limits.memory",
		            (struct cgroup_limits){ .memory_bytes = 1 << 30 });
		probe_limit(findings, &trial, "limits.pids", (struct cgroup_limits){ .pids = 100 });
		probe_bpf(findings, scratch, tag, &home);
	}
	cgroup_remove(&home);
}

static void probe_fallbacks(json_t *findings)
{
	const struct landlock_ruleset_attr rules = { .handled_access_fs =
		                                             LANDLOCK_ACCESS_FS_WRITE_FILE };
	_cleanup_close_ int ruleset =
		(int)syscall(SYS_landlock_create_ruleset, &rules, sizeof(rules), 0);
	_cleanup_(file_rules_free) struct file_rules files = { .watch_fd = -1 };

	add(findings, "landlock", "a second layer under the mounts",
	    ruleset < 0 ? "the kernel makes no Landlock ruleset" : "",
	    "add landlock to lsm= on the kernel's command line");
	add(findings, "fanotify", "sees an open of a denied path where BPF LSM is missing",
	    file_watch_open(&files) ? "" : "the kernel has no fanotify permission events",
	    "use a kernel with CONFIG_FANOTIFY_ACCESS_PERMISSIONS, or BPF LSM, which makes it "
	    "needless");
}

static void probe_nat(json_t *findings)
{
	struct net_host *network;
	struct error err = {};

	if (net_host_open(&network, &err) == 0)
		net_host_close(network);
	add(findings, "nat", "nftables can masquerade", err.message,
	    "load nf_tables, nft_chain_nat and nft_masq; nothing runs without them");
}

static void probe_conntrack(json_t *findings)
{
	_cleanup_buffer_ struct buffer text = {};
	_cleanup_free_ char *detail = NULL, *fix = NULL;
	long entries;

	if (file_read(AT_FDCWD, "/proc/sys/net/netfilter/nf_conntrack_max", 32, &text) < 0)
		return; /* there is no NAT either, and that finding says so */
	entries = strtol(text.data, NULL, 10) ?: INT_MAX;
	detail = xasprintf("the host's table has %ld entries, %ld times a sandbox's limit", entries,
	                   entries / CONNTRACK_ENTRIES_MAX);
	fix = xasprintf("raise net.netfilter.nf_conntrack_max to %d or more: %d for each sandbox "
	                "at a time, and the host's own needs; until then a few sandboxes can fill "
	                "it for everybody",
	                CONNTRACK_WANTED, CONNTRACK_ENTRIES_MAX);
	json_array_append_new(
		findings, doctor_finding("conntrack", entries >= CONNTRACK_WANTED, detail, fix));
}

static void probe_for_machines(json_t *findings)
{
	struct error without_kvm = {}, without_kernel = {};
	_cleanup_free_ char *kernel = NULL;

	boots_check_kvm(&without_kvm);
	add(findings, "kvm", "/dev/kvm opens; each VMM's trial shows whether a guest boots",
	    without_kvm.message,
	    "switch virtualisation on in the firmware, or nested virtualisation in the outer "
	    "hypervisor, and load kvm_intel or kvm_amd; until then --runtime auto takes gvisor");
	kit_find_kernel(paths_lib_dir(), &kernel, &without_kernel);
	add(findings, "guest-kernel", kernel, without_kernel.message,
	    "install one as the message says; no microVM boots without it, but from a template");
}

json_t *doctor_probe_host(const char *scratch)
{
	_cleanup_(config_free) struct config config = {};
	json_t *findings = json_array();
	struct error err = {};

	config_load(NULL, &config, &err);
	add(findings, "configuration", "valid", err.message,
	    "correct it; the agent does not start until then");
	probe_nat(findings); /* first, since it loads nf_conntrack */
	probe_conntrack(findings);
	probe_with_cgroup(findings, scratch);
	probe_fallbacks(findings);
	probe_for_machines(findings);
	return findings;
}
