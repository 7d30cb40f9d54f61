/* SPDX-License-Identifier: Apache-2.0 */
/* The guest's part: its firmware and its kernel. */
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "plugins/qemu/talk/prerequisites.h"

/*
 * OVMF describes itself in a table in its last page. An entry is its data, two bytes of length and
 * a GUID.
 */
#define TABLE_SIZE 4096
#define GUID_SIZE 16
#define GUID_SEV_METADATA "\x66\x65\x88\xdc\x4a\x98\x98\x47\xa7\x5e\x55\x85\xa7\xbf\x67\xcc"
#define GUID_SEV_HASHES "\x1f\x37\x55\x72\x3b\x3a\x04\x4b\x92\x7b\x1d\xa6\xef\xa8\xd4\x54"
#define GUID_TDX_METADATA "\x35\x65\x7a\xe4\x4a\x98\x98\x47\x86\x5e\x46\x85\xa7\xbf\x8e\xc2"
#define HASHES_ENTRY_SIZE 10 /* an address, a size and the length */

#define BZIMAGE_MAGIC "HdrS"
#define BZIMAGE_MAGIC_OFFSET 0x202
#define KERNEL_PREFIX "vmlinuz-"
#define CONFIG_SIZE_MAX (4u << 20)

static bool firmware_fits(const char *path, uint32_t kind)
{
	_cleanup_close_ int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
	char table[TABLE_SIZE];
	const char *hashes;
	uint32_t address;

	if (size < TABLE_SIZE || pread(fd, table, TABLE_SIZE, size - TABLE_SIZE) != TABLE_SIZE)
		return false;
	if (kind == CORPOCLAW_PROTECTION_TDX)
		return memmem(table, TABLE_SIZE, GUID_TDX_METADATA, GUID_SIZE);
	hashes = memmem(table + HASHES_ENTRY_SIZE, TABLE_SIZE - HASHES_ENTRY_SIZE, GUID_SEV_HASHES,
	                GUID_SIZE);
	if (!hashes)
		return false;
	/* Builds that do not check the kernel have the entry too, with no address. */
	memcpy(&address, hashes - HASHES_ENTRY_SIZE, sizeof(address));
	return address && memmem(table, TABLE_SIZE, GUID_SEV_METADATA, GUID_SIZE);
}

const char *prerequisites_firmware(const char *root, const struct corpoclaw_protection *protection)
{
	static const char *const usual[][3] = {
		{ "/usr/share/ovmf/OVMF.amdsev.fd", "/usr/share/edk2/ovmf/OVMF.amdsev.fd" },
		{ "/usr/share/ovmf/OVMF.inteltdx.fd", "/usr/share/edk2/ovmf/OVMF.inteltdx.fd" },
	};

	if (protection->firmware)
		return protection->firmware;
	for (const char *const *name = usual[protection->kind == CORPOCLAW_PROTECTION_TDX]; *name;
	     name++) {
		_cleanup_free_ char *path = xasprintf("%s%s", root, *name);

		if (access(path, F_OK) == 0)
			return *name;
	}
	return NULL;
}

static void list_firmware(const struct prerequisites *wanted)
{
	const bool is_snp = wanted->protection->kind == CORPOCLAW_PROTECTION_SNP;
	const char *name = prerequisites_firmware(wanted->root, wanted->protection);
	const char *build = is_snp ? "AmdSev" : "IntelTdx";
	_cleanup_free_ char *path = name ? xasprintf("%s%s", wanted->root, name) : NULL;

	if (!name)
		prerequisites_miss(
			wanted,
			"there is no /usr/share/ovmf/OVMF.%s.fd; install OVMF's %s build, "
			"or give the guest a firmware of its own",
			is_snp ? "amdsev" : "inteltdx", build);
	else if (!firmware_fits(path, wanted->protection->kind))
		prerequisites_miss(wanted, "the firmware %s has no %s; use OVMF's %s build", name,
		                   is_snp ? "place for the kernel's hashes under SEV-SNP"
		                          : "TDX metadata",
		                   build);
}

static bool is_bzimage(const char *path)
{
	_cleanup_close_ int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	char magic[sizeof(BZIMAGE_MAGIC)] = {};

	return fd >= 0 && pread(fd, magic, sizeof(magic) - 1, BZIMAGE_MAGIC_OFFSET) > 0 &&
	       !strcmp(magic, BZIMAGE_MAGIC);
}

/* Only a kernel that has its configuration beside it, as in /boot, can be judged. */
static void list_drivers(const struct prerequisites *wanted)
{
	static const char *const options[][7] = {
		{ "AMD_MEM_ENCRYPT", "SEV_GUEST", "TSM_REPORTS", "EFI_STUB", "DM_VERITY",
		  "KALLSYMS" },
		{ "INTEL_TDX_GUEST", "TDX_GUEST_DRIVER", "TSM_REPORTS", "EFI_STUB", "DM_VERITY",
		  "KALLSYMS" },
	};
	const char *name = basename(wanted->kernel);
	_cleanup_buffer_ struct buffer config = {}, absent = {};
	_cleanup_free_ char *path = NULL;

	if (!text_starts_with(name, KERNEL_PREFIX))
		return;
	path = xasprintf("%.*sconfig-%s", (int)(name - wanted->kernel), wanted->kernel,
	                 name + strlen(KERNEL_PREFIX));
	if (file_read(AT_FDCWD, path, CONFIG_SIZE_MAX, &config) < 0 || !config.size)
		return;
	for (const char *const *option =
	             options[wanted->protection->kind == CORPOCLAW_PROTECTION_TDX];
	     *option; option++) {
		_cleanup_free_ char *line = xasprintf("\nCONFIG_%s=", *option);

		if (!strstr(config.data, line))
			buffer_printf(&absent, " CONFIG_%s", *option);
	}
	if (absent.size)
		prerequisites_miss(
			wanted,
			"the guest's kernel %s lacks%s; use one of 6.7 or later that has all", name,
			absent.data);
}

void prerequisites_list_guest(const struct prerequisites *wanted)
{
	list_firmware(wanted);
	if (!wanted->kernel)
		return;
	if (is_bzimage(wanted->kernel))
		list_drivers(wanted);
	else
		prerequisites_miss(wanted,
		                   "the guest's kernel %s is no bzImage; OVMF starts only those",
		                   wanted->kernel);
}
