/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/qemu/talk/prerequisites.h"
#include "tests/fuzz/template_invariants.h"

#define BOOT_MAGIC_AT 0x202
#define FIRMWARE_TABLE_SIZE 4096

/* The input is laid over something valid, which a short run would not find by itself. */
static void overlay(struct buffer *out, const char *base, size_t at, const char *data, size_t size)
{
	buffer_printf(out, "%s", base);
	if (out->size < at + size)
		memset(buffer_extend(out, at + size - strlen(base)), 0, at + size - strlen(base));
	memcpy(out->data + at, data, size);
}

static void count_reason(void *count, _unused_ const char *reason)
{
	++*(int *)count;
}

/* The input starts a sealed guest's firmware table. Without room for two GUIDs it must not pass. */
static bool firmware_fault(const char *data, size_t size)
{
	_cleanup_close_ int fd = memfd_create("firmware", MFD_CLOEXEC);
	_cleanup_free_ char *path = xasprintf("/proc/self/fd/%d", fd);
	const struct corpoclaw_protection protection = { .kind = CORPOCLAW_PROTECTION_SNP,
		                                         .firmware = path };
	int reasons = 0;

	if (fd_write_all(fd, data, size) < 0 || ftruncate(fd, FIRMWARE_TABLE_SIZE) < 0)
		abort();
	prerequisites_list_guest(&(struct prerequisites){
		.root = "", .protection = &protection, .add = count_reason, .context = &reasons });
	return !reasons && size < 32;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static const char *const openings[] = { "", "-----BEGIN PRIVATE KEY-----\n", "ghp_",
		                                "sk-" };
	_cleanup_buffer_ struct buffer image = {}, manifest = {}, guest = {}, text = {};
	const char *data = (const char *)bytes + 1, *opening;

	if (!size--)
		return 0;
	opening = openings[*bytes % ARRAY_SIZE(openings)];
	overlay(&image, "", BOOT_MAGIC_AT, data, size);
	overlay(&manifest, SAMPLE_MANIFEST, *bytes, data, size);
	overlay(&guest, SAMPLE_GUEST, *bytes, data, size);
	overlay(&text, opening, strlen(opening), data, size);
	if (kernel_fault(data, size) || kernel_fault(image.data, image.size) ||
	    modules_fault(data, size) || manifest_fault(manifest.data, manifest.size) ||
	    guest_fault(guest.data, guest.size) || answer_fault(data, size) ||
	    firmware_fault(data, size) || scanner_fault(text.data, text.size, 1 + *bytes))
		abort();
	return 0;
}
