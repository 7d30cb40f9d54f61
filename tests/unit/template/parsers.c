/* SPDX-License-Identifier: Apache-2.0 */
#include <archive.h>
#include <archive_entry.h>
#include <criterion/criterion.h>
#include <elf.h>

#include "tests/fuzz/template_invariants.h"

#define PAYLOAD_AT (2 * 512 + 100)
#define LOADED 300
#define DEPENDENCIES                                                       \
	"kernel/net/virtio_net.ko.xz: kernel/b-b.ko.xz kernel/c.ko.xz\r\n" \
	"\n"                                                               \
	"kernel/b-b.ko.xz: kernel/c.ko.xz\n"                               \
	"kernel/c.ko.xz:\n"                                                \
	"kernel/a.ko: kernel/c.ko.xz\n"                                    \
	"kernel/evil.ko: ../../etc/shadow"

static struct buffer sample_elf(void)
{
	Elf64_Ehdr header = { .e_ident = { 0x7f, 'E', 'L', 'F', ELFCLASS64 },
		              .e_phoff = sizeof(header),
		              .e_phentsize = sizeof(Elf64_Phdr),
		              .e_phnum = 1,
		              .e_shoff = LOADED };
	struct buffer elf = {};

	buffer_append(&elf, &header, sizeof(header));
	buffer_append(&elf, &(Elf64_Phdr){ .p_filesz = LOADED }, sizeof(Elf64_Phdr));
	buffer_printf(&elf, "%-400s", "Linux version %s, Linux version 6.12.1+deb12-cloud (a@b)");
	return elf;
}

static struct buffer sample_image(const char *compressor, const struct buffer *elf)
{
	uint32_t offset = 100, plain_size = elf->size, length;
	struct archive_entry *entry = archive_entry_new();
	struct archive *archive = archive_write_new();
	struct buffer image = {};
	char packed[4096];
	size_t used;

	archive_entry_set_filetype(entry, AE_IFREG);
	cr_assert_eq(archive_write_add_filter_by_name(archive, compressor), ARCHIVE_OK);
	archive_write_set_format_raw(archive);
	archive_write_set_bytes_in_last_block(archive, 1);
	archive_write_open_memory(archive, packed, sizeof(packed), &used);
	archive_write_header(archive, entry);
	archive_write_data(archive, elf->data, elf->size);
	archive_write_free(archive);
	archive_entry_free(entry);

	memset(buffer_extend(&image, PAYLOAD_AT), 0, PAYLOAD_AT);
	buffer_append(&image, packed, used);
	if (strcmp(compressor, "gzip") != 0)
		buffer_append(&image, &plain_size, sizeof(plain_size));
	length = image.size - PAYLOAD_AT;
	buffer_printf(&image, "the decompressor");
	image.data[0x1f1] = 1;
	memcpy(image.data + 0x202, "HdrS\x0f\x02", 6);
	memcpy(image.data + 0x248, &offset, sizeof(offset));
	memcpy(image.data + 0x24c, &length, sizeof(length));
	return image;
}

Test(template_kernel, comes_out_of_each_compression)
{
	static const char *const compressors[] = { "gzip", "xz", "lz4", "zstd" };
	_cleanup_buffer_ struct buffer elf = sample_elf();
	_cleanup_free_ char *release = kernel_release(elf.data, elf.size);

	cr_expect_str_eq(release, "6.12.1+deb12-cloud");
	for (size_t i = 0; i < ARRAY_SIZE(compressors); i++) {
		_cleanup_buffer_ struct buffer image = sample_image(compressors[i], &elf);
		struct error err = {};

		cr_assert_eq(kernel_make_elf(&image, &err), 0, "%s: %s", compressors[i],
		             err.message);
		cr_assert_eq(image.size, elf.size);
		cr_expect_arr_eq(image.data, elf.data, elf.size);
	}
}

Test(template_kernel, says_what_is_wrong)
{
	_cleanup_buffer_ struct buffer elf = sample_elf(), image = sample_image("xz", &elf);
	struct error err;

	image.data[PAYLOAD_AT] = 'B';
	cr_expect(kernel_make_elf(&image, &err) < 0 && strstr(err.message, "gzip, xz"));
	buffer_truncate(&image, PAYLOAD_AT + 10);
	cr_expect(kernel_make_elf(&image, &err) < 0 && strstr(err.message, "cut short"));
	buffer_truncate(&image, 100);
	cr_expect(kernel_make_elf(&image, &err) < 0 && strstr(err.message, "neither"));
}

Test(template_kernel, an_elf_file_keeps_what_is_loaded)
{
	_cleanup_buffer_ struct buffer elf = sample_elf();

	cr_assert_eq(kernel_make_elf(&elf, NULL), 0);
	cr_expect_eq(elf.size, LOADED);
	cr_expect_eq(((Elf64_Ehdr *)elf.data)->e_shoff, 0);
}

Test(template_modules, load_once_and_after_what_they_need)
{
	const struct module_index index = { DEPENDENCIES, "kernel/drivers/virtio_pci.ko\n" };
	const char *const wanted[] = { "kernel/c.ko.xz", "kernel/b-b.ko.xz",
		                       "kernel/net/virtio_net.ko.xz" };
	_cleanup_(strings_free) struct strings order = {};
	struct error err;

	cr_assert_eq(modules_add(&index, "virtio_pci", &order, NULL), 0);
	cr_assert_eq(modules_add(&index, "virtio_net", &order, NULL), 0);
	cr_assert_eq(modules_add(&index, "b_b", &order, NULL), 0);
	cr_assert_eq(order.count, ARRAY_SIZE(wanted));
	for (size_t i = 0; i < order.count; i++)
		cr_expect_str_eq(order.items[i], wanted[i]);
	cr_expect_eq(modules_add(&index, "evil", &order, NULL), -EINVAL);
	cr_expect_eq(modules_choose(&index, &order, &err), -ENOENT);
	cr_expect(strstr(err.message, "virtio_mmio"));
}

/* Changes a few bytes between `from` and `to`, and sometimes cuts the end off. */
static void try_changes(const char *sample, size_t size, size_t from, size_t to,
                        const char *(*fault)(const char *data, size_t size))
{
	for (unsigned int round = 0, seed = 1; round < 2000; round++) {
		size_t kept = round % 8 ? size : 1 + rand_r(&seed) % size;
		_cleanup_free_ char *copy = memcpy(xcalloc(1, kept), sample, kept);
		const char *broken;

		for (unsigned int changes = round % 4; changes; changes--)
			copy[(from + rand_r(&seed) % (to - from)) % kept] =
				rand_r(&seed) % 2 ? (char)rand_r(&seed)
						  : sample[rand_r(&seed) % size];
		broken = fault(copy, kept);
		if (broken)
			cr_assert_fail("round %u: %s", round, broken);
	}
}

Test(template_parsers, properties_of_changed_inputs)
{
	_cleanup_buffer_ struct buffer elf = sample_elf(), image = sample_image("zstd", &elf);
	const size_t manifest = strlen(SAMPLE_MANIFEST), modules = strlen(DEPENDENCIES);

	try_changes(elf.data, elf.size, 0, 180, kernel_fault);
	try_changes(image.data, image.size, 0x1f1, 0x250, kernel_fault);
	try_changes(DEPENDENCIES, modules, 0, modules, modules_fault);
	try_changes(SAMPLE_MANIFEST, manifest, 0, manifest, manifest_fault);
	try_changes(SAMPLE_GUEST, strlen(SAMPLE_GUEST), 0, strlen(SAMPLE_GUEST), guest_fault);
	try_changes(SAMPLE_ANSWER, sizeof(SAMPLE_ANSWER), 0, sizeof(SAMPLE_ANSWER), answer_fault);
}
