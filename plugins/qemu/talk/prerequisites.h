/* SPDX-License-Identifier: Apache-2.0 */
/* What a host lacks for a protected guest. It only reads: no device is opened. */
#pragma once

#include <stdio.h>

#include "base/macro.h"
#include "plugins/plugin.h"
#include "plugins/qemu/talk/processor.h"

struct prerequisites {
	const struct corpoclaw_protection *protection;
	const char *kernel; /* the guest's, or NULL */
	uint64_t dma_bytes; /* the memory of a guest with a PCI device; else 0 */
	void (*add)(void *context, const char *reason);
	void *context;

	/* The host. */
	const char *root; /* in front of each fixed path; empty but in tests */
	struct processor processor;
	int qemu_version;         /* 100 * major + minor; 0 without QEMU */
	const char *qemu_objects; /* what `-object help` prints */
};

void prerequisites_list(const struct prerequisites *wanted);
/* The same, having filled in the host. */
void prerequisites_list_here(struct prerequisites *wanted);

/* The protection's own, or else the first of the usual ones that fits; NULL if none does. */
const char *prerequisites_firmware(const char *root, const struct corpoclaw_protection *protection);
const char *prerequisites_quote_socket(const struct corpoclaw_protection *protection);

/* Between this header's two files. */
void prerequisites_miss(const struct prerequisites *wanted, const char *format, ...) _printf_(2, 3);
void prerequisites_list_guest(const struct prerequisites *wanted);
