/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/workspace/overlay.h"

#include <sys/mount.h>

#include "base/alloc.h"

#define UPPER "upper"
#define WORK "work"

/*
 * redirect_dir lets a folder of the copy be renamed, which would otherwise fail with EXDEV.
 * With index or metacopy, a file could change without its name showing in the upper folder.
 */
#define FEATURES "redirect_dir=on,index=off,metacopy=off,nfs_export=off"

int overlay_mount(struct overlay *overlay, int layer, const char *mount_dir, struct error *err)
{
	_cleanup_free_ char *options = NULL;
	struct stat top;

	if (mkdirat(layer, UPPER, 0700) < 0 || mkdirat(layer, WORK, 0700) < 0)
		return error_errno(err, errno, "cannot prepare the writable layer");
	overlay->upper = tree_open_folder(layer, UPPER);
	if (overlay->upper < 0 || fstat(overlay->base, &top) < 0 ||
	    fchown(overlay->upper, top.st_uid, top.st_gid) < 0 ||
	    fchmod(overlay->upper, top.st_mode & ALLPERMS) < 0 ||
	    futimens(overlay->upper, (struct timespec[]){ top.st_atim, top.st_mtim }) < 0)
		return error_errno(err, errno, "cannot prepare the writable layer");

	/*
	 * Descriptors need no escaping and tell the workload no host path. Without `volatile`, the
	 * first write to each file waits for the disk; write-back flushes the layer once instead.
	 * An overlay ignores its layer's noatime, and would journal the first read of each new
	 * file.
	 */
	options = xasprintf("lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d,"
	                    "workdir=/proc/self/fd/%d/" WORK ",volatile," FEATURES,
	                    overlay->base, overlay->upper, layer);
	if (mount("workspace", mount_dir, "overlay", MS_NOSUID | MS_NODEV | MS_NOATIME, options) <
	    0)
		return error_errno(err, errno, "cannot mount the workspace as an overlay");
	return 0;
}

int overlay_mount_again(struct overlay *overlay, int layer, const char *mount_dir,
                        struct error *err)
{
	_cleanup_free_ char *options = NULL;

	overlay->upper = tree_open_folder(layer, UPPER);
	if (overlay->upper < 0)
		return error_errno(err, overlay->upper, "the layer holds no workspace");
	options = xasprintf("lowerdir=/proc/self/fd/%d:/proc/self/fd/%d," FEATURES, overlay->upper,
	                    overlay->base);
	if (mount("workspace", mount_dir, "overlay", MS_RDONLY | MS_NOSUID | MS_NODEV, options) < 0)
		return error_errno(err, errno, "cannot mount the workspace as an overlay");
	return 0;
}

void overlay_close(struct overlay *overlay)
{
	closep(&overlay->base);
	closep(&overlay->upper);
	closep(&overlay->merged);
}
