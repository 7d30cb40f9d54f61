/* SPDX-License-Identifier: Apache-2.0 */
/* What holds of a template's parsers for any input. Each gives the broken rule, or NULL. */
#pragma once

#include <sys/mman.h>

#include "agent/sandbox/confidential.h"
#include "agent/sealed/folder.h"
#include "agent/template/manifest.h"
#include "agent/template/pack/kernel.h"
#include "agent/template/pack/modules.h"
#include "agent/template/secrets.h"
#include "base/alloc.h"
#include "base/fd.h"

#define SAMPLE_VALUE "hunter2-Hunter2"
#define SAMPLE_MANIFEST                                                                            \
	"{\"version\":1,\"name\":\"t\",\"created\":\"now\",\"guest_protocol\":1,\"cpus\":2,"       \
	"\"accel\":\"tcg\",\"memory_bytes\":134217728,\"tenants\":[],"                             \
	"\"snapshot\":{\"runtime\":\"qemu\",\"vmm\":\"QEMU 7\"},"                                  \
	"\"root_disk\":{\"source\":\"/r\",\"own_disk_bytes\":16777216,\"environment\":[\"A=b\"]}," \
	"\"files\":{\"snapshot/memory\":{\"size\":1,\"sha256\":\"00\"}}}"

static inline const char *kernel_fault(const char *data, size_t size)
{
	_cleanup_free_ char *release = kernel_release(data, size);
	_cleanup_buffer_ struct buffer program = {};
	const uint8_t *start = (const uint8_t *)data;
	struct reader payload;
	size_t stripped;

	if (kernel_find_payload(data, size, &payload, NULL) == 0 &&
	    (payload.next < start || !payload.left || payload.next + payload.left > start + size))
		return "the payload is not inside the image";
	if (release && (strchr(release, '/') || *release == '.'))
		return "the release leads out of the modules' folder";
	buffer_append(&program, data, size);
	elf_strip(&program);
	stripped = program.size;
	elf_strip(&program);
	return stripped > size || program.size != stripped ? "stripping twice differs" : NULL;
}

static inline const char *modules_fault(const char *data, size_t size)
{
	_cleanup_free_ char *text = xstrndup(data, size);
	_cleanup_(strings_free) struct strings order = {};
	const struct module_index index = { text, "" };
	size_t count;

	if (modules_add(&index, "a", &order, NULL) < 0)
		return NULL;
	count = order.count;
	if (!count || modules_add(&index, "a", &order, NULL) < 0 || order.count != count)
		return "a module is loaded twice, or never";
	for (size_t i = 0; i < count; i++)
		if (*order.items[i] == '/' || strstr(order.items[i], ".."))
			return "a module is outside the folder";
	return NULL;
}

static inline const char *manifest_fault(const char *data, size_t size)
{
	_cleanup_(manifest_free) struct manifest manifest;
	struct error err = {};
	const char *path;
	json_t *file;

	if (manifest_parse(data, size, &manifest, &err) < 0)
		return *err.message && !manifest.json ? NULL : "a refusal has no reason";
	if (!manifest.cpus || manifest.memory_bytes < TEMPLATE_MEMORY_MIN ||
	    !manifest.runtime != !manifest.vmm)
		return "the machine cannot be";
	json_object_foreach(manifest.files, path, file)
		if (*path == '/' || *path == '.' || strstr(path, "/."))
			return "a file is outside the template";
	return NULL;
}

#define SAMPLE_GUEST                                                                 \
	"{\"version\":1,\"platform\":\"snp\",\"cpus\":2,\"memory_bytes\":268435456," \
	"\"command_line\":\"" VM_PROTECTED_KERNEL_ARGUMENTS " sealed_root=1:ab\"}"

static inline const char *guest_fault(const char *data, size_t size)
{
	json_auto_t *json = NULL;
	struct sealed_guest guest;
	struct error err;

	if (sealed_guest_parse(data, size, &json, &guest, &err) < 0)
		return NULL;
	if (strcmp(guest.platform, "snp") != 0 && strcmp(guest.platform, "tdx") != 0)
		return "a guest of no known platform";
	if (!guest.cpus || guest.cpus > TEMPLATE_CPUS_MAX ||
	    guest.memory_bytes > TEMPLATE_BYTES_MAX)
		return "a guest past the limits";
	if (!sealed_own_arguments(guest.command_line) || strpbrk(guest.command_line, "\n\033"))
		return "a command line that no build writes";
	return NULL;
}

/* Its size, the platform SNP and a report of three bytes. */
#define SAMPLE_ANSWER "\7\0\0\0\10\1\22\3abc"

/* What a sealed guest answers to its challenge. */
static inline const char *answer_fault(const char *data, size_t size)
{
	_cleanup_close_ int line = memfd_create("line", MFD_CLOEXEC);
	Attest__Evidence *evidence;
	uint32_t claimed;
	bool fits;

	if (fd_write_all(line, data, size) < 0 || lseek(line, 0, SEEK_SET) < 0)
		abort();
	evidence = challenge_read_evidence(line);
	if (!evidence)
		return NULL;
	memcpy(&claimed, data, sizeof(claimed));
	fits = evidence->report.len <= claimed &&
	       lseek(line, 0, SEEK_CUR) == (off_t)sizeof(claimed) + claimed;
	attest__evidence__free_unpacked(evidence, NULL);
	return fits ? NULL : "evidence from outside its frame";
}

static inline void scan_in_pieces(struct scanner *scanner, const char *data, size_t size,
                                  size_t piece)
{
	scanner_learn(scanner, "DB_PASSWORD=" SAMPLE_VALUE);
	for (size_t at = 0; at < size; at += piece)
		scanner_feed(scanner, at, data + at, MIN(piece, size - at));
	scanner_finish(scanner);
}

static inline const char *scanner_fault(const char *data, size_t size, size_t piece)
{
	_cleanup_(scanner_free) struct scanner whole = {}, cut = {};

	scan_in_pieces(&whole, data, size, size);
	scan_in_pieces(&cut, data, size, piece);
	if (whole.count != cut.count)
		return "the number of findings depends on the pieces";
	for (size_t i = 0; whole.count < SECRET_FINDINGS_MAX && i < whole.count; i++) {
		size_t j = 0;

		while (j < cut.count && strcmp(cut.findings[j].id, whole.findings[i].id) != 0)
			j++;
		if (j == cut.count || cut.findings[j].offset != whole.findings[i].offset ||
		    whole.findings[i].offset >= size)
			return "a finding depends on the pieces";
	}
	return NULL;
}
