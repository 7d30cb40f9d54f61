/* SPDX-License-Identifier: Apache-2.0 */
/* The texts that tell of a GPU. Its firmware has a say in some, so none is trusted. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct pci_address {
	char text[sizeof("ffffffff:ff:1f.7")];
};

/* A file's first line, or the last part of a link's target. Empty if there is none. */
struct sysfs_text {
	char text[128];
};

/* Takes what sysfs, lspci and nvidia-smi print, and gives the form of sysfs. */
int pci_parse_address(const char *text, struct pci_address *out, struct error *err);
struct sysfs_text sysfs_first_line(const char *text);
/* A file `dev` has "MAJOR:MINOR". */
bool sysfs_parse_node(const char *text, dev_t *out);
/* The value of the last line "FIELD: VALUE" in the `information` of NVIDIA's driver. */
struct sysfs_text nvidia_find_field(const char *text, const char *field);
/* The device's name in pci.ids, or NULL. The caller frees it. It is safe to show. */
char *pci_ids_find(const char *text, unsigned int vendor, unsigned int device);
