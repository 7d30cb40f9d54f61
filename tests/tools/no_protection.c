/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Takes the place of plugins/qemu/talk/protection.c in a copy of the qemu plugin that is never
 * installed. It boots a protected machine's kernel, arguments and disks by emulation, unprotected.
 */
#include <sys/stat.h>

#include "base/alloc.h"
#include "plugins/qemu/talk/command_line.h"
#include "plugins/qemu/talk/protection.h"

#define REAL_FIRMWARE_MIN (1 << 20)

/* Without a real OVMF, SeaBIOS starts the kernel, which is quicker. */
static bool has_real_firmware(const struct corpoclaw_protection *protection)
{
	struct stat status;

	return protection->firmware && stat(protection->firmware, &status) == 0 &&
	       status.st_size >= REAL_FIRMWARE_MIN;
}

int protection_check(const struct corpoclaw_machine *machine _unused_, struct error *err _unused_)
{
	return 0;
}

void protection_add_options(const struct corpoclaw_protection *protection, struct strings *out)
{
	qemu_add_emulator(out);
	if (has_real_firmware(protection))
		QEMU_OPTION(out, "-bios", QEMU_UEFI);
}

void protection_add_files(const struct corpoclaw_protection *protection, struct jail_files *files)
{
	if (has_real_firmware(protection))
		jail_files_add(files, protection->firmware, QEMU_UEFI, JAIL_READ);
}

int protection_confirm(const struct corpoclaw_protection *protection _unused_,
                       struct qmp *qmp _unused_, struct error *err _unused_)
{
	return 0;
}
