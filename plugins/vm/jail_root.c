/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/vm/jail_root.h"

#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/file.h"

#define CODE (MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define DATA (MOUNT_ATTR_NOEXEC | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)

/* Those that the host has are shown at the same place. */
static const char *const libraries[] = {
	"/etc/ld.so.cache", "/lib/x86_64-linux-gnu", "/lib64", "/usr/lib/x86_64-linux-gnu",
	"/usr/lib64",       "/usr/local/lib",
};

static int make_node(const char *path, mode_t mode, dev_t device)
{
	_cleanup_free_ char *folder = xstrndup(path, strrchr(path, '/') - path);
	int r = file_make_dirs(AT_FDCWD, S_ISDIR(mode) ? path : folder, 0755);

	if (r < 0 || S_ISDIR(mode))
		return r;
	return mknod(path, (mode & S_IFMT) | 0600, device) < 0 ? -errno : 0;
}

static int show(const char *root, const char *source, const char *name, unsigned int attributes)
{
	_cleanup_free_ char *target = xasprintf("%s%s", root, name);
	_cleanup_close_ int tree = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	struct mount_attr change = { .attr_set = attributes };
	struct stat status;
	int r;

	if (tree < 0 || fstat(tree, &status) < 0 ||
	    mount_setattr(tree, "", AT_EMPTY_PATH, &change, sizeof(change)) < 0)
		return -errno;
	r = make_node(target, S_ISDIR(status.st_mode) ? S_IFDIR : S_IFREG, 0);
	if (r < 0)
		return r;
	return move_mount(tree, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH) < 0 ? -errno : 0;
}

static int copy_device(const char *root, const struct jail_file *file, uid_t owner)
{
	_cleanup_free_ char *target = xasprintf("%s%s", root, file->name);
	struct stat status;
	int r;

	if (stat(file->source, &status) < 0)
		return -errno;
	r = S_ISCHR(status.st_mode) ? make_node(target, S_IFCHR, status.st_rdev) : -ENODEV;
	if (r < 0)
		return r;
	return chown(target, owner, CORPOCLAW_VMM_GROUP) < 0 ? -errno : 0;
}

static int make_link(const char *root, const struct jail_file *file)
{
	_cleanup_free_ char *path = xasprintf("%s%s", root, file->name);
	_cleanup_free_ char *folder = xstrndup(path, strrchr(path, '/') - path);

	return file_make_dirs(AT_FDCWD, folder, 0755)
	               ?: (symlink(file->source, path) < 0 ? -errno : 0);
}

static int show_files(const char *root, const struct jail_plan *plan, uid_t owner,
                      struct error *err)
{
	for (size_t i = 0; i < plan->file_count; i++) {
		const struct jail_file *file = &plan->files[i];
		int r;

		if (!file->source)
			continue;
		if (file->access == JAIL_DEVICE)
			r = plan->jailer_root ? 0 : copy_device(root, file, owner);
		else if (file->access == JAIL_LINK)
			r = make_link(root, file);
		else
			r = show(root, file->source, file->name,
			         DATA | (file->access == JAIL_WRITE ? 0 : MOUNT_ATTR_RDONLY));
		if (r < 0)
			return error_errno(err, r, "cannot give the VMM %s", file->source);
	}
	return 0;
}

static int show_program(const char *root, const char *program, struct error *err)
{
	int r = show(root, program, program, CODE);

	if (r < 0)
		return error_errno(err, r, "cannot put %s in its jail", program);
	for (size_t i = 0; i < ARRAY_SIZE(libraries); i++) {
		r = show(root, libraries[i], libraries[i], CODE);
		if (r < 0 && r != -ENOENT)
			return error_errno(err, r, "cannot give the VMM %s", libraries[i]);
	}
	return 0;
}

static int build(const char *path, const struct jail_plan *plan, uid_t owner, struct error *err)
{
	struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };
	_cleanup_free_ char *inner = xasprintf("%s%s", path, plan->jailer_root ?: "");
	int r = file_make_dirs(AT_FDCWD, path, 0755);

	/* The room is for a jailer, which copies its VMM in. */
	if (!r && mount("jail", path, "tmpfs", MS_NOSUID, "mode=755,size=128m,nr_inodes=256") < 0)
		r = -errno;
	r = r ?: file_make_dirs(AT_FDCWD, inner, 0755);
	if (r < 0)
		return error_errno(err, r, "cannot mount the VMM's root on %s", path);
	r = show_program(path, plan->program, err) ?: show_files(path, plan, owner, err);
	if (!r && !plan->jailer_root &&
	    mount_setattr(AT_FDCWD, path, 0, &read_only, sizeof(read_only)) < 0)
		return error_errno(err, errno, "cannot make the VMM's root read-only");
	return r;
}

int jail_root_enter(const char *path, const struct jail_plan *plan, uid_t owner, struct error *err)
{
	int r = build(path, plan, owner, err);

	if (!r && (chdir(path) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 ||
	           umount2(".", MNT_DETACH) < 0 || chdir("/") < 0))
		return error_errno(err, errno, "cannot enter the VMM's root");
	return r;
}
