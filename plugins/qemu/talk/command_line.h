/* SPDX-License-Identifier: Apache-2.0 */
/*
 * QEMU's arguments. They are constants and numbers, but for a protected guest's kernel arguments:
 * of the machine's paths, only whether each is set is looked at. A snapshot holds these devices, so
 * a change to them outdates every template.
 */
#pragma once

#include "base/alloc.h"
#include "plugins/qemu/talk/passthrough.h"

#define QEMU_PROGRAM "qemu-system-x86_64"

/* Names in the jail. */
#define QEMU_FIRMWARE "/firmware"
#define QEMU_UEFI "/uefi"
#define QEMU_KERNEL "/kernel"
#define QEMU_INITRAMFS "/initramfs"
#define QEMU_ROOT_DISK "/root-disk"
#define QEMU_OWN_DISK "/own-disk"
#define QEMU_FURTHER_DISK "/disk%zu"
#define QEMU_MEMORY "/memory"
#define QEMU_DEVICES "/devices"

enum {
	QEMU_FD_QMP = 3,
	QEMU_FD_CHANNEL,
	QEMU_FD_TAP,
	QEMU_FD_END,
};

#define QEMU_OPTION(out, name, ...) \
	(strings_add(out, xstrdup(name)), strings_add(out, xasprintf(__VA_ARGS__)))

/* Refuses what does not go together. The rest take only a machine that has passed. */
int qemu_check_machine(const struct corpoclaw_machine *machine, struct error *err);
void qemu_command_line(const struct corpoclaw_machine *machine, const struct passthrough *devices,
                       struct strings *out);
void qemu_add_emulator(struct strings *out);
