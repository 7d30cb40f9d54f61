/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Drives QEMU's `edu` device through uio_pci_generic. It prints the device's id. With an argument,
 * as root, it has the device copy that text, and then read from where the guest has no memory.
 */
#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 4096
#define PCI_COMMAND 4
#define MEMORY_AND_MASTER 6
#define DEVICE_BUFFER 0x40000
#define TEXT_SIZE 64
#define NOT_THE_GUESTS 0x60000000

enum {
	SOURCE = 0x80 / 8,
	TARGET,
	COUNT,
	COMMAND
};
enum {
	RUN = 1,
	TO_MEMORY = 2
};

static void copy(volatile uint64_t *registers, uint64_t source, uint64_t target)
{
	registers[SOURCE] = source;
	registers[TARGET] = target;
	registers[COUNT] = TEXT_SIZE;
	registers[COMMAND] = RUN | (source == DEVICE_BUFFER ? TO_MEMORY : 0);
	while (registers[COMMAND] & RUN)
		usleep(50000);
}

static uint64_t physical_address(const void *page)
{
	int map = open("/proc/self/pagemap", O_RDONLY);
	uint64_t entry;

	if (pread(map, &entry, sizeof(entry), (off_t)((uintptr_t)page / PAGE * sizeof(entry))) <= 0)
		err(1, "pagemap");
	return (entry & ((UINT64_C(1) << 55) - 1)) * PAGE;
}

int main(int argc, char **argv)
{
	static _Alignas(PAGE) char page[PAGE];
	void *registers =
		mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, open("/dev/uio0", O_RDWR), 0);
	uint64_t address;

	if (registers == MAP_FAILED)
		err(1, "/dev/uio0");
	if (argc == 1)
		return printf("%08x\n", *(volatile uint32_t *)registers) < 0;
	if (pwrite(open("/sys/class/uio/uio0/device/config", O_WRONLY),
	           &(char){ MEMORY_AND_MASTER }, 1, PCI_COMMAND) != 1)
		err(1, "config");
	snprintf(page, TEXT_SIZE, "%s", argv[1]);
	address = physical_address(page);
	copy(registers, address, DEVICE_BUFFER);
	copy(registers, DEVICE_BUFFER, address + TEXT_SIZE);
	copy(registers, NOT_THE_GUESTS, DEVICE_BUFFER);
	__sync_synchronize();
	return puts(page + TEXT_SIZE) < 0;
}
