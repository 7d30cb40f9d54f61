/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/oci/stage.h"

#include <linux/openat2.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"

#define CLONE_TREE (OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE)

static int clone_tree(const char *source, unsigned int attributes, struct error *err)
{
	_cleanup_close_ int tree = open_tree(AT_FDCWD, source, CLONE_TREE);
	struct mount_attr change = { .attr_set = attributes };

	if (tree < 0 || (attributes && mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE,
	                                             &change, sizeof(change)) < 0))
		return error_errno(err, errno, "cannot bind %s", source);
	return TAKE_FD(tree);
}

static int attach_tree(int tree, const char *target, struct error *err)
{
	int r = file_make_dirs(AT_FDCWD, target, 0755);

	if (!r && move_mount(tree, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH) < 0)
		r = -errno;
	return r < 0 ? error_errno(err, r, "cannot mount on %s", target) : 0;
}

int stage_bind(const char *source, const char *target, unsigned int attributes, struct error *err)
{
	_cleanup_close_ int tree = clone_tree(source, attributes, err);

	return tree < 0 ? tree : attach_tree(tree, target, err);
}

/* A mount whose source is its own place in the root is there already. */
static int place_mount(const char *root_path, const struct corpoclaw_mount *mount,
                       struct error *err)
{
	_cleanup_free_ char *place = xasprintf("%s%s", root_path, mount->target);
	_cleanup_close_ int root = -1, target = -1, tree = -1;

	if (!strcmp(mount->source, place))
		return 0;
	tree = clone_tree(mount->source,
	                  MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV |
	                          (mount->writable ? 0 : MOUNT_ATTR_RDONLY),
	                  err);
	if (tree < 0)
		return tree;
	root = open(root_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	target = root < 0 ? -errno
	                  : file_open_resolved(root, mount->target, O_PATH, 0, RESOLVE_IN_ROOT);
	if (target < 0 ||
	    move_mount(tree, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
		return error_errno(err, target < 0 ? target : errno, "cannot mount on %s",
		                   mount->target);
	return 0;
}

/* Each source is taken before the new /run goes on, since it may lie under the old one. */
static int replace_run(const struct corpoclaw_spec *spec, struct error *err)
{
	_cleanup_free_ char *init_path = xasprintf("%s/init", spec->lib_dir);
	_cleanup_close_ int init = clone_tree(init_path, MOUNT_ATTR_RDONLY, err);
	_cleanup_close_ int root = clone_tree(spec->root, 0, err);
	_cleanup_close_ int bundle = clone_tree(spec->private_dir, 0, err);
	_cleanup_close_ int cgroup = clone_tree(spec->cgroup_dir, 0, err);

	if (init < 0 || root < 0 || bundle < 0 || cgroup < 0)
		return MIN(MIN(init, root), MIN(bundle, cgroup));
	if (mount("tmpfs", "/run", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=1m") < 0 ||
	    mkdir(STAGE_DEV, 0755) < 0 || mknod(STAGE_DEV "/init", S_IFREG, 0) < 0)
		return error_errno(err, errno, "cannot give the runtime its own /run");
	return attach_tree(init, STAGE_DEV "/init", err) ?: attach_tree(root, STAGE_ROOT, err) ?:
	       attach_tree(bundle, STAGE_BUNDLE, err) ?: attach_tree(cgroup, STAGE_CGROUP, err);
}

int stage_enter(const struct corpoclaw_spec *spec, struct error *err)
{
	/* Joined from outside, the network is not the user namespace's to change. */
	if (setns(spec->netns_fd, CLONE_NEWNET) < 0)
		return error_errno(err, errno, "cannot join the sandbox's network");
	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return error_errno(err, errno, "cannot make a mount namespace");
	for (const struct corpoclaw_mount *const *mount = spec->mounts; mount && *mount; mount++) {
		int r = place_mount(spec->root, *mount, err);

		if (r < 0)
			return r;
	}
	return replace_run(spec, err);
}
