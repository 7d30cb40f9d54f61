/* SPDX-License-Identifier: Apache-2.0 */
/* PCI functions that the host has bound to vfio-pci, as QEMU and its jail need them. */
#pragma once

#include "base/error.h"
#include "base/strings.h"
#include "plugins/vm/jail.h"

#define PASSTHROUGH_FUNCTIONS_MAX 64
#define PASSTHROUGH_CARDS_MAX 16
#define PASSTHROUGH_NAME_SIZE 48

struct passed_function {
	char address[PASSTHROUGH_NAME_SIZE];
	char group_link[2 * PASSTHROUGH_NAME_SIZE]; /* in the jail */
	char group_node[PASSTHROUGH_NAME_SIZE];
	unsigned int card; /* the functions of one card share a root port */
};

/* Zeroed, it has no device. */
struct passthrough {
	struct passed_function functions[PASSTHROUGH_FUNCTIONS_MAX]; /* by address */
	size_t count;
	uint64_t bar_bytes;
};

/* `sysfs` is "/sys" but in tests. `addresses` may be NULL. */
int passthrough_read(const char *sysfs, const char *const *addresses, struct passthrough *out,
                     struct error *err);
void passthrough_add_options(const struct passthrough *devices, bool has_uefi, struct strings *out);
/* The entries point into `devices`. */
void passthrough_add_files(const struct passthrough *devices, struct jail_files *files);
