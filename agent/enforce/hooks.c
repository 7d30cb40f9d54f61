/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/enforce/hooks.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <seccomp.h>

#include "agent/enforce/pins.h"
#include "agent/enforce/programs.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "schemas/sandbox_maps.h"

#include "bpf/lsm.skel.h"
#include "bpf/process.skel.h"

#define PIN_MODULE_PROGRAM "notice_module_call"
#define PIN_MODULE_LINK "notice_module_call_link_" /* and a watcher */
#define DETACH_POLL_US 10000
#define DETACH_POLLS 1000

DEFINE_CLEANUP(struct process_bpf *, process_bpf__destroy)
DEFINE_CLEANUP(struct lsm_bpf *, lsm_bpf__destroy)
DEFINE_CLEANUP(struct bpf_link *, bpf_link__destroy)

static int attach_and_pin(const char *directory, const struct bpf_program *program)
{
	_cleanup_(bpf_link__destroyp) struct bpf_link *link = bpf_program__attach(program);

	if (!link)
		return -errno;
	return pin_create(directory, bpf_program__name(program), bpf_link__fd(link));
}

static void list_module_calls(struct module_call *calls)
{
	static const char *const names[] = {
		[MODULE_INIT] = "init_module",
		[MODULE_FINIT] = "finit_module",
		[MODULE_DELETE] = "delete_module",
	};
	const uint32_t native = seccomp_arch_native();
	const uint32_t abis[] = { native,
		                  native == SCMP_ARCH_X86_64 ? SCMP_ARCH_X86 : SCMP_ARCH_ARM,
		                  SCMP_ARCH_X32 };

	_Static_assert(ARRAY_SIZE(names) * ARRAY_SIZE(abis) == MODULE_CALLS_MAX, "");
	for (size_t abi = 0; abi < ARRAY_SIZE(abis); abi++)
		for (size_t call = 0; call < ARRAY_SIZE(names); call++)
			*calls++ = (struct module_call){
				/* x32 is told from x86-64 by a bit in the number. */
				.architecture =
					abis[abi] == SCMP_ARCH_X32 ? SCMP_ARCH_X86_64 : abis[abi],
				.number = seccomp_syscall_resolve_name_arch(abis[abi], names[call]),
				.operation = call,
			};
}

static int set_agent_cgroup(const struct bpf_map *map, int cgroup_fd)
{
	return bpf_map_update_elem(bpf_map__fd(map), &(uint32_t){ 0 }, &cgroup_fd, BPF_ANY);
}

int hooks_load_tracepoints(const struct bpf_object_open_opts *options, int cgroup_fd,
                           struct error *err)
{
	_cleanup_(process_bpf__destroyp) struct process_bpf *process =
		process_bpf__open_opts(options);
	int r;

	if (!process)
		return error_errno(err, errno, "cannot open the tracepoint programs");
	list_module_calls(process->rodata->module_calls);
	r = process_bpf__load(process);
	r = r ?: set_agent_cgroup(process->maps.agent_cgroup, cgroup_fd);
	r = r
	            ?: pin_create(options->pin_root_path, PIN_MODULE_PROGRAM,
	                          bpf_program__fd(process->progs.notice_module_call));
	r = r ?: attach_and_pin(options->pin_root_path, process->progs.record_exec);
	r = r ?: attach_and_pin(options->pin_root_path, process->progs.record_connect);
	r = r ?: attach_and_pin(options->pin_root_path, process->progs.latch_module_call);
	return r < 0 ? error_errno(err, r, "the kernel refuses BPF tracepoint programs") : 0;
}

static int open_module_link(const char *pins)
{
	_cleanup_closedir_ DIR *listing = opendir(pins);
	const struct dirent *entry;
	int link = -ENOENT;

	while (link < 0 && listing && (entry = readdir(listing)))
		if (text_starts_with(entry->d_name, PIN_MODULE_LINK))
			link = pin_open(pins, entry->d_name);
	return link;
}

static int make_module_link(const char *pins)
{
	_cleanup_close_ int program = pin_open(pins, PIN_MODULE_PROGRAM);
	int link = program < 0 ? program : bpf_raw_tracepoint_open("sys_exit", program);

	/* Linux 6.1 refuses until it has finished taking the last one off. */
	for (int i = 0; link == -EEXIST && i < DETACH_POLLS; i++) {
		usleep(DETACH_POLL_US);
		link = bpf_raw_tracepoint_open("sys_exit", program);
	}
	return link;
}

/* Each watcher pins the one link under a name of its own, so it goes with the last of them. */
int hooks_watch_module_calls(const char *pins, uint64_t watcher, struct error *err)
{
	_cleanup_free_ char *name = xasprintf(PIN_MODULE_LINK "%ju", (uintmax_t)watcher);
	_cleanup_close_ int lock = pins_lock(pins), link = open_module_link(pins);
	int r;

	if (link < 0)
		link = lock < 0 ? lock : make_module_link(pins);
	r = link < 0 ? link : pin_create(pins, name, link);
	return r < 0 ? error_errno(err, r, "cannot watch for module calls") : 0;
}

void hooks_unwatch_module_calls(const char *pins, uint64_t watcher)
{
	_cleanup_free_ char *path =
		xasprintf("%s/" PIN_MODULE_LINK "%ju", pins, (uintmax_t)watcher);

	unlink(path);
}

/* Without `bpf` among the active LSMs, programs attach and are then never run. */
static int prove_hooks_run(const struct lsm_bpf *lsm, struct error *err)
{
	_cleanup_(bpf_link__destroyp) struct bpf_link *link =
		bpf_program__attach(lsm->progs.notice_open);
	_cleanup_close_ int fd = -1;

	if (!link)
		return error_errno(err, errno, "the kernel refuses to attach BPF LSM programs");
	fd = open("/", O_RDONLY | O_CLOEXEC);
	if (fd < 0 || !lsm->bss->hooks_run)
		return error_set(err, EOPNOTSUPP,
		                 "BPF LSM programs attach, but the kernel never runs them");
	return 0;
}

/*
 * Preparing the real programs adds 20 ms to a start, so ask first. No hook has the
 * number 1: a kernel that takes LSM programs gets as far as saying that.
 */
static bool lsm_is_forbidden(void)
{
	static const struct bpf_insn allow[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
		                                 { .code = BPF_JMP | BPF_EXIT } };
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_LSM_MAC,
	            .attach_btf_id = 1);
	_cleanup_close_ int fd =
		bpf_prog_load(BPF_PROG_TYPE_LSM, NULL, "GPL", allow, ARRAY_SIZE(allow), &options);

	return fd == -EPERM;
}

static int load_lsm(const struct bpf_object_open_opts *options, int cgroup_fd, struct error *err)
{
	_cleanup_(lsm_bpf__destroyp) struct lsm_bpf *lsm = lsm_bpf__open_opts(options);
	const char *directory = options->pin_root_path;
	struct bpf_program *program;
	int r = lsm ? lsm_bpf__load(lsm) : -errno;

	if (r < 0 || !lsm)
		return error_errno(err, r, "the kernel refuses BPF LSM programs");
	r = prove_hooks_run(lsm, err);
	if (r < 0)
		return r;

	r = set_agent_cgroup(lsm->maps.agent_cgroup, cgroup_fd);
	for (program = NULL; !r && (program = bpf_object__next_program(lsm->obj, program));)
		if (program != lsm->progs.mark_file && program != lsm->progs.notice_open)
			r = attach_and_pin(directory, program);
	r = r ?: pin_create(directory, PIN_MARK_FILE, bpf_program__fd(lsm->progs.mark_file));
	return r < 0 ? error_errno(err, r, "cannot attach the BPF LSM programs") : 0;
}

int hooks_load_lsm(const struct bpf_object_open_opts *options, int cgroup_fd, struct error *err)
{
	if (lsm_is_forbidden())
		return error_errno(err, EPERM, "the kernel refuses BPF LSM programs");
	return load_lsm(options, cgroup_fd, err);
}

const void *hooks_lsm_bytes(size_t *size)
{
	return lsm_bpf__elf_bytes(size);
}

const void *hooks_tracepoint_bytes(size_t *size)
{
	return process_bpf__elf_bytes(size);
}
