/* SPDX-License-Identifier: Apache-2.0 */
/*
 * pack-kernel KERNEL LIB_DIR [sealed]: writes a guest's kernel and initramfs into the current
 * folder. It is a program of its own so that no start of a sandbox pays for loading libarchive.
 */
#include <archive.h>
#include <archive_entry.h>
#include <libgen.h>
#include <sys/sysmacros.h>

#include "agent/template/layout.h"
#include "agent/template/pack/kernel.h"
#include "agent/template/pack/modules.h"
#include "base/alloc.h"
#include "base/file.h"
#include "schemas/guest_protocol.h"

DEFINE_CLEANUP(struct archive *, archive_write_free)
DEFINE_CLEANUP(struct archive_entry *, archive_entry_free)

static int read_input(const char *folder, const char *name, struct buffer *out, struct error *err)
{
	_cleanup_free_ char *path = xasprintf("%s/%s", folder, name);
	int r = file_read(AT_FDCWD, path, PACK_FILE_MAX, out);

	buffer_extend(out, 0);
	return r < 0 ? error_errno(err, r, "cannot read %s", path) : 0;
}

static int archive_failed(struct archive *archive, struct error *err)
{
	return error_errno(err, archive_errno(archive), "cannot write the initramfs");
}

/* With no owner and no time, so that the same inputs give the same bytes. */
static int add(struct archive *archive, const char *path, mode_t mode, const struct buffer *data,
               struct error *err)
{
	_cleanup_(archive_entry_freep) struct archive_entry *entry = archive_entry_new();

	archive_entry_set_pathname(entry, path + 1);
	archive_entry_set_mode(entry, mode);
	archive_entry_set_nlink(entry, 1);
	archive_entry_set_size(entry, data ? (la_int64_t)data->size : 0);
	if (S_ISCHR(mode))
		archive_entry_set_rdev(entry, makedev(5, 1)); /* the console is the only device */
	if (archive_write_header(archive, entry) != ARCHIVE_OK ||
	    (data && archive_write_data(archive, data->data, data->size) < 0))
		return archive_failed(archive, err);
	return 0;
}

static int add_program(struct archive *archive, const char *lib_dir, const char *name,
                       const char *path, struct error *err)
{
	_cleanup_buffer_ struct buffer program = {};
	int r = read_input(lib_dir, name, &program, err);

	if (r < 0)
		return r;
	elf_strip(&program);
	return add(archive, path, S_IFREG | 0755, &program, err);
}

static int add_module(struct archive *archive, const char *folder, const char *path, size_t place,
                      struct error *err)
{
	_cleanup_buffer_ struct buffer packed = {}, plain = {};
	_cleanup_free_ char *name = module_name(path);
	_cleanup_free_ char *inside = xasprintf(GUEST_MODULES "/%03zu-%s.ko", place, name);
	int r = read_input(folder, path, &packed, err);

	if (r < 0)
		return r;
	if (elf_has_magic(packed.data, packed.size))
		return add(archive, inside, S_IFREG | 0644, &packed, err);
	r = stream_expand(packed.data, packed.size, &plain, err);
	if (r < 0)
		return error_wrap(err, r, "%s/%s", folder, path);
	return add(archive, inside, S_IFREG | 0644, &plain, err);
}

static int add_modules(struct archive *archive, const char *folder, bool sealed, struct error *err)
{
	_cleanup_buffer_ struct buffer dependencies = {}, built_in = {};
	_cleanup_(strings_free) struct strings order = {};
	int r = read_input(folder, "modules.dep", &dependencies, err)
	                ?: read_input(folder, "modules.builtin", &built_in, err);

	if (r < 0)
		return r;
	r = (sealed ? modules_choose_sealed : modules_choose)(
		&(struct module_index){ dependencies.data, built_in.data }, &order, err);
	if (r < 0)
		return error_wrap(err, r, "%s", folder);
	for (size_t i = 0; !r && i < order.count; i++)
		r = add_module(archive, folder, order.items[i], i, err);
	return r;
}

static int write_initramfs(const char *modules, const char *lib_dir, bool sealed, struct error *err)
{
	static const char *const folders[] = { "/dev", "/proc", "/sys", GUEST_MODULES };
	static const char *const programs[] = { KIT_PROGRAMS };
	static const char *const places[] = { GUEST_INIT, GUEST_SANDBOX_INIT, GUEST_SENSOR };
	_cleanup_(archive_write_freep) struct archive *archive = archive_write_new();
	int r = 0;

	if (archive_write_set_format_cpio_newc(archive) != ARCHIVE_OK ||
	    archive_write_open_filename(archive, FILE_INITRAMFS) != ARCHIVE_OK)
		return archive_failed(archive, err);
	for (size_t i = 0; !r && i < ARRAY_SIZE(folders); i++)
		r = add(archive, folders[i], S_IFDIR | 0755, NULL, err);
	r = r ?: add(archive, "/dev/console", S_IFCHR | 0600, NULL, err);
	r = r ?: add_modules(archive, modules, sealed, err);
	if (!r && sealed)
		r = add_program(archive, lib_dir, KIT_SEALED_INIT, GUEST_INIT, err);
	for (size_t i = 0; !r && !sealed && i < ARRAY_SIZE(programs); i++)
		r = add_program(archive, lib_dir, programs[i], places[i], err);
	if (!r && archive_write_close(archive) != ARCHIVE_OK)
		return archive_failed(archive, err);
	return r;
}

/* Beside the kernel's boot/, as a package unpacks; in its own folder; or installed. */
static char *find_modules(const char *kernel, const char *release)
{
	_cleanup_free_ char *copy = xstrdup(kernel);
	_cleanup_(strings_free) struct strings places = {};
	const char *home = dirname(copy);

	strings_add(&places, xasprintf("%s/../lib/modules/%s", home, release));
	strings_add(&places, xasprintf("%s/../usr/lib/modules/%s", home, release));
	strings_add(&places, xstrdup(home));
	strings_add(&places, xasprintf("/lib/modules/%s", release));
	for (size_t i = 0; i < places.count; i++) {
		_cleanup_free_ char *list = xasprintf("%s/modules.builtin", places.items[i]);

		if (access(list, F_OK) == 0)
			return xstrdup(places.items[i]);
	}
	return NULL;
}

static int pack(const char *kernel, const char *lib_dir, bool sealed, struct error *err)
{
	_cleanup_free_ char *release = NULL, *modules = NULL;
	_cleanup_buffer_ struct buffer image = {}, packed = {};
	int r = file_read(AT_FDCWD, kernel, PACK_FILE_MAX, &image);

	if (r < 0)
		return error_errno(err, r, "cannot read the kernel %s", kernel);
	/* Firmware loads a confidential guest's kernel, and measures it as it is shipped. */
	if (sealed && (!image.size || elf_has_magic(image.data, image.size)))
		return error_set(err, EINVAL,
		                 "a confidential guest needs a bzImage, and %s is none", kernel);
	if (sealed)
		buffer_append(&packed, image.data, image.size);
	r = kernel_make_elf(&image, err);
	if (r < 0)
		return error_wrap(err, r, "cannot use the kernel %s", kernel);
	release = kernel_release(image.data, image.size);
	if (!release)
		return error_set(err, EINVAL, "%s is not a Linux kernel", kernel);
	modules = find_modules(kernel, release);
	if (!modules)
		return error_set(err, ENOENT,
		                 "the kernel %s has no modules; put them in ../lib/modules/%s, "
		                 "seen from its folder",
		                 kernel, release);
	r = file_replace(AT_FDCWD, FILE_KERNEL, sealed ? packed.data : image.data,
	                 sealed ? packed.size : image.size, sealed ? 0644 : 0400, false);
	if (r < 0)
		return error_errno(err, r, "cannot write the kernel");
	return write_initramfs(modules, lib_dir, sealed, err);
}

int main(int argc, char **argv)
{
	struct error err = { "usage: pack-kernel KERNEL LIB_DIR [" KIT_SEALED "]" };
	bool sealed = argc == 4 && !strcmp(argv[3], KIT_SEALED);

	if ((argc == 3 || sealed) && pack(argv[1], argv[2], sealed, &err) == 0)
		return EXIT_SUCCESS;
	fprintf(stderr, "%s\n", err.message);
	return EXIT_FAILURE;
}
