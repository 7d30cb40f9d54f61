/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/gpu/obstacles.h"
#include "base/file.h"
#include "base/text.h"

#define COMMAND_LINE_MAX 65536

static bool has_iommu(void)
{
	_cleanup_(strings_free) struct strings units = {};

	sysfs_match(&units, "/sys/class/iommu/*");
	return units.count;
}

/*
 * On x86 the chips of remapped interrupts are named "IR-...", and on Arm the ITS does that job. It
 * is only a sign: the kernel has the last word when the VMM attaches the group.
 */
static bool remaps_interrupts(void)
{
	_cleanup_(strings_free) struct strings files = {};

	sysfs_match(&files, "/sys/kernel/irq/*/chip_name");
	for (size_t i = 0; i < files.count; i++) {
		struct sysfs_text chip = sysfs_read("%s", files.items[i]);

		if (text_starts_with(chip.text, "IR-") || text_starts_with(chip.text, "ITS-"))
			return true;
	}
	return false;
}

static void refuse_parameter(const char *module, const char *name, const char *kind,
                             const char *effect, struct obstacles *out)
{
	if (!strcmp(sysfs_read("/sys/module/%s/parameters/%s", module, name).text, "Y"))
		obstacles_add(out, kind,
		              "remove it from /etc/modprobe.d and the kernel's command line, and "
		              "restart",
		              "%s.%s is on, so %s", module, name, effect);
}

/* Some distributions' kernels have this patch. */
static bool overrides_acs(void)
{
	_cleanup_buffer_ struct buffer line = {};

	file_read(AT_FDCWD, "/proc/cmdline", COMMAND_LINE_MAX, &line);
	return line.data && strstr(line.data, "pcie_acs_override=");
}

void obstacles_of_host(struct obstacles *out)
{
	static const char forgery[] = "the kernel would let a device forge the host's interrupts";

	if (!has_iommu())
		obstacles_add(
			out, "no_iommu",
			host_is_bare_metal()
				? "turn on VT-d or AMD-Vi in the firmware, and on Intel boot with "
				  "intel_iommu=on"
				: "this host is a virtual machine; use --runtime gvisor, or "
				  "bare metal",
			"this host has no IOMMU, so a device could read all of its memory");
	else if (!remaps_interrupts())
		obstacles_add(out, "no_interrupt_remapping",
		              "turn it on in the firmware, and boot without intremap=off",
		              "this host has no interrupt remapping, so a device could forge its "
		              "interrupts");
	refuse_parameter("vfio_iommu_type1", "allow_unsafe_interrupts", "unsafe_interrupts",
	                 forgery, out);
	refuse_parameter("iommufd", "allow_unsafe_interrupts", "unsafe_interrupts", forgery, out);
	refuse_parameter("vfio", "enable_unsafe_noiommu_mode", "noiommu_mode",
	                 "a group may have no IOMMU behind it", out);
	if (overrides_acs())
		obstacles_add(out, "acs_override", "boot without it",
		              "pcie_acs_override shows devices as apart that can reach each other");
	if (!sysfs_has(PCI_BUS "/drivers/" VFIO_DRIVER))
		obstacles_add(out, "no_vfio_driver",
		              "run `sudo modprobe vfio-pci`, and name it in /etc/modules-load.d",
		              "the driver " VFIO_DRIVER " is not loaded");
}

bool host_is_bare_metal(void)
{
	FILE *processors = fopen("/proc/cpuinfo", "re");
	_cleanup_free_ char *line = NULL;
	bool guest = false;
	size_t size = 0;

	if (!processors)
		return false;
	while (!guest && getline(&line, &size, processors) > 1)
		guest = text_starts_with(line, "flags") && strstr(line, " hypervisor");
	fclose(processors);
	return !guest;
}
