/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/qemu/talk/prerequisites.h"

#include <sys/stat.h>

#include "tests/unit/plugins/scratch_host.h"

#define SNP_FIRMWARE "usr/share/ovmf/OVMF.amdsev.fd"
#define TDX_FIRMWARE "usr/share/edk2/ovmf/OVMF.inteltdx.fd"
#define QUOTE_SOCKET "var/run/tdx-qgs/qgs.socket"
#define HASHES_AT(address)                                                                         \
	address "\x00\x04\x00\x00\x1a\x00\x1f\x37\x55\x72\x3b\x3a\x04\x4b\x92\x7b\x1d\xa6\xef\xa8" \
		"\xd4\x54"
#define SEV_METADATA "\x66\x65\x88\xdc\x4a\x98\x98\x47\xa7\x5e\x55\x85\xa7\xbf\x67\xcc"
#define TDX_METADATA "\x35\x65\x7a\xe4\x4a\x98\x98\x47\x86\x5e\x46\x85\xa7\xbf\x8e\xc2"
#define COMMON_OPTIONS \
	"#\nCONFIG_TSM_REPORTS=m\nCONFIG_EFI_STUB=y\nCONFIG_DM_VERITY=m\nCONFIG_KALLSYMS=y\n"

static struct corpoclaw_protection protection;
static struct prerequisites wanted;
static struct strings reasons;

static void collect(void *context, const char *reason)
{
	strings_add(context, xstrdup(reason));
}

static void put_ending(const char *path, size_t size, const char *ending, size_t ending_size)
{
	_cleanup_free_ char *data = xcalloc(size, 1);

	memcpy(data + size - ending_size, ending, ending_size);
	host_put(path, data, size);
}

#define PUT_ENDING(path, size, ending) put_ending(path, size, ending, sizeof(ending) - 1)

/* A host that could do both, but whose KVM offers neither yet. */
static void set_up(void)
{
	scratch_enter();
	host_write("proc/cpuinfo", "flags\t: sev sev_snp tdx_host_platform\n");
	host_write("proc/sys/kernel/osrelease", "6.16.3+deb13-amd64\n");
	host_write("sys/class/iommu/ivhd0/uevent", "");
	host_write("dev/kvm", "");
	host_write("dev/sev", "");
	host_write(QUOTE_SOCKET, "");
	cr_assert(!unlink(QUOTE_SOCKET) && !mknod(QUOTE_SOCKET, S_IFSOCK, 0) &&
	          !chmod(QUOTE_SOCKET, 0666));
	PUT_ENDING(SNP_FIRMWARE, 8192, SEV_METADATA HASHES_AT("\x00\x0c\x81\x00"));
	PUT_ENDING(TDX_FIRMWARE, 8192, TDX_METADATA);
	PUT_ENDING("boot/vmlinuz-6", 0x206, "HdrS");
	host_write("boot/config-6",
	           COMMON_OPTIONS "CONFIG_AMD_MEM_ENCRYPT=y\nCONFIG_SEV_GUEST=m\n"
	                          "CONFIG_INTEL_TDX_GUEST=y\nCONFIG_TDX_GUEST_DRIVER=m\n");
	protection.kind = CORPOCLAW_PROTECTION_SNP;
	wanted = (struct prerequisites){
		.protection = &protection,
		.kernel = "boot/vmlinuz-6",
		.add = collect,
		.context = &reasons,
		.root = scratch,
		.processor = { .has_snp = true, .has_tme = true },
		.qemu_version = 1001,
		.qemu_objects = "List:\n  sev-guest\n  sev-snp-guest\n  tdx-guest\n",
	};
}

TestSuite(prerequisites, .init = set_up, .fini = scratch_remove);

/* Each step of a test takes one more thing away, which must add one reason. */
static void assert_missing(size_t count, const char *part)
{
	_cleanup_free_ char *text = NULL;
	size_t found;

	prerequisites_list(&wanted);
	found = reasons.count;
	text = lines_of(&reasons);
	reasons = (struct strings){};
	cr_assert_eq(found, count, "%s", text);
	assert_has(text, part);
}

Test(prerequisites, each_that_snp_lacks_is_named)
{
	host_write("sys/module/kvm_amd/parameters/sev_snp", "Y\n");
	assert_missing(0, "");
	host_write("sys/module/kvm_amd/parameters/sev_snp", "N\n");
	assert_missing(1, "kvm_amd.sev_snp=1");
	wanted.processor.has_snp = false;
	assert_missing(2, "the processor shows no SEV-SNP");
	host_write("proc/cpuinfo", "flags\t: sev sev_snp_not\n");
	assert_missing(3, "in the host's firmware turn on SMEE");
	host_write("proc/sys/kernel/osrelease", "6.9.12\n");
	assert_missing(4, "Linux is 6.9; hosting SEV-SNP takes 6.11");
	file_remove_tree(AT_FDCWD, "sys/class");
	assert_missing(5, "IOMMU is off");
	unlink("dev/sev");
	assert_missing(6, "no /dev/sev");
	unlink("dev/kvm");
	assert_missing(7, "no /dev/kvm");
	wanted.qemu_version = 702;
	wanted.qemu_objects = "List:\n  sev-guest\n";
	assert_missing(8, "QEMU 7.2 has no sev-snp-guest; install 9.1");
	PUT_ENDING(SNP_FIRMWARE, 8192, SEV_METADATA HASHES_AT("\x00\x00\x00\x00"));
	assert_missing(9, "no place for the kernel's hashes");
	unlink(SNP_FIRMWARE);
	assert_missing(9, "there is no /usr/share/ovmf/OVMF.amdsev.fd");
	host_write("boot/config-6",
	           COMMON_OPTIONS "CONFIG_AMD_MEM_ENCRYPT=y\n# CONFIG_SEV_GUEST is not set\n");
	assert_missing(10, "lacks CONFIG_SEV_GUEST;");
	host_write("boot/vmlinuz-6", "\177ELF");
	assert_missing(10, "is no bzImage");
}

Test(prerequisites, each_that_tdx_lacks_is_named)
{
	protection.kind = CORPOCLAW_PROTECTION_TDX;
	assert_missing(1, "kvm_intel.tdx=1 nohibernate");
	wanted.processor.has_tme = false;
	assert_missing(2, "the processor shows no TDX");
	host_write("proc/cpuinfo", "");
	assert_missing(3, "lacks tdx_host_platform");
	host_write("proc/sys/kernel/osrelease", "6.8.0-1-intel\n");
	assert_missing(4, "takes 6.16");
	host_write("sys/module/kvm_intel/parameters/tdx", "Y\n"); /* ported by its distribution */
	assert_missing(0, "");
	chmod(QUOTE_SOCKET, 0660);
	assert_missing(1, "may not connect to /" QUOTE_SOCKET);
	protection.quote_socket = "/dev/kvm";
	assert_missing(1, "no quote generation service");
	wanted.qemu_version = 0;
	assert_missing(2, "install QEMU 10.1");
	protection.firmware = "/" SNP_FIRMWARE;
	assert_missing(3, "has no TDX metadata");
	host_write("boot/config-6", COMMON_OPTIONS);
	assert_missing(4, "lacks CONFIG_INTEL_TDX_GUEST CONFIG_TDX_GUEST_DRIVER;");
}

Test(prerequisites, a_device_takes_more)
{
	host_write("sys/module/kvm_amd/parameters/sev_snp", "Y\n");
	host_write("sys/module/vfio_iommu_type1/parameters/dma_entry_limit", "65535\n");
	wanted.dma_bytes = 128 << 20;
	assert_missing(0, "");
	wanted.dma_bytes = 1 << 30;
	assert_missing(1, "dma_entry_limit to 262144");
	wanted.qemu_version = 1000;
	assert_missing(2, "takes QEMU 10.1");
}

Test(prerequisites, a_firmwares_table_may_be_anywhere_in_its_last_page_and_nowhere_else)
{
	static const char table[] = HASHES_AT("\x00\x0c\x81\x00") SEV_METADATA;
	const size_t size = sizeof(table) - 1;

	host_write("sys/module/kvm_amd/parameters/sev_snp", "Y\n");
	for (size_t at = 4096 - size; at <= 8192 - size; at += at < 4100 ? 1 : 97) {
		char firmware[8192] = {};

		memcpy(firmware + at, table, size);
		host_put(SNP_FIRMWARE, firmware, sizeof(firmware));
		assert_missing(at < 4096, "");
	}
}
