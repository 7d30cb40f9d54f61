/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The qemu runtime. A snapshot is two files: the memory, which the saved machine ran in and each
 * clone maps privately, and the state of the devices as a migration stream.
 */
#include <fcntl.h>

#include "base/clock.h"
#include "plugins/qemu/launch.h"
#include "plugins/qemu/talk/command_line.h"
#include "plugins/qemu/talk/prerequisites.h"
#include "plugins/qemu/talk/protection.h"

#define PATIENCE_NS (120 * NS_PER_SECOND)
#define VERSION_OLDEST 702
#define VERSION_FILE_URI 802 /* later ones take no plain file as `fd:` */

#define COMMAND(name) "{\"execute\":\"" name "\"}\n"
#define COMMAND_WITH(name, arguments) "{\"execute\":\"" name "\",\"arguments\":{" arguments "}}\n"
#define CAPABILITY(name) "{\"capability\":\"" name "\",\"state\":true}"

/* An announcement would be a frame from the template's address, on a link that forbids those. */
#define PREPARE_MIGRATION                                                                        \
	COMMAND_WITH(                                                                            \
		"migrate-set-capabilities",                                                      \
		"\"capabilities\":[" CAPABILITY("x-ignore-shared") "," CAPABILITY("events") "]") \
	COMMAND_WITH("migrate-set-parameters", "\"announce-rounds\":0")
#define MIGRATE_BY_NAME(command) \
	PREPARE_MIGRATION COMMAND_WITH(command, "\"uri\":\"file:" QEMU_DEVICES "\"")
#define MIGRATE_BY_FD(command)                          \
	COMMAND_WITH("getfd", "\"fdname\":\"devices\"") \
	PREPARE_MIGRATION COMMAND_WITH(command, "\"uri\":\"fd:devices\"")

/* A plugin has one machine in its life. */
static int qemu_version;

static struct qmp qmp_of(const struct vm *vm)
{
	return (struct qmp){ .fd = vm->api_fd,
		             .deadline_ns = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS };
}

static int greet(struct qmp *qmp, struct error *err)
{
	qemu_version = qmp_read_greeting(qmp, err);
	if (qemu_version < 0)
		return qemu_version;
	if (qemu_version < VERSION_OLDEST)
		return error_set(err, EOPNOTSUPP, "QEMU must be 7.2 or later");
	return qmp_run(qmp, COMMAND("qmp_capabilities"), -1, err);
}

static int move_devices(const struct vm *vm, struct qmp *qmp, struct error *err)
{
	_cleanup_free_ char *path = qemu_snapshot_path(vm->machine, QEMU_DEVICES);
	const bool saving = vm->machine->save_to;
	_cleanup_close_ int fd = -1;
	const char *commands;

	if (qemu_version >= VERSION_FILE_URI) {
		commands =
			saving ? MIGRATE_BY_NAME("migrate") : MIGRATE_BY_NAME("migrate-incoming");
	} else {
		commands = saving ? MIGRATE_BY_FD("migrate") : MIGRATE_BY_FD("migrate-incoming");
		fd = open(path, (saving ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
		if (fd < 0)
			return error_errno(err, errno, "cannot open %s", path);
	}
	return qmp_run(qmp, commands, fd, err) ?: qmp_await_migration(qmp, err);
}

static int boot(struct vm *vm, struct error *err)
{
	const struct corpoclaw_machine *machine = vm->machine;
	_cleanup_(qmp_free) struct qmp qmp = {};
	int r = qemu_check_machine(machine, err);

	if (r < 0)
		return r;
	r = qemu_launch(vm, err);
	qmp = qmp_of(vm);
	r = r ?: greet(&qmp, err);
	r = r ?: jail_seal(&vm->jail, err);
	if (!r && machine->restore_from)
		r = move_devices(vm, &qmp, err);
	if (!r && machine->protection)
		r = protection_confirm(machine->protection, &qmp, err);
	return jail_explain(&vm->jail, r ?: qmp_run(&qmp, COMMAND("cont"), -1, err), err);
}

static void list_missing(const struct corpoclaw_protection *protection, const char *kernel,
                         void (*add)(void *context, const char *reason), void *context)
{
	prerequisites_list_here(&(struct prerequisites){
		.protection = protection, .kernel = kernel, .add = add, .context = context });
}

static int save(struct vm *vm, struct error *err)
{
	_cleanup_(qmp_free) struct qmp qmp = qmp_of(vm);
	int r = qmp_run(&qmp, COMMAND("stop"), -1, err) ?: move_devices(vm, &qmp, err);

	return jail_explain(&vm->jail, r, err);
}

static const struct vmm qemu = {
	.program = QEMU_PROGRAM,
	.install_hint = "install the package qemu-system-x86",
	.boot = boot,
	.save = save,
};

VM_PLUGIN_CALLS(qemu)

const struct corpoclaw_plugin corpoclaw_plugin = {
	VM_PLUGIN_FIELDS,
	.name = "qemu",
	.tier = "3",
	.flags = CORPOCLAW_IS_MACHINE | CORPOCLAW_CAN_EMULATE | CORPOCLAW_CAN_PASS_PCI |
	         CORPOCLAW_CAN_PROTECT,
	.pids_overhead = 128,
	.memory_overhead = 384 << 20,
	.list_missing = list_missing,
};
