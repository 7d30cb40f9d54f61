/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/qemu/talk/passthrough.h"

#include "plugins/qemu/talk/command_line.h"
#include "tests/unit/plugins/scratch_host.h"

#define NO_BAR "0x0000000000000000 0x0000000000000000 0x0000000000000000\n"
#define SMALL_BAR "0x00000000fb000000 0x00000000fbffffff 0x0000000000040200\n"
#define PORTS "0x000000000000e000 0x000000000000e07f 0x0000000000040101\n"
#define BAR_128G "0x0000022000000000 0x0000023fffffffff 0x000000000014220c\n"

TestSuite(passthrough, .init = scratch_enter, .fini = scratch_remove);

static void add_function(const char *address, const char *group, const char *driver,
                         const char *bars)
{
	_cleanup_free_ char *folder = xasprintf("bus/pci/devices/%s", address);
	_cleanup_free_ char *resource = xasprintf("%s/resource", folder);
	_cleanup_close_ int dir = -1;

	host_write(resource, bars);
	dir = open(folder, O_PATH);
	cr_assert(!group || symlinkat(group, dir, "iommu_group") == 0);
	cr_assert(!driver || symlinkat(driver, dir, "driver") == 0);
}

static char *options_of(const char *const *addresses, bool has_uefi)
{
	struct passthrough devices;
	struct strings words = {};
	struct error err;

	cr_assert_eq(passthrough_read(scratch, addresses, &devices, &err), 0, "%s", err.message);
	passthrough_add_options(&devices, has_uefi, &words);
	return lines_of(&words);
}

Test(passthrough, a_card_keeps_its_functions_together_and_the_jail_has_only_their_groups)
{
	const char *addresses[] = { "0000:41:00.2", "0000:01:00.1", "0000:01:00.0", NULL };
	_cleanup_(jail_files_free) struct jail_files files = {};
	_cleanup_free_ char *options = NULL, *shown = NULL;
	struct passthrough devices;
	struct strings names = {};

	add_function("0000:01:00.0", "../../iommu_groups/14", "../vfio-pci",
	             SMALL_BAR NO_BAR PORTS);
	add_function("0000:01:00.1", "../../iommu_groups/14", "../vfio-pci", SMALL_BAR);
	add_function("0000:41:00.2", "../../iommu_groups/7", "../vfio-pci", "");
	add_function("0000:42:00.0", "../../iommu_groups/8", "../vfio-pci", SMALL_BAR);
	options = options_of(addresses, false);
	cr_assert_str_eq(
		options,
		"\n-device\npcie-root-port,id=port0,chassis=1,hotplug=off\n"
		"-device\nvfio-pci,sysfsdev=/pci/"
		"0000:01:00.0,bus=port0,addr=0.0,rombar=0,multifunction=on\n"
		"-device\nvfio-pci,sysfsdev=/pci/"
		"0000:01:00.1,bus=port0,addr=0.1,rombar=0,multifunction=on\n"
		"-device\npcie-root-port,id=port1,chassis=2,hotplug=off\n"
		"-device\nvfio-pci,sysfsdev=/pci/0000:41:00.2,bus=port1,addr=0.0,rombar=0\n");

	cr_assert_eq(passthrough_read(scratch, addresses, &devices, NULL), 0);
	cr_assert_eq(devices.bar_bytes, 32 << 20);
	passthrough_add_files(&devices, &files);
	for (size_t i = 0; i < files.count; i++)
		if (files.items[i].access != JAIL_LINK)
			strings_add(&names, xstrdup(files.items[i].source));
	shown = lines_of(&names);
	cr_assert_str_eq(shown, "\n/dev/vfio/vfio\n/dev/vfio/14\n/dev/vfio/7\n");
}

Test(passthrough, large_bars_widen_the_window)
{
	const char *addresses[] = { "0000:17:00.0", "0000:2a:00.0", NULL };
	_cleanup_free_ char *bios = NULL, *uefi = NULL;

	add_function(addresses[0], "1", "vfio-pci", SMALL_BAR NO_BAR BAR_128G);
	add_function(addresses[1], "2", "vfio-pci", SMALL_BAR NO_BAR BAR_128G);
	bios = options_of(addresses, false);
	uefi = options_of(addresses, true);
	assert_has(bios, "pci-hole64-size=1099511627776\n");
	assert_lacks(bios, "ovmf");
	assert_has(uefi, "opt/ovmf/X-PciMmio64Mb,string=1048576\n");
}

Test(passthrough, what_cannot_be_passed_is_refused_with_the_reason)
{
	static const char *const cases[][3] = {
		{ "0000:01:00.0", NULL, "is not bound to vfio-pci" },
		{ "0000:02:00.0", NULL, "is not bound to vfio-pci" },
		{ "0000:03:00.0", NULL, "is in no IOMMU group" },
		{ "0000:04:00.0", NULL, "cannot read the BARs" },
		{ "0000:09:00.0", NULL, "cannot find" },
		{ "0000:05:00.0", "0000:05:00.0", "is given twice" },
		{ "0000:05:00.0,romfile=/a", NULL, "must look like" },
		{ "../../0000:05:00.0", NULL, "must look like" },
		{ "0000:05:00.8", NULL, "must look like" },
		{ "", NULL, "must look like" },
	};
	struct passthrough devices;
	struct error err;

	add_function("0000:01:00.0", "1", "../nvidia", SMALL_BAR);
	add_function("0000:02:00.0", "2", NULL, SMALL_BAR);
	add_function("0000:03:00.0", NULL, "vfio-pci", SMALL_BAR);
	add_function("0000:04:00.0", "4", "vfio-pci", "0x0 0xffffffffffffffff 0x200\n");
	add_function("0000:05:00.0", "5", "vfio-pci", SMALL_BAR);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		cr_assert_lt(passthrough_read(scratch,
		                              (const char *[]){ cases[i][0], cases[i][1], NULL },
		                              &devices, &err),
		             0);
		assert_has(err.message, cases[i][2]);
	}
}

Test(passthrough, the_limits_hold)
{
	_cleanup_(strings_free) struct strings cards = {}, functions = {};
	struct passthrough devices;

	for (int i = 0; i <= PASSTHROUGH_CARDS_MAX; i++) {
		cr_assert_eq(passthrough_read(scratch, strings_list(&cards), &devices, NULL), 0);
		strings_add(&cards, xasprintf("0000:%02x:00.0", i));
		add_function(cards.items[i], "1", "vfio-pci", "");
	}
	cr_assert_eq(passthrough_read(scratch, strings_list(&cards), &devices, NULL), -E2BIG);
	for (int i = 0; i <= PASSTHROUGH_FUNCTIONS_MAX; i++) {
		cr_assert_eq(passthrough_read(scratch, strings_list(&functions), &devices, NULL),
		             0);
		strings_add(&functions, xasprintf("10000:%02x:00.%d", i / 8, i % 8));
		add_function(functions.items[i], "1", "vfio-pci", "");
	}
	cr_assert_eq(passthrough_read(scratch, strings_list(&functions), &devices, NULL), -E2BIG);
}

Test(passthrough, such_a_machine_has_no_snapshot_and_no_pool)
{
	const char *addresses[] = { "0000:01:00.0", NULL };
	const struct corpoclaw_machine refused[] = {
		{ .pci_devices = addresses, .save_to = "/a" },
		{ .pci_devices = addresses, .restore_from = "/a" },
		{ .pci_devices = addresses, .waits = true },
	};

	for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
		cr_assert_eq(qemu_check_machine(&refused[i], NULL), -EOPNOTSUPP);
	cr_assert_eq(
		qemu_check_machine(&(struct corpoclaw_machine){ .pci_devices = addresses }, NULL),
		0);
	cr_assert_eq(qemu_check_machine(&(struct corpoclaw_machine){ .pci_devices = addresses + 1,
	                                                             .waits = true },
	                                NULL),
	             0);
}
