/* SPDX-License-Identifier: Apache-2.0 */
/* The host's part: its processor, firmware, kernel, QEMU and quote service. */
#include "plugins/qemu/talk/prerequisites.h"

#include <glob.h>
#include <inttypes.h>
#include <stdarg.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "plugins/oci/program.h"
#include "plugins/qemu/talk/command_line.h"

#define USUAL_QUOTE_SOCKET "/var/run/tdx-qgs/qgs.socket"
#define DMA_LIMIT "/sys/module/vfio_iommu_type1/parameters/dma_entry_limit"
#define QEMU_SHARES_WITH_DEVICES 1001
#define TEXT_MAX (64u << 10) /* of /proc/cpuinfo, the first processor is enough */
#define PAGE 4096

#define VERSION_PARTS(version) (version) / 100, (version) % 100

static const struct platform {
	const char *name, *processor, *cpu_flag, *settings;
	const char *module, *parameter, *arguments, *object;
	int oldest_linux, oldest_qemu;
} platforms[] = {
	[CORPOCLAW_PROTECTION_SNP] = {
		.name = "SEV-SNP",
		.processor = "an AMD EPYC 7003 or later",
		.cpu_flag = "sev_snp",
		.settings = "SMEE, SEV-SNP and SNP memory coverage, and allow SEV-ES ASIDs",
		.module = "kvm_amd",
		.parameter = "sev_snp",
		.arguments = "kvm_amd.sev_snp=1",
		.object = "sev-snp-guest",
		.oldest_linux = 611,
		.oldest_qemu = 901,
	},
	[CORPOCLAW_PROTECTION_TDX] = {
		.name = "TDX",
		.processor = "a 5th generation Intel Xeon or later",
		.cpu_flag = "tdx_host_platform",
		.settings = "TME, TME-MT, TDX, the SEAM loader and SGX",
		.module = "kvm_intel",
		.parameter = "tdx",
		.arguments = "kvm_intel.tdx=1 nohibernate",
		.object = "tdx-guest",
		.oldest_linux = 616,
		.oldest_qemu = 1001,
	},
};

void prerequisites_miss(const struct prerequisites *wanted, const char *format, ...)
{
	char reason[CORPOCLAW_MESSAGE_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	wanted->add(wanted->context, reason);
}

/* The start of the file; empty if it is not there. The caller frees it. */
static char *read_text(const struct prerequisites *wanted, const char *name)
{
	_cleanup_free_ char *path = xasprintf("%s%s", wanted->root, name);
	_cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
	char *text = xcalloc(TEXT_MAX + 1, 1);
	ssize_t size;

	for (size_t used = 0; fd >= 0 && (size = read(fd, text + used, TEXT_MAX - used)) > 0;)
		used += size;
	return text;
}

static bool exists(const struct prerequisites *wanted, const char *pattern)
{
	_cleanup_free_ char *path = xasprintf("%s%s", wanted->root, pattern);
	glob_t found = {};
	bool any = glob(path, 0, NULL, &found) == 0;

	globfree(&found);
	return any;
}

static bool has_word(const char *text, const char *word)
{
	for (const char *at = text; (at = strstr(at, word)); at++)
		if (at > text && at[-1] == ' ' && strchr(" \n", at[strlen(word)]))
			return true;
	return false;
}

/* Of the first number in the text. */
static int version_in(const char *text)
{
	char *end;
	unsigned long major = strtoul(text + strcspn(text, "0123456789"), &end, 10);
	unsigned long minor = *end == '.' ? strtoul(end + 1, NULL, 10) : 0;

	return (int)(100 * MIN(major, 999UL) + MIN(minor, 99UL));
}

/* Distributions port these to older kernels, so where KVM says yes, nothing else is asked. */
static void list_kernel(const struct prerequisites *wanted, const struct platform *platform)
{
	_cleanup_free_ char *path =
		xasprintf("/sys/module/%s/parameters/%s", platform->module, platform->parameter);
	_cleanup_free_ char *parameter = read_text(wanted, path);
	_cleanup_free_ char *cpuinfo = read_text(wanted, "/proc/cpuinfo");
	_cleanup_free_ char *release = read_text(wanted, "/proc/sys/kernel/osrelease");
	const bool is_snp = wanted->protection->kind == CORPOCLAW_PROTECTION_SNP;

	if (*parameter == 'Y' || *parameter == '1')
		return;
	if (!(is_snp ? wanted->processor.has_snp : wanted->processor.has_tme))
		prerequisites_miss(wanted, "the processor shows no %s; it takes %s, on bare metal",
		                   platform->name, platform->processor);
	if (!has_word(cpuinfo, platform->cpu_flag))
		prerequisites_miss(wanted,
		                   "/proc/cpuinfo lacks %s; in the host's firmware turn on %s",
		                   platform->cpu_flag, platform->settings);
	if (version_in(release) < platform->oldest_linux)
		prerequisites_miss(wanted, "Linux is %d.%d; hosting %s takes %d.%d",
		                   VERSION_PARTS(version_in(release)), platform->name,
		                   VERSION_PARTS(platform->oldest_linux));
	if (is_snp && !exists(wanted, "/sys/class/iommu/ivhd*"))
		prerequisites_miss(wanted,
		                   "the AMD IOMMU is off; turn it on in the host's firmware, "
		                   "and boot without iommu=pt");
	prerequisites_miss(wanted, "KVM does not offer %s; load %s, and boot with %s",
	                   platform->name, platform->module, platform->arguments);
}

static void list_qemu(const struct prerequisites *wanted, const struct platform *platform)
{
	if (!wanted->qemu_version)
		prerequisites_miss(wanted,
		                   QEMU_PROGRAM " does not run; install QEMU %d.%d or later",
		                   VERSION_PARTS(platform->oldest_qemu));
	else if (!has_word(wanted->qemu_objects, platform->object))
		prerequisites_miss(wanted,
		                   "QEMU %d.%d has no %s; install %d.%d or later, built with it",
		                   VERSION_PARTS(wanted->qemu_version), platform->object,
		                   VERSION_PARTS(platform->oldest_qemu));
}

/* QEMU maps each page that the guest shares with a device by itself. */
static void list_for_devices(const struct prerequisites *wanted)
{
	_cleanup_free_ char *limit = read_text(wanted, DMA_LIMIT);

	if (wanted->qemu_version < QEMU_SHARES_WITH_DEVICES)
		prerequisites_miss(wanted, "a PCI device in a confidential guest takes QEMU %d.%d",
		                   VERSION_PARTS(QEMU_SHARES_WITH_DEVICES));
	if (strtoull(limit, NULL, 10) < wanted->dma_bytes / PAGE)
		prerequisites_miss(wanted,
		                   "VFIO allows too few mappings for this guest's memory; set "
		                   "vfio_iommu_type1.dma_entry_limit to %" PRIu64 " or more",
		                   wanted->dma_bytes / PAGE);
}

const char *prerequisites_quote_socket(const struct corpoclaw_protection *protection)
{
	return protection->quote_socket ?: USUAL_QUOTE_SOCKET;
}

static void list_quote_service(const struct prerequisites *wanted)
{
	const char *name = prerequisites_quote_socket(wanted->protection);
	_cleanup_free_ char *path = xasprintf("%s%s", wanted->root, name);
	struct stat status;

	if (stat(path, &status) < 0 || !S_ISSOCK(status.st_mode))
		prerequisites_miss(wanted,
		                   "no quote generation service has the socket %s; run Intel's qgs "
		                   "without a vsock port",
		                   name);
	else if (!(status.st_mode & (status.st_gid == CORPOCLAW_VMM_GROUP ? S_IWGRP : S_IWOTH)))
		prerequisites_miss(wanted,
		                   "a VMM may not connect to %s; let the group %u write to it",
		                   name, CORPOCLAW_VMM_GROUP);
}

void prerequisites_list(const struct prerequisites *wanted)
{
	const uint32_t kind = wanted->protection->kind;

	if (kind >= ARRAY_SIZE(platforms) || !platforms[kind].name) {
		prerequisites_miss(wanted, "the qemu runtime knows no protection %" PRIu32, kind);
		return;
	}
	list_kernel(wanted, &platforms[kind]);
	if (!exists(wanted, "/dev/kvm"))
		prerequisites_miss(wanted, "there is no /dev/kvm; turn on virtualization");
	if (kind == CORPOCLAW_PROTECTION_TDX)
		list_quote_service(wanted);
	else if (!exists(wanted, "/dev/sev"))
		prerequisites_miss(wanted,
		                   "there is no /dev/sev; load ccp, with AMD's SEV firmware");
	list_qemu(wanted, &platforms[kind]);
	if (wanted->dma_bytes)
		list_for_devices(wanted);
	prerequisites_list_guest(wanted);
}

void prerequisites_list_here(struct prerequisites *wanted)
{
	_cleanup_free_ char *program = program_find(QEMU_PROGRAM);
	_cleanup_buffer_ struct buffer version = {}, objects = {};

	wanted->root = "";
	wanted->processor = processor_read();
	if (program && !program_ask((const char *[]){ program, "--version", NULL }, &version) &&
	    !program_ask((const char *[]){ program, "-object", "help", NULL }, &objects))
		wanted->qemu_version = version_in(version.data);
	wanted->qemu_objects = objects.data ?: "";
	prerequisites_list(wanted);
	wanted->qemu_objects = NULL;
}
