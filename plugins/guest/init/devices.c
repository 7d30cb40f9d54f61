/* SPDX-License-Identifier: Apache-2.0 */
/* A guest that was given PCI devices: their files for the command. */
#include <glob.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "plugins/guest/init/guest.h"

static const char nodes[] = "/dev/{nvidia*,nvidia-caps/*,dri/*,kfd,accel/*,uio*}";
/* A driver's libraries look here for the cards, and for whether the module is loaded. */
static const char folders[] =
	"/sys/{bus/pci,devices/pci*,devices/virtual/kfd,class/drm,class/kfd,class/uio,module}";

static int copy_node(const char *path)
{
	_cleanup_free_ char *target = xasprintf(GUEST_STAGE "%s", path);
	_cleanup_free_ char *folder = xstrndup(target, strrchr(target, '/') - target);
	struct stat status;

	if (lstat(path, &status) < 0 || !S_ISCHR(status.st_mode))
		return 0;
	return file_make_dirs(AT_FDCWD, folder, 0755)
	               ?: (mknod(target, S_IFCHR | 0666, status.st_rdev) < 0 ? -errno : 0);
}

static int show_folder(const char *path)
{
	_cleanup_free_ char *target = xasprintf(GUEST_STAGE "%s", path);

	return file_make_dirs(AT_FDCWD, target, 0755)
	               ?: (mount(path, target, NULL, MS_BIND, NULL) < 0 ? -errno : 0);
}

static int for_each(const char *pattern, int (*act)(const char *path))
{
	glob_t found = {};
	int r = 0;

	glob(pattern, GLOB_BRACE, NULL, &found);
	for (size_t i = 0; !r && i < found.gl_pathc; i++)
		r = act(found.gl_pathv[i]);
	globfree(&found);
	return r;
}

static int show_folders(void)
{
	struct mount_attr writable = { .attr_clr = MOUNT_ATTR_RDONLY };
	struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };
	int r;

	if (mount_setattr(AT_FDCWD, GUEST_STAGE "/sys", 0, &writable, sizeof(writable)) < 0)
		return -errno;
	r = for_each(folders, show_folder);
	if (!r && mount_setattr(AT_FDCWD, GUEST_STAGE "/sys", AT_RECURSIVE, &read_only,
	                        sizeof(read_only)) < 0)
		return -errno;
	return r;
}

int devices_show(void)
{
	return for_each(nodes, copy_node) ?: show_folders();
}
