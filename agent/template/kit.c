/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/template/kit.h"

#include "agent/daemon/config.h"
#include "agent/image/child.h"
#include "agent/template/contents.h"
#include "agent/template/layout.h"
#include "agent/template/template.h"
#include "agent/workspace/tree.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

#define SHIPPED_KERNELS "../../share/corpoclaw/kernel/boot"
#define KERNEL_PREFIX "vmlinuz-"
#define KIT_DRAFT "draft"

static char *newest_kernel(const char *folder)
{
	_cleanup_close_ int dir = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_cleanup_strings_ struct strings names = {};
	const char *newest = NULL;

	if (dir < 0 || tree_list(dir, &names) < 0)
		return NULL;
	for (size_t i = 0; i < names.count; i++) {
		const char *name = names.items[i];

		if ((text_starts_with(name, KERNEL_PREFIX) || text_starts_with(name, "vmlinux-")) &&
		    (!newest || strverscmp(name, newest) > 0))
			newest = name;
	}
	return newest ? path_join(folder, newest) : NULL;
}

int kit_choose_kernel(const char *lib_dir, const char *configured, char **path, struct error *err)
{
	_cleanup_free_ char *shipped = path_join(lib_dir, SHIPPED_KERNELS);

	if (*configured) {
		*path = realpath(configured, NULL);
		return *path ? 0 : error_errno(err, errno, "cannot use vm.kernel, %s", configured);
	}
	*path = newest_kernel(shipped) ?: newest_kernel("/boot");
	if (*path)
		return 0;
	return error_set(err, ENOENT,
	                 "there is no kernel for a guest in %s or in /boot; install the package "
	                 "corpoclaw-kernel, run scripts/setup in a checkout, or set vm.kernel",
	                 shipped);
}

int kit_find_kernel(const char *lib_dir, char **path, struct error *err)
{
	_cleanup_(config_free) struct config config = {};
	struct error for_the_agent_to_report;

	config_load(NULL, &config, &for_the_agent_to_report);
	return kit_choose_kernel(lib_dir, config.vm_kernel ?: "", path, err);
}

/* `kind` may be NULL. */
static int pack(const char *kernel, const char *lib_dir, const char *kind, int dir,
                struct error *err)
{
	_cleanup_free_ char *packer = path_join(lib_dir, KIT_PACKER);
	_cleanup_buffer_ struct buffer output = {};
	struct image_child child;
	int r = image_child_fork(&child, dir, (int[]){ -1, -1 }, err);

	if (r == 0) {
		execve(packer,
		       (char *const *)(const char *[]){ packer, kernel, lib_dir, kind, NULL },
		       (char *[]){ NULL });
		image_child_fail("start " KIT_PACKER);
	}
	return r < 0 ? r : image_child_finish(&child, KIT_PACKER, &output, err);
}

int kit_make(const char *kernel, const char *lib_dir, int dir, struct error *err)
{
	return pack(kernel, lib_dir, NULL, dir, err)
	               ?: file_seal(dir, FILE_KERNEL, err) ?: file_seal(dir, FILE_INITRAMFS, err);
}

int kit_make_sealed(const char *kernel, const char *lib_dir, int dir, struct error *err)
{
	return pack(kernel, lib_dir, KIT_SEALED, dir, err);
}

/* One that is missing counts as such, and the packer is the one to say so. */
static void add_input(struct buffer *identity, const char *folder, const char *name)
{
	_cleanup_free_ char *path = path_join(folder, name);
	struct stat status = {};

	stat(path, &status);
	contents_describe(identity, &status);
}

static struct hash_text identify_inputs(const char *kernel, const char *lib_dir)
{
	static const char *const programs[] = { KIT_PACKER, KIT_PROGRAMS };
	_cleanup_free_ char *boot = path_parent(kernel);
	_cleanup_free_ char *modules = xasprintf("../lib/modules/%s/modules.dep",
	                                         (strchr(path_name(kernel), '-') ?: "-") + 1);
	_cleanup_buffer_ struct buffer identity = {};
	struct hash hash;

	add_input(&identity, boot, path_name(kernel));
	add_input(&identity, boot, modules);
	for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
		add_input(&identity, lib_dir, programs[i]);
	hash = hash_of_bytes(identity.data, identity.size);
	return hash_hex(&hash);
}

static int make_entry(int cache, const char *name, const char *kernel, const char *lib_dir,
                      struct error *err)
{
	_cleanup_close_ int dir = -1;
	int r;

	folder_sweep(cache, (const char *[]){ NULL });
	dir = mkdirat(cache, KIT_DRAFT, 0700) < 0 ? -errno : tree_open_folder(cache, KIT_DRAFT);
	if (dir < 0)
		return error_errno(err, dir, "cannot make a folder for the guest's kernel");
	r = kit_make(kernel, lib_dir, dir, err);
	if (!r && renameat(cache, KIT_DRAFT, cache, name) < 0)
		r = error_errno(err, errno, "cannot store the guest's kernel");
	if (r < 0)
		file_remove_tree(cache, KIT_DRAFT);
	return r;
}

int kit_hold(const char *state_dir, const char *kernel, const char *lib_dir,
             struct held_folder *out, struct error *err)
{
	struct hash_text name = identify_inputs(kernel, lib_dir);
	_cleanup_free_ char *folder = path_join(state_dir, TEMPLATES_FOLDER "/" FOLDER_KERNELS);
	_cleanup_free_ char *path = path_join(folder, name.text);
	_cleanup_close_ int cache = -1;
	int r;

	if (folder_hold(path, out) == 0)
		return 0;
	cache = folder_lock(folder, err);
	if (cache < 0)
		return cache;
	r = access(path, F_OK) == 0 ? 0 : make_entry(cache, name.text, kernel, lib_dir, err);
	if (r < 0)
		return r;
	r = folder_hold(path, out);
	return r < 0 ? error_errno(err, r, "cannot open %s", path) : 0;
}
