/* SPDX-License-Identifier: Apache-2.0 */
/* PCI functions, as sysfs shows them. A path is given as printf's arguments. */
#pragma once

#include <stdbool.h>

#include "agent/gpu/parse.h"
#include "base/error.h"
#include "base/strings.h"

#define PCI_BUS "/sys/bus/pci"
#define PCI_DEVICES PCI_BUS "/devices"
#define VFIO_DRIVER "vfio-pci"

#define PCI_VENDOR_NVIDIA 0x10de

struct pci_function {
	struct pci_address address;
	unsigned int vendor;
	unsigned int device;
	unsigned int kind; /* base class and subclass */
	struct sysfs_text driver;
	struct sysfs_text group; /* the IOMMU's */
};

/* False if there is no such function. */
bool pci_read_function(const char *address, struct pci_function *out);
/* What it is, in a word or two: "audio", "Ethernet". */
const char *pci_kind_name(const struct pci_function *function);
/* The caller frees it. It is safe to show. */
char *pci_model_name(const struct pci_function *function);
/* A field of what NVIDIA's driver says about a GPU that it has. */
struct sysfs_text nvidia_information(const char *address, const char *field);

struct sysfs_text sysfs_read(const char *format, ...) _printf_(1, 2);
struct sysfs_text sysfs_link(const char *format, ...) _printf_(1, 2);
bool sysfs_has(const char *format, ...) _printf_(1, 2);
/* Appends the paths that a pattern matches, sorted. */
void sysfs_match(struct strings *out, const char *format, ...) _printf_(2, 3);
int sysfs_write(const char *text, struct error *err, const char *format, ...) _printf_(3, 4);
