/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/qemu/launch.h"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <linux/if_tun.h>

#include "base/alloc.h"
#include "base/spawn.h"
#include "plugins/oci/program.h"
#include "plugins/qemu/talk/command_line.h"
#include "plugins/qemu/talk/protection.h"

#define BIOS "/bios-256k.bin"
#define PVH_LOADER "/pvh.bin"
#define BZIMAGE_LOADER "/linuxboot_dma.bin"
#define PINNED_BESIDES_MEMORY (UINT64_C(64) << 20) /* VFIO pins the firmware too */

char *qemu_snapshot_path(const struct corpoclaw_machine *machine, const char *name)
{
	const char *folder = machine->save_to ?: machine->restore_from;

	return folder ? xasprintf("%s%s", folder, name) : NULL;
}

/* Under the prefix that QEMU is installed in. The caller frees the path; NULL if absent. */
static char *find_firmware(const char *program, const char *name)
{
	static const char *const folders[] = { "qemu", "seabios", "qemu-kvm" };

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		_cleanup_free_ char *path =
			xasprintf("%.*s/../share/%s%s", (int)(strrchr(program, '/') - program),
		                  program, folders[i], name);

		if (access(path, R_OK) == 0)
			return TAKE_PTR(path);
	}
	return NULL;
}

/* The descriptor belongs to the network namespace that it is opened in. */
static int open_tap(const struct vm *vm, struct error *err)
{
	_cleanup_close_ int home = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC), tap = -1;
	struct ifreq request = { .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR };
	int r;

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", vm->machine->network->tap);
	if (home < 0 || setns(vm->spec->netns_fd, CLONE_NEWNET) < 0)
		return error_errno(err, errno, "cannot join the sandbox's network");
	tap = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
	r = tap < 0 || ioctl(tap, TUNSETIFF, &request) < 0 ? -errno : 0;
	if (setns(home, CLONE_NEWNET) < 0)
		abort();
	return r < 0 ? error_errno(err, r, "cannot open the machine's tap") : TAKE_FD(tap);
}

static int make_snapshot_file(const struct vm *vm, const char *path, uint64_t size,
                              struct error *err)
{
	_cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0 || ftruncate(fd, (off_t)size) < 0 ||
	    fchown(fd, vm->spec->host_id + 1, CORPOCLAW_VMM_GROUP) < 0)
		return error_errno(err, errno, "cannot make %s", path);
	return 0;
}

static int add_firmware(const char *program, const char *name, struct jail_files *files,
                        struct error *err)
{
	_cleanup_free_ char *path = find_firmware(program, name);
	_cleanup_free_ char *inside = xasprintf(QEMU_FIRMWARE "%s", name);

	if (!path)
		return error_set(err, ENOENT,
		                 "%s lacks the firmware %s; install seabios and qemu-system-data",
		                 program, name + 1);
	jail_files_add(files, path, inside, JAIL_READ);
	return 0;
}

static int add_snapshot(const struct vm *vm, struct jail_files *files, struct error *err)
{
	const struct corpoclaw_machine *machine = vm->machine;
	_cleanup_free_ char *memory = qemu_snapshot_path(machine, QEMU_MEMORY);
	_cleanup_free_ char *devices = qemu_snapshot_path(machine, QEMU_DEVICES);
	const bool cold = !machine->restore_from;

	jail_files_add(files, memory, QEMU_MEMORY, cold ? JAIL_WRITE : JAIL_PRIVATE_MAPPING);
	jail_files_add(files, devices, QEMU_DEVICES, cold ? JAIL_WRITE : JAIL_READ);
	if (!machine->save_to)
		return 0;
	return make_snapshot_file(vm, memory, machine->memory_bytes, err)
	               ?: make_snapshot_file(vm, devices, 0, err);
}

static void add_further_disks(const struct corpoclaw_disk *const *disks, struct jail_files *files)
{
	for (size_t i = 0; disks && disks[i]; i++) {
		_cleanup_free_ char *name = xasprintf(QEMU_FURTHER_DISK, i);

		jail_files_add(files, disks[i]->path, name,
		               disks[i]->writable ? JAIL_WRITE : JAIL_READ);
	}
}

static int list_files(const struct vm *vm, const char *program, struct jail_files *files,
                      struct error *err)
{
	const struct corpoclaw_machine *machine = vm->machine;
	int r = add_firmware(program, BIOS, files, err);

	if (!r && !machine->restore_from) {
		r = add_firmware(program, machine->protection ? BZIMAGE_LOADER : PVH_LOADER, files,
		                 err);
		jail_files_add(files, machine->kernel, QEMU_KERNEL, JAIL_READ);
		jail_files_add(files, machine->initramfs, QEMU_INITRAMFS, JAIL_READ);
	}
	jail_files_add(files, machine->root_disk, QEMU_ROOT_DISK, JAIL_READ);
	jail_files_add(files, machine->own_disk, QEMU_OWN_DISK, JAIL_WRITE);
	jail_files_add(files, "/dev/urandom", "/dev/urandom", JAIL_DEVICE);
	if (machine->protection) {
		protection_add_files(machine->protection, files);
		add_further_disks(machine->protection->disks, files);
	} else if (!machine->emulate) {
		jail_files_add(files, "/dev/kvm", "/dev/kvm", JAIL_DEVICE);
	}
	return r ?: add_snapshot(vm, files, err);
}

static int start_in_jail(struct vm *vm, const char *program, const int *fds, struct error *err)
{
	const struct corpoclaw_machine *machine = vm->machine;
	_cleanup_(jail_files_free) struct jail_files files = {};
	_cleanup_(strings_free) struct strings argv = {};
	struct passthrough devices;
	int r = passthrough_read("/sys", machine->pci_devices, &devices, err)
	                ?: list_files(vm, program, &files, err);

	if (r < 0)
		return r;
	passthrough_add_files(&devices, &files);
	qemu_command_line(machine, &devices, &argv);
	return jail_start(
		&vm->jail, vm->spec,
		&(struct jail_plan){
			.program = program,
			.argv = strings_list(&argv),
			.files = files.items,
			.file_count = files.count,
			.fds = fds,
			.fd_count = QEMU_FD_END - QEMU_FD_QMP,
			.locked_bytes =
				devices.count ? machine->memory_bytes + PINNED_BESIDES_MEMORY : 0,
		},
		err);
}

int qemu_launch(struct vm *vm, struct error *err)
{
	_cleanup_free_ char *program = program_find(QEMU_PROGRAM);
	_cleanup_close_ int qmp = -1, channel = -1, tap = -1;
	int r;

	if (!program)
		return error_set(err, ENOENT, QEMU_PROGRAM " is not installed");
	r = spawn_socket_pair(SOCK_STREAM, &vm->api_fd, &qmp)
	            ?: spawn_socket_pair(SOCK_STREAM, &vm->channel_fd, &channel);
	if (r < 0)
		return error_errno(err, r, "cannot make QEMU's sockets");
	tap = open_tap(vm, err);
	return tap < 0 ? tap : start_in_jail(vm, program, (int[]){ qmp, channel, tap }, err);
}
