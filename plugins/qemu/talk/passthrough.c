/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Of a device's folder in sysfs QEMU reads one link, and of that the last name. So the jail gets a
 * folder with such a link, and no sysfs.
 */
#include "plugins/qemu/talk/passthrough.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/file.h"
#include "plugins/qemu/talk/command_line.h"

#define CONTAINER "/dev/vfio/vfio"
#define GROUP_NODES "/dev/vfio/"
#define JAIL_FOLDER "/pci/"
#define BARS 6
#define BAR_BYTES_MAX (UINT64_C(1) << 44)
#define RESOURCE_IS_MEMORY 0x200
#define USUAL_WINDOW (UINT64_C(32) << 30) /* q35's for 64-bit BARs, and OVMF's */

/* Only the kernel's own spelling passes, so what QEMU is told is numbers. */
static bool is_address(const char *text)
{
	static const char *const digits = "0123456789abcdef";
	size_t domain = strspn(text, digits);
	const char *rest = text + domain;

	return domain >= 4 && domain <= 8 && strlen(rest) == strlen(":00:00.0") && rest[0] == ':' &&
	       strspn(rest + 1, digits) == 2 && rest[3] == ':' && strspn(rest + 4, digits) == 2 &&
	       rest[6] == '.' && rest[7] >= '0' && rest[7] <= '7';
}

/* Empty if there is no such link. */
static const char *link_name(int folder, const char *link, char target[static PATH_MAX])
{
	ssize_t size = readlinkat(folder, link, target, PATH_MAX - 1);

	target[MAX(size, 0)] = '\0';
	return basename(target);
}

/* A line of `resource` is a region's start, its end and its flags. */
static int add_bars(int folder, uint64_t *bytes)
{
	_cleanup_buffer_ struct buffer text = {};
	int r = file_read(folder, "resource", 4096, &text);
	char *next = text.data;

	for (int bar = 0; !r && next && bar < BARS; bar++) {
		uint64_t start = strtoull(next, &next, 16), end = strtoull(next, &next, 16);

		if (!(strtoull(next, &next, 16) & RESOURCE_IS_MEMORY))
			continue;
		if (end - start >= BAR_BYTES_MAX)
			return -ERANGE;
		*bytes += end - start + 1;
	}
	return r;
}

static int read_function(const char *sysfs, struct passed_function *function, uint64_t *bar_bytes,
                         struct error *err)
{
	_cleanup_free_ char *path = xasprintf("%s/bus/pci/devices/%s", sysfs, function->address);
	_cleanup_close_ int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	char target[PATH_MAX], *end;
	const char *group;
	unsigned long number;
	int r;

	if (folder < 0)
		return error_errno(err, errno, "cannot find the PCI device %s", function->address);
	if (strcmp(link_name(folder, "driver", target), "vfio-pci") != 0)
		return error_set(err, EBUSY, "%s is not bound to vfio-pci", function->address);
	group = link_name(folder, "iommu_group", target);
	number = strtoul(group, &end, 10);
	if (!*group || *end || number > INT_MAX)
		return error_set(err, ENODEV, "%s is in no IOMMU group", function->address);
	snprintf(function->group_node, sizeof(function->group_node), GROUP_NODES "%lu", number);
	snprintf(function->group_link, sizeof(function->group_link), JAIL_FOLDER "%s/iommu_group",
	         function->address);
	r = add_bars(folder, bar_bytes);
	return r < 0 ? error_errno(err, r, "cannot read the BARs of %s", function->address) : 0;
}

static int compare_functions(const void *a, const void *b)
{
	return strcmp(((const struct passed_function *)a)->address,
	              ((const struct passed_function *)b)->address);
}

static int number_cards(struct passthrough *devices, struct error *err)
{
	for (size_t i = 1; i < devices->count; i++) {
		struct passed_function *function = &devices->functions[i], *before = function - 1;

		if (!strcmp(function->address, before->address))
			return error_set(err, EINVAL, "%s is given twice", function->address);
		function->card = before->card + (strncmp(function->address, before->address,
		                                         strlen(function->address) - 1) != 0);
		if (function->card == PASSTHROUGH_CARDS_MAX)
			return error_set(err, E2BIG, "a guest takes %d PCI cards at most",
			                 PASSTHROUGH_CARDS_MAX);
	}
	return 0;
}

int passthrough_read(const char *sysfs, const char *const *addresses, struct passthrough *out,
                     struct error *err)
{
	*out = (struct passthrough){};
	for (; addresses && *addresses; addresses++) {
		struct passed_function *function = &out->functions[out->count];
		int r;

		if (!is_address(*addresses))
			return error_set(err, EINVAL, "a PCI address must look like 0000:01:00.0");
		if (out->count == PASSTHROUGH_FUNCTIONS_MAX)
			return error_set(err, E2BIG, "a guest takes %d PCI functions at most",
			                 PASSTHROUGH_FUNCTIONS_MAX);
		snprintf(function->address, sizeof(function->address), "%s", *addresses);
		r = read_function(sysfs, function, &out->bar_bytes, err);
		if (r < 0)
			return r;
		out->count++;
	}
	qsort(out->functions, out->count, sizeof(*out->functions), compare_functions);
	return number_cards(out, err);
}

/* A BAR is aligned to its size, so a card's window can be twice what it holds. */
static void widen_window(uint64_t bar_bytes, bool has_uefi, struct strings *out)
{
	uint64_t window = USUAL_WINDOW;

	while (window < 2 * bar_bytes)
		window *= 2;
	if (window == USUAL_WINDOW)
		return;
	QEMU_OPTION(out, "-global", "q35-pcihost.pci-hole64-size=%" PRIu64, window);
	if (has_uefi)
		QEMU_OPTION(out, "-fw_cfg", "name=opt/ovmf/X-PciMmio64Mb,string=%" PRIu64,
		            window >> 20);
}

/* A guest looks for a card's function 0 first, so the functions are numbered anew. */
void passthrough_add_options(const struct passthrough *devices, bool has_uefi, struct strings *out)
{
	unsigned int number = 0;

	widen_window(devices->bar_bytes, has_uefi, out);
	for (size_t i = 0; i < devices->count; i++) {
		const struct passed_function *function = &devices->functions[i];
		bool has_more = i + 1 < devices->count && function[1].card == function->card;

		if (!number)
			QEMU_OPTION(out, "-device",
			            "pcie-root-port,id=port%u,chassis=%u,hotplug=off",
			            function->card, function->card + 1);
		/* A card's ROM is code for the guest's firmware, and nobody has measured it. */
		QEMU_OPTION(out, "-device",
		            "vfio-pci,sysfsdev=" JAIL_FOLDER "%s,bus=port%u,addr=0.%u,rombar=0%s",
		            function->address, function->card, number,
		            has_more || number ? ",multifunction=on" : "");
		number = has_more ? number + 1 : 0;
	}
}

static bool has_group_before(const struct passthrough *devices, size_t index)
{
	for (size_t i = 0; i < index; i++)
		if (!strcmp(devices->functions[i].group_node, devices->functions[index].group_node))
			return true;
	return false;
}

void passthrough_add_files(const struct passthrough *devices, struct jail_files *files)
{
	if (devices->count)
		jail_files_add(files, CONTAINER, CONTAINER, JAIL_DEVICE);
	for (size_t i = 0; i < devices->count; i++) {
		const struct passed_function *function = &devices->functions[i];

		jail_files_add(files, function->group_node, function->group_link, JAIL_LINK);
		if (!has_group_before(devices, i))
			jail_files_add(files, function->group_node, function->group_node,
			               JAIL_DEVICE);
	}
}
