/* SPDX-License-Identifier: Apache-2.0 */
/* Cloud Hypervisor has no jailer. It runs in ours, and adds its own seccomp and Landlock rules. */
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "plugins/cloud-hypervisor/config.h"
#include "plugins/init/confine.h"
#include "plugins/oci/program.h"

#define PROGRAM "cloud-hypervisor"
#define LANDLOCK_ABI_NEEDED 3
#define USERFAULTFD "/dev/userfaultfd"

#define SNAPSHOT_URL "file://" API_SNAPSHOT
#define SNAPSHOT_CONFIG "/config.json"
#define SNAPSHOT_STATE "/state.json"
#define SNAPSHOT_MEMORY "/memory-ranges"

/* It passes over a field that it does not know, so an older one would not complain. */
static const struct api_version oldest = {
	.path = "/api/v1/vmm.ping",
	.field = "version",
	.number = "52.0",
	.reason = "takes a disk's image_type and can restore memory on demand",
};

static int command(struct vm *vm, const char *path, struct error *err)
{
	return http_exchange(vm->api_fd, API_PUT(path), NULL, err);
}

/* It refuses to start where Landlock is older than it wants. */
static bool choose_landlock(struct vm *vm)
{
	if (landlock_abi() >= LANDLOCK_ABI_NEEDED) {
		vm_note_mechanism(vm, "vmm.own_landlock", "landlock", NULL);
		return true;
	}
	vm_note_mechanism(vm, "vmm.own_landlock", "none",
	                  "Cloud Hypervisor's own Landlock rules need Linux 6.2 or later with "
	                  "Landlock on, so only the jail holds it to its files");
	return false;
}

/* The system call would serve an unprivileged process only faults that KVM does not take. */
static bool choose_on_demand(struct vm *vm)
{
	struct stat status;

	if (stat(USERFAULTFD, &status) == 0 && S_ISCHR(status.st_mode) &&
	    access(USERFAULTFD, R_OK | W_OK) == 0) {
		vm_note_mechanism(vm, "vmm.restore", "userfaultfd", NULL);
		return true;
	}
	vm_note_mechanism(vm, "vmm.restore", "copy",
	                  "this host has no " USERFAULTFD
	                  ", so a clone's memory is copied before it "
	                  "starts");
	return false;
}

/*
 * A restore reads its configuration from the snapshot. The saved one names the template's tap and
 * its address, and a VMM that had run a guest wrote it. So a clone is shown a new one.
 */
static int write_config(const struct vm *vm, const json_t *config, char **path, struct error *err)
{
	_cleanup_free_ char *text = json_dumps(config, JSON_COMPACT);
	int r;

	*path = xasprintf("%s" SNAPSHOT_CONFIG, vm->spec->private_dir);
	r = text ? file_replace(AT_FDCWD, *path, text, strlen(text), 0444, false) : -ENOMEM;
	return r < 0 ? error_errno(err, r, "cannot write the clone's configuration") : 0;
}

/* `config` is a file, and is there only for a restore. */
static int start_in_jail(struct vm *vm, const char *sockets, const char *config, bool on_demand,
                         struct error *err)
{
	static const char *const argv[] = {
		PROGRAM, "--api-socket", ("path=" API_SOCKET), "--seccomp", "true", NULL,
	};
	const struct corpoclaw_machine *machine = vm->machine;
	_cleanup_free_ char *program = program_find(PROGRAM);
	_cleanup_free_ char *state = api_snapshot_file(machine, SNAPSHOT_STATE);
	_cleanup_free_ char *memory = api_snapshot_file(machine, SNAPSHOT_MEMORY);
	const struct jail_file files[] = {
		{ "/dev/kvm", "/dev/kvm", JAIL_DEVICE },
		{ "/dev/net/tun", "/dev/net/tun", JAIL_DEVICE },
		{ RANDOM_SOURCE, RANDOM_SOURCE, JAIL_DEVICE },
		{ on_demand ? USERFAULTFD : NULL, USERFAULTFD, JAIL_DEVICE },
		{ sockets, API_FOLDER, JAIL_WRITE },
		/* A clone's too: it opens them when its guest resets, and that is no violation. */
		{ machine->kernel, API_KERNEL, JAIL_READ },
		{ machine->initramfs, API_INITRAMFS, JAIL_READ },
		{ machine->root_disk, API_ROOT_DISK, JAIL_READ },
		{ machine->own_disk, API_OWN_DISK, JAIL_WRITE },
		{ machine->save_to, API_SNAPSHOT, JAIL_WRITE },
		{ config, API_SNAPSHOT SNAPSHOT_CONFIG, JAIL_READ },
		{ state, API_SNAPSHOT SNAPSHOT_STATE, JAIL_READ },
		{ memory, API_SNAPSHOT SNAPSHOT_MEMORY, JAIL_READ },
	};
	const struct jail_plan plan = {
		.program = program,
		.argv = argv,
		.files = files,
		.file_count = ARRAY_SIZE(files),
	};

	if (!program)
		return error_set(err, ENOENT, PROGRAM " is not on PATH");
	return jail_start(&vm->jail, vm->spec, &plan, err);
}

static int start(struct vm *vm, const char *config, bool on_demand, struct error *err)
{
	_cleanup_free_ char *sockets = NULL;
	int r = api_prepare(vm, &sockets, err);

	if (r == 0)
		r = start_in_jail(vm, sockets, config, on_demand, err);
	if (r == 0)
		r = api_connect(vm, sockets, &oldest, err);
	return MIN(r, 0);
}

static int boot_kernel(struct vm *vm, json_t *config, struct error *err)
{
	int r = start(vm, NULL, false, err);

	if (r == 0)
		r = api_send(vm, err, API_PUT("/api/v1/vm.create"), "O", config);
	if (r == 0)
		r = jail_seal(&vm->jail, err);
	return r ?: command(vm, "/api/v1/vm.boot", err);
}

static int restore(struct vm *vm, const json_t *config, struct error *err)
{
	_cleanup_free_ char *path = NULL;
	bool on_demand = choose_on_demand(vm);
	int r = write_config(vm, config, &path, err);

	if (r == 0)
		r = start(vm, path, on_demand, err);
	if (r == 0)
		r = api_send(vm, err, API_PUT("/api/v1/vm.restore"), "{ss ss sb}", "source_url",
		             SNAPSHOT_URL, "memory_restore_mode", on_demand ? "OnDemand" : "Copy",
		             "resume", false);
	if (r == 0)
		r = jail_seal(&vm->jail, err);
	return r ?: command(vm, "/api/v1/vm.resume", err);
}

static int boot(struct vm *vm, struct error *err)
{
	json_auto_t *config = NULL;
	struct api_link link;
	int r = api_describe_link(vm->machine->network, &link, err);

	if (r < 0)
		return r;
	config = config_describe(vm->machine, &link, choose_landlock(vm));
	r = vm->machine->restore_from ? restore(vm, config, err) : boot_kernel(vm, config, err);
	return jail_explain(&vm->jail, r, err);
}

static int save(struct vm *vm, struct error *err)
{
	const struct http_request snapshot = {
		.method = "PUT",
		.path = "/api/v1/vm.snapshot",
		.timeout_ms = API_SAVE_PATIENCE_MS,
	};

	return command(vm, "/api/v1/vm.pause", err)
	               ?: api_send(vm, err, &snapshot, "{ss}", "destination_url", SNAPSHOT_URL);
}

static const struct vmm cloud_hypervisor = {
	.program = PROGRAM,
	.install_hint = "install Cloud Hypervisor 52 or later",
	.boot = boot,
	.save = save,
};

VM_PLUGIN_CALLS(cloud_hypervisor)

const struct corpoclaw_plugin corpoclaw_plugin = {
	VM_PLUGIN_FIELDS,
	.name = PROGRAM,
	.tier = "1",
	.flags = CORPOCLAW_IS_MACHINE,
	.memory_overhead = 384 << 20,
};
