/* SPDX-License-Identifier: Apache-2.0 */
/* What to call a PCI function. */
#include "agent/gpu/sysfs.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

#define INFORMATION_MAX 8192
#define DATABASE_MAX (16u << 20)

struct named {
	unsigned int number;
	const char *name;
};

static const char *find_name(const struct named *table, unsigned int number)
{
	while (table->number && table->number != number)
		table++;
	return table->name;
}

const char *pci_kind_name(const struct pci_function *function)
{
	static const struct named kinds[] = {
		{ 0x0106, "SATA" },        { 0x0108, "NVMe" },        { 0x0200, "Ethernet" },
		{ 0x0207, "InfiniBand" },  { 0x0280, "network" },     { 0x0300, "GPU" },
		{ 0x0302, "GPU" },         { 0x0380, "GPU" },         { 0x0403, "audio" },
		{ 0x0600, "host bridge" }, { 0x0601, "ISA bridge" },  { 0x0604, "PCI bridge" },
		{ 0x0c03, "USB" },         { 0x0c05, "SMBus" },       { 0x0c80, "serial bus" },
		{ 0x1080, "encryption" },  { 0x1200, "accelerator" }, { 0, "device" },
	};

	return find_name(kinds, function->kind);
}

struct sysfs_text nvidia_information(const char *address, const char *field)
{
	_cleanup_free_ char *path = xasprintf("/proc/driver/nvidia/gpus/%s/information", address);
	_cleanup_buffer_ struct buffer text = {};

	file_read(AT_FDCWD, path, INFORMATION_MAX, &text);
	return nvidia_find_field(text.data ?: "", field);
}

static char *look_up(const char *path, const struct pci_function *function)
{
	_cleanup_buffer_ struct buffer text = {};

	file_read(AT_FDCWD, path, DATABASE_MAX, &text);
	return pci_ids_find(text.data ?: "", function->vendor, function->device);
}

char *pci_model_name(const struct pci_function *function)
{
	static const struct named vendors[] = {
		{ PCI_VENDOR_NVIDIA, "NVIDIA " },
		{ 0x1002, "AMD " },
		{ 0x8086, "Intel " },
		{ 0x1a03, "ASPEED " },
		{ 0, "" },
	};
	struct sysfs_text told = nvidia_information(function->address.text, "Model");
	const char *vendor = find_name(vendors, function->vendor);
	_cleanup_free_ char *listed = NULL;

	if (*told.text && strcmp(told.text, "Unknown") != 0)
		return text_escaped(told.text);
	listed = look_up("/usr/share/misc/pci.ids", function)
	                 ?: look_up("/usr/share/hwdata/pci.ids", function);
	return listed ? xasprintf("%s%s", vendor, listed)
	              : xasprintf("%s%04x:%04x", vendor, function->vendor, function->device);
}
