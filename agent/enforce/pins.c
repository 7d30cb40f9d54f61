/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/enforce/pins.h"

#include <bpf/bpf.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

#define SYSTEM_BPFFS "/sys/fs/bpf"

static bool is_bpffs(const char *path)
{
	struct statfs filesystem;

	return statfs(path, &filesystem) == 0 && filesystem.f_type == BPF_FS_MAGIC;
}

int pins_root_open(const char *state_dir, const char *tag, char **out, struct error *err)
{
	_cleanup_free_ char *root = is_bpffs(SYSTEM_BPFFS) ? xasprintf(SYSTEM_BPFFS "/%s", tag)
	                                                   : xasprintf("%s/bpf", state_dir);

	if (mkdir(root, 0700) < 0 && errno != EEXIST)
		return error_errno(err, errno, "cannot create %s", root);
	if (!is_bpffs(root) &&
	    mount("bpf", root, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=0700") < 0)
		return error_errno(err, errno, "cannot mount bpffs on %s", root);
	*out = TAKE_PTR(root);
	return 0;
}

void pins_prune(const char *root, bool (*in_use)(void *context, const char *directory),
                void *context)
{
	_cleanup_closedir_ DIR *listing = opendir(root);
	const struct dirent *entry;

	while (listing && (entry = readdir(listing))) {
		_cleanup_free_ char *directory = xasprintf("%s/%s", root, entry->d_name);

		if (entry->d_type == DT_DIR && !(in_use && in_use(context, directory)))
			file_remove_tree(dirfd(listing), entry->d_name);
	}
}

void pins_root_remove(const char *root)
{
	/* Unmounting alone would leave them pinned in other mount namespaces. */
	pins_prune(root, NULL, NULL);
	if (!text_path_below(root, SYSTEM_BPFFS))
		umount2(root, MNT_DETACH | UMOUNT_NOFOLLOW);
	rmdir(root);
}

int pins_lock(const char *directory)
{
	_cleanup_close_ int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 || flock(fd, LOCK_EX) < 0 ? -errno : TAKE_FD(fd);
}

int pin_create(const char *directory, const char *name, int fd)
{
	_cleanup_free_ char *path = xasprintf("%s/%s", directory, name);

	return bpf_obj_pin(fd, path);
}

int pin_open(const char *directory, const char *name)
{
	_cleanup_free_ char *path = xasprintf("%s/%s", directory, name);

	return bpf_obj_get(path);
}

int pinned_map_set(const char *directory, const char *name, const void *key, const void *value)
{
	_cleanup_close_ int map = pin_open(directory, name);

	if (map < 0)
		return map;
	return value ? bpf_map_update_elem(map, key, value, BPF_ANY)
	             : bpf_map_delete_elem(map, key);
}
