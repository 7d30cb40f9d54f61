/* SPDX-License-Identifier: Apache-2.0 */
#include "tests/fuzz/template_invariants.h"

#define BOOT_MAGIC_AT 0x202

/* The input is laid over something valid, which a short run would not find by itself. */
static void overlay(struct buffer *out, const char *base, size_t at, const char *data, size_t size)
{
	buffer_printf(out, "%s", base);
	if (out->size < at + size)
		memset(buffer_extend(out, at + size - strlen(base)), 0, at + size - strlen(base));
	memcpy(out->data + at, data, size);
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
	    scanner_fault(text.data, text.size, 1 + *bytes))
		abort();
	return 0;
}
