/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/gpu/obstacles.h"

#include <stdarg.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

void obstacles_add(struct obstacles *all, const char *kind, const char *fix, const char *format,
                   ...)
{
	struct buffer shown = {};
	struct error reason;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason.message, sizeof(reason.message), format, arguments);
	va_end(arguments);
	text_escape_message(&shown, reason.message);
	*ARRAY_PUSH(all->items, all->count) =
		(struct obstacle){ kind, buffer_take(&shown), xstrdup(fix) };
}

void obstacles_free(struct obstacles *all)
{
	for (; all->count; all->count--) {
		free(all->items[all->count - 1].reason);
		free(all->items[all->count - 1].fix);
	}
	free(TAKE_PTR(all->items));
}

void obstacles_of_loan(const char *state_dir, const char *address, enum claim_state claim,
                       struct obstacles *out)
{
	_cleanup_free_ char *clear = xasprintf("run `sudo corpoclaw gpu clear %s`", address);
	struct error err;
	struct loan loan;
	int r = loan_read(state_dir, address, &loan, &err);

	if (r < 0 && r != -ENOENT && r != -EACCES)
		obstacles_add(out, "withheld", clear, "it is withheld, as %s", err.message);
	else if (!r && *loan.withheld)
		obstacles_add(out, "withheld", clear, "it is withheld, as %s", loan.withheld);
	else if (claim == CLAIM_RUNNING)
		obstacles_add(out, "lent", "wait for that to end", "another sandbox has it");
	else if (!r || claim == CLAIM_RETURNING)
		obstacles_add(out, "returning",
		              "wait; after a crash, the agent's next start does it",
		              "it has yet to be given back");
}

/* The Operator's pods share these folders with the host, whichever way it uses the node's GPUs. */
static void check_managers(struct obstacles *out)
{
	static const char *const signs[] = { "/run/nvidia/validations", "/run/nvidia/driver" };
	_cleanup_(strings_free) struct strings plugins = {};

	for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
		if (sysfs_has("%s", signs[i]))
			return obstacles_add(out, "gpu_operator",
			                     "ask for it in a pod; or label the node "
			                     "nvidia.com/gpu.deploy.operands=false and restart it",
			                     "the NVIDIA GPU Operator manages it (%s is there)",
			                     signs[i]);
	sysfs_match(&plugins, "/var/lib/kubelet/device-plugins/nvidia*.sock");
	if (plugins.count)
		obstacles_add(out, "device_plugin",
		              "ask for it in a pod, or take the plugin off this node",
		              "NVIDIA's device plugin offers it to pods (%s is there)",
		              plugins.items[0]);
}

static void check_group(const struct card *card, struct obstacles *out)
{
	_cleanup_buffer_ struct buffer others = {};

	for (size_t i = 0; i < card->member_count; i++) {
		const struct pci_function *member = &card->members[i].function;

		if (card->members[i].relation == CARD_UNRELATED)
			buffer_printf(&others, "%s%s (%s%s%s)", others.size ? ", " : "",
			              member->address.text, pci_kind_name(member),
			              *member->driver.text ? ", " : "", member->driver.text);
	}
	if (others.size)
		obstacles_add(
			out, "shared_group",
			"move the card to a slot on the processor's own lanes, or turn on ACS "
			"in the firmware",
			"its IOMMU group %s also holds %s", card->functions[0].group.text,
			others.data);
}

/*
 * Addresses move when a card is added or the firmware changes, so one in the configuration may have
 * become the host's disk. No check for users would show that.
 */
static void check_host_duty(const struct pci_function *function, struct obstacles *out)
{
	/* Storage, network, bridge and serial bus. */
	static const char classes[] = { 0x01, 0x02, 0x06, 0x0c };
	const char *driver = function->driver.text;

	if (memchr(classes, (int)(function->kind >> 8), sizeof(classes)) && *driver &&
	    strcmp(driver, VFIO_DRIVER) != 0 && strcmp(driver, "pci-stub") != 0)
		obstacles_add(out, "host_device",
		              "correct `gpus` in the agent's configuration, or if it is meant, "
		              "unbind that driver",
		              "it is no GPU (%s), and the host drives it with %s",
		              pci_kind_name(function), driver);
}

static void check_vfio(const struct card *card, struct obstacles *out)
{
	const char *address = card_address(card);
	_cleanup_(strings_free) struct strings plugged = {};
	size_t before = out->count;

	obstacles_of_host(out);
	if (out->count == before && !card->member_count)
		obstacles_add(out, "no_iommu", "look for a setting for it in the firmware",
		              "it is in no IOMMU group");
	check_host_duty(card->functions, out);
	check_group(card, out);
	if (!strcmp(sysfs_read(PCI_DEVICES "/%s/boot_vga", address).text, "1"))
		obstacles_add(out, "boot_console",
		              "make another GPU the primary display in the firmware",
		              "it has the host's boot console");
	if (strtoul(sysfs_read(PCI_DEVICES "/%s/sriov_numvfs", address).text, NULL, 10))
		obstacles_add(out, "virtual_functions",
		              "write 0 to its sriov_numvfs, or lend those in its place",
		              "it has virtual functions enabled");
	for (size_t i = 0; i < card->function_count; i++)
		sysfs_match(&plugged, PCI_DEVICES "/%s/usb*/*-*/idVendor",
		            card->functions[i].address.text);
	if (plugged.count)
		obstacles_add(out, "in_use", "unplug it, or the guest would get it",
		              "a USB device is plugged into the card");
	if (!*card_reset_methods(card).text)
		obstacles_add(
			out, "no_reset",
			"use a card with function-level reset, or Linux 6.13 or later, which can "
			"reset a bus that the card has to itself",
			"the kernel has no way to reset it between tenants");
}

static void check_displays(const struct card *card, struct obstacles *out)
{
	_cleanup_(strings_free) struct strings connectors = {};

	sysfs_match(&connectors, PCI_DEVICES "/%s/drm/card*/card*-*", card_address(card));
	for (size_t i = 0; i < connectors.count; i++)
		if (!strcmp(sysfs_read("%s/enabled", connectors.items[i]).text, "enabled"))
			return obstacles_add(out, "display", "plug that into another GPU",
			                     "it drives a display, on %s",
			                     basename(connectors.items[i]));
}

void obstacles_of_card(const struct card *card, enum gpu_mechanism mechanism, struct obstacles *out)
{
	const struct pci_function *gpu = card->functions;
	struct card_user user;

	if (!gpu->vendor)
		return obstacles_add(out, "absent", "correct `gpus` in the agent's configuration",
		                     "this host has no such device");
	if (gpu->vendor == PCI_VENDOR_NVIDIA)
		check_managers(out);
	if (mechanism == GPU_VFIO)
		check_vfio(card, out);
	else if (strcmp(gpu->driver.text, "nvidia") != 0)
		return obstacles_add(out, "no_nvidia_driver",
		                     gpu->vendor == PCI_VENDOR_NVIDIA ? "bind it to that driver"
		                                                      : "use --runtime qemu",
		                     "nvproxy needs NVIDIA's driver, and it has %s",
		                     *gpu->driver.text ? gpu->driver.text : "none");
	check_displays(card, out);
	if (card_find_user(card, mechanism, &user))
		obstacles_add(out, "in_use", "end that process, or stop its service",
		              "process %d (%s) has it open", user.pid, user.program.text);
}
