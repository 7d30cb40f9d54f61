/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/qemu/talk/command_line.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "plugins/qemu/talk/protection.h"
#include "plugins/vm/vmm.h"
#include "schemas/sealed_guest.h"

/*
 * Emulation is no boundary, and QEMU can reuse the code that it has translated only at one address.
 */
#define EMULATED_KERNEL_ARGUMENTS "mitigations=off norandmaps init_on_alloc=0 tsc=reliable "

#define VIRTIO "disable-legacy=on"
/* By default each restore would empty the host's cache of the disk that all clones share. */
#define DISK "file,locking=off,drop-cache=off"

/* The kernel cuts off what passes 2047 bytes with ours and OVMF's. */
#define KERNEL_ARGUMENTS_MAX 1800

_Static_assert(sizeof(VM_PROTECTED_KERNEL_ARGUMENTS " initrd=initrd") + KERNEL_ARGUMENTS_MAX < 2048,
               "they fit");

static size_t count_disks(const struct corpoclaw_protection *protection)
{
	size_t count = 0;

	while (protection->disks && protection->disks[count])
		count++;
	return count;
}

int qemu_check_machine(const struct corpoclaw_machine *machine, struct error *err)
{
	const struct corpoclaw_protection *protection = machine->protection;
	const bool has_devices = machine->pci_devices && *machine->pci_devices;

	if ((protection || has_devices) &&
	    (machine->save_to || machine->restore_from || machine->waits))
		return error_set(err, EOPNOTSUPP, "%s cannot be saved, restored or kept in a pool",
		                 protection ? "a confidential guest" : "a guest with a PCI device");
	if (!protection)
		return 0;
	if (count_disks(protection) > CORPOCLAW_DISKS_MAX)
		return error_set(err, E2BIG, "a confidential guest takes %d disks at most",
		                 CORPOCLAW_DISKS_MAX);
	if (strlen(protection->kernel_arguments ?: "") > KERNEL_ARGUMENTS_MAX)
		return error_set(err, E2BIG, "the guest's kernel arguments exceed %d bytes",
		                 KERNEL_ARGUMENTS_MAX);
	return protection_check(machine, err);
}

static void add_board(struct strings *out)
{
	static const char *const switches[] = { "-S", "-nodefaults", "-no-user-config",
		                                "-no-reboot" };

	for (size_t i = 0; i < ARRAY_SIZE(switches); i++)
		strings_add(out, xstrdup(switches[i]));
	QEMU_OPTION(out, "-display", "none");
	QEMU_OPTION(out, "-L", QEMU_FIRMWARE);
	/* Merging equal pages would let one guest time another's memory. */
	QEMU_OPTION(out, "-machine",
	            "q35,memory-backend=ram,mem-merge=off,dump-guest-core=off,"
	            "smm=off,sata=off,smbus=off,usb=off,vmport=off,i8042=off,hpet=off");
	QEMU_OPTION(out, "-global", "apic-common.vapic=off");
	QEMU_OPTION(out, "-global", "ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off");
	QEMU_OPTION(out, "-global", "ICH9-LPC.disable_s3=1");
	QEMU_OPTION(out, "-global", "ICH9-LPC.disable_s4=1");
}

/*
 * QEMU 7.2's parallel TCG can miss a kernel's patches to its own code, and its cmpxchg16b now and
 * then garbles the flags.
 */
void qemu_add_emulator(struct strings *out)
{
	QEMU_OPTION(out, "-accel", "tcg,thread=single,tb-size=256");
	QEMU_OPTION(out, "-cpu", "Westmere,+rdrand,-cx16");
}

static void add_processors(const struct corpoclaw_machine *machine, struct strings *out)
{
	if (machine->protection) {
		protection_add_options(machine->protection, out);
	} else if (machine->emulate) {
		qemu_add_emulator(out);
	} else {
		QEMU_OPTION(out, "-accel", "kvm");
		QEMU_OPTION(out, "-cpu", "host");
	}
	QEMU_OPTION(out, "-smp", "%" PRIu32, machine->cpus);
}

static void add_memory(const struct corpoclaw_machine *machine, struct strings *out)
{
	const char *backend = "ram";

	if (machine->save_to)
		backend = "file,mem-path=" QEMU_MEMORY ",share=on";
	else if (machine->restore_from)
		backend = "file,mem-path=" QEMU_MEMORY ",share=off";
	else if (machine->protection) /* holds only what the guest shares */
		backend = "memfd,share=on,prealloc=off";
	QEMU_OPTION(out, "-m", "%" PRIu64 "M", machine->memory_bytes >> 20);
	QEMU_OPTION(out, "-object", "memory-backend-%s,id=ram,size=%" PRIu64, backend,
	            machine->memory_bytes);
}

/* The own disk goes with the machine, unless vm_save() flushes it. */
static void add_disks(struct strings *out)
{
	QEMU_OPTION(out, "-blockdev",
	            DISK ",node-name=root,filename=" QEMU_ROOT_DISK ",read-only=on");
	QEMU_OPTION(out, "-device", "virtio-blk-pci,drive=root,num-queues=1," VIRTIO);
	QEMU_OPTION(out, "-blockdev",
	            DISK ",node-name=own,filename=" QEMU_OWN_DISK
	                 ",cache.no-flush=on,discard=unmap");
	QEMU_OPTION(out, "-device", "virtio-blk-pci,drive=own,num-queues=1,werror=report," VIRTIO);
}

static void add_further_disks(const struct corpoclaw_protection *protection, struct strings *out)
{
	for (size_t i = 0; i < count_disks(protection); i++) {
		QEMU_OPTION(out, "-blockdev",
		            DISK ",node-name=disk%zu,filename=" QEMU_FURTHER_DISK ",%s", i, i,
		            protection->disks[i]->writable ? "cache.no-flush=on" : "read-only=on");
		QEMU_OPTION(out, "-device",
		            "virtio-blk-pci,drive=disk%zu,serial=disk%zu,num-queues=1,werror="
		            "report," VIRTIO,
		            i, i);
	}
}

/* With no control queue the card filters nothing, so a clone may take any address. */
static void add_network(const uint8_t mac[static 6], struct strings *out)
{
	QEMU_OPTION(out, "-netdev", "tap,id=link,fd=%d", QEMU_FD_TAP);
	QEMU_OPTION(out, "-device",
	            "virtio-net-pci,netdev=link,mac=%02x:%02x:%02x:%02x:%02x:%02x,romfile=,"
	            "ctrl_vq=off,ctrl_rx=off,ctrl_rx_extra=off,ctrl_vlan=off,ctrl_mac_addr=off,"
	            "ctrl_guest_offloads=off,guest_announce=off," VIRTIO,
	            mac[0], mac[1], mac[2], mac[3], mac[4], mac[5]);
}

static void add_streams(struct strings *out)
{
	QEMU_OPTION(out, "-chardev", "socket,id=qmp,fd=%d", QEMU_FD_QMP);
	QEMU_OPTION(out, "-mon", "chardev=qmp,mode=control");
	QEMU_OPTION(out, "-chardev", "stdio,id=console,signal=off");
	QEMU_OPTION(out, "-serial", "chardev:console");
	QEMU_OPTION(out, "-chardev", "socket,id=channel,fd=%d", QEMU_FD_CHANNEL);
	/* Port 0 is kept for a console. */
	QEMU_OPTION(out, "-device", "virtio-serial-pci,max_ports=2," VIRTIO);
	QEMU_OPTION(out, "-device", "virtserialport,chardev=channel");
}

static void add_kernel(const struct corpoclaw_machine *machine, bool has_one_bus,
                       struct strings *out)
{
	const char *measured = machine->protection ? machine->protection->kernel_arguments : NULL;

	QEMU_OPTION(out, "-kernel", QEMU_KERNEL);
	QEMU_OPTION(out, "-initrd", QEMU_INITRAMFS);
	if (machine->protection)
		QEMU_OPTION(out, "-append", VM_PROTECTED_KERNEL_ARGUMENTS "%s%s",
		            measured ? " " : "", measured ?: "");
	else
		QEMU_OPTION(out, "-append",
		            VM_KERNEL_ARGUMENTS " reboot=a %s%s" GUEST_CHANNEL_SERIAL,
		            has_one_bus ? "pci=lastbus=0 " : "",
		            machine->emulate ? EMULATED_KERNEL_ARGUMENTS : "");
}

void qemu_command_line(const struct corpoclaw_machine *machine, const struct passthrough *devices,
                       struct strings *out)
{
	strings_add(out, xstrdup(QEMU_PROGRAM));
	add_board(out);
	/* A protected guest is never cloned, and a device reaches only the pages that it shares. */
	if (machine->protection)
		QEMU_OPTION(out, "-global", "virtio-device.iommu_platform=on");
	else
		QEMU_OPTION(out, "-device", "vmgenid,guid=auto");
	add_processors(machine, out);
	add_memory(machine, out);
	add_streams(out);
	add_network(machine->network->mac, out);
	if (machine->root_disk)
		add_disks(out);
	if (machine->protection)
		add_further_disks(machine->protection, out);
	passthrough_add_options(devices, machine->protection, out);
	if (machine->restore_from)
		QEMU_OPTION(out, "-incoming", "defer");
	else
		add_kernel(machine, !devices->count, out);
}
