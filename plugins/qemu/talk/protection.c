/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/qemu/talk/protection.h"

#include <openssl/evp.h>

#include "base/alloc.h"
#include "plugins/qemu/talk/command_line.h"
#include "plugins/qemu/talk/prerequisites.h"

#define OBJECT_ID "protection"
#define QUOTE_SOCKET "/quote.sock"
#define MRCONFIGID_SIZE 48
/* SMT is allowed, and bit 17 must be set. There is no debugging and no migration agent. */
#define SNP_POLICY 0x30000
#define TDX_DEBUG 1

#define PROPERTY(path, name)                                                                 \
	"{\"execute\":\"qom-get\",\"arguments\":{\"path\":\"" path "\",\"property\":\"" name \
	"\"}}\n"

static void join_reason(void *reasons, const char *reason)
{
	buffer_printf(reasons, "%s%s", ((struct buffer *)reasons)->size ? ". Also, " : "", reason);
}

int protection_check(const struct corpoclaw_machine *machine, struct error *err)
{
	_cleanup_buffer_ struct buffer reasons = {};
	struct prerequisites wanted = { .protection = machine->protection,
		                        .kernel = machine->kernel,
		                        .add = join_reason,
		                        .context = &reasons };

	if (machine->emulate)
		return error_set(err, EOPNOTSUPP,
		                 "a confidential guest cannot be emulated; leave out --accel tcg");
	if (machine->pci_devices && *machine->pci_devices)
		wanted.dma_bytes = machine->memory_bytes;
	prerequisites_list_here(&wanted);
	if (!reasons.size)
		return 0;
	return error_set(err, EOPNOTSUPP,
	                 "this host cannot start a confidential guest, and no plain one is started "
	                 "in its place: %s",
	                 reasons.data);
}

/* The launch measurement covers the processor's signature, so every host shows the same model. */
static void add_snp(const char *host_data, struct strings *out)
{
	QEMU_OPTION(out, "-cpu", "EPYC-v4,host-phys-bits=on");
	QEMU_OPTION(out, "-object",
	            "{\"qom-type\":\"sev-snp-guest\",\"id\":\"" OBJECT_ID "\",\"cbitpos\":%u,"
	            "\"reduced-phys-bits\":1,\"kernel-hashes\":true,\"policy\":%d,"
	            "\"host-data\":\"%s\"}",
	            processor_read().encryption_bit, SNP_POLICY, host_data);
}

static void add_tdx(const char *mrconfigid, struct strings *out)
{
	QEMU_OPTION(out, "-cpu", "host");
	QEMU_OPTION(out, "-machine", "kernel-irqchip=split");
	QEMU_OPTION(out, "-object",
	            "{\"qom-type\":\"tdx-guest\",\"id\":\"" OBJECT_ID "\",\"sept-ve-disable\":true,"
	            "\"mrconfigid\":\"%s\",\"quote-generation-socket\":"
	            "{\"type\":\"unix\",\"path\":\"" QUOTE_SOCKET "\"}}",
	            mrconfigid);
}

void protection_add_options(const struct corpoclaw_protection *protection, struct strings *out)
{
	const bool is_snp = protection->kind == CORPOCLAW_PROTECTION_SNP;
	uint8_t data[MRCONFIGID_SIZE] = {};
	char encoded[MRCONFIGID_SIZE / 3 * 4 + 1];

	memcpy(data, protection->host_data, CORPOCLAW_HOST_DATA_SIZE);
	EVP_EncodeBlock((uint8_t *)encoded, data, is_snp ? CORPOCLAW_HOST_DATA_SIZE : sizeof(data));
	QEMU_OPTION(out, "-accel", "kvm");
	QEMU_OPTION(out, "-bios", QEMU_UEFI);
	QEMU_OPTION(out, "-machine", "confidential-guest-support=" OBJECT_ID);
	(is_snp ? add_snp : add_tdx)(encoded, out);
}

void protection_add_files(const struct corpoclaw_protection *protection, struct jail_files *files)
{
	jail_files_add(files, "/dev/kvm", "/dev/kvm", JAIL_DEVICE);
	jail_files_add(files, prerequisites_firmware("", protection), QEMU_UEFI, JAIL_READ);
	if (protection->kind == CORPOCLAW_PROTECTION_SNP)
		jail_files_add(files, "/dev/sev", "/dev/sev", JAIL_DEVICE);
	else
		jail_files_add(files, prerequisites_quote_socket(protection), QUOTE_SOCKET,
		               JAIL_READ);
}

static bool is_text(const json_t *value, const char *text)
{
	return !strcmp(json_string_value(value) ?: "", text);
}

static int deny(const char *what, struct error *err)
{
	return error_set(err, EPROTO, "QEMU does not confirm %s, so the guest was not started",
	                 what);
}

static int confirm_snp(struct qmp *qmp, struct error *err)
{
	json_auto_t *sev = NULL;
	int r = qmp_ask(qmp, "{\"execute\":\"query-sev\"}\n", &sev, err);

	if (r < 0)
		return r;
	if (!json_is_true(json_object_get(sev, "enabled")) ||
	    !is_text(json_object_get(sev, "sev-type"), "sev-snp"))
		return deny("that SEV-SNP is on", err);
	if (json_integer_value(json_object_get(sev, "snp-policy")) != SNP_POLICY)
		return deny("the SEV-SNP policy", err);
	return 0;
}

/* There is no query for TDX. QEMU ends if its machine has such an object and KVM refuses it. */
static int confirm_tdx(struct qmp *qmp, struct error *err)
{
	json_auto_t *type = NULL, *attributes = NULL;
	int r = qmp_ask(qmp, PROPERTY("/objects/" OBJECT_ID, "type"), &type, err)
	                ?: qmp_ask(qmp, PROPERTY("/objects/" OBJECT_ID, "attributes"), &attributes,
	                           err);

	if (r < 0)
		return r;
	if (!is_text(type, "tdx-guest"))
		return deny("that TDX is on", err);
	if (!json_is_integer(attributes) || (json_integer_value(attributes) & TDX_DEBUG))
		return deny("that debugging is off", err);
	return 0;
}

int protection_confirm(const struct corpoclaw_protection *protection, struct qmp *qmp,
                       struct error *err)
{
	json_auto_t *link = NULL;
	int r = qmp_ask(qmp, PROPERTY("/machine", "confidential-guest-support"), &link, err);

	if (r < 0)
		return r;
	if (!is_text(link, "/objects/" OBJECT_ID))
		return deny("that its machine is protected", err);
	return (protection->kind == CORPOCLAW_PROTECTION_SNP ? confirm_snp : confirm_tdx)(qmp, err);
}
