/* SPDX-License-Identifier: Apache-2.0 */
/* The host's folders that a sandbox may read: the system's, and the policy's toolchains. */
#include <fcntl.h>
#include <limits.h>

#include "agent/rootfs/builder.h"
#include "base/alloc.h"
#include "base/text.h"

static const char *const system_folders[] = {
	"/usr", "/opt", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32",
};

static int show_system_folder(struct builder *builder, const char *path)
{
	char target[PATH_MAX] = "";
	_cleanup_close_ int fd = -1;

	if (readlink(path, target, sizeof(target) - 1) > 0)
		return symlinkat(target, builder->root, path + 1) < 0 ? -errno : 0;
	fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT ? 0 : -errno;
	return builder_bind(builder, fd, path, VIEW_READ_ONLY, NULL);
}

int system_show_host(struct builder *builder)
{
	for (size_t i = 0; i < ARRAY_SIZE(system_folders); i++) {
		int r = show_system_folder(builder, system_folders[i]);

		if (r < 0)
			return error_errno(builder->err, r, "cannot show %s", system_folders[i]);
	}
	return 0;
}

/* Makes the policy's spelling lead to the real path, unless it leads somewhere already. */
static int link_spelling(struct builder *builder, const char *path, const char *real_path)
{
	const char *name = strrchr(path, '/') + 1;
	_cleanup_free_ char *folder = xstrndup(path, name - path);
	_cleanup_place_ struct view_place parent = VIEW_PLACE_NONE;
	int r = builder_make(builder, folder, S_IFDIR, &parent);

	if (r < 0)
		return r;
	return symlinkat(real_path, parent.fd, name) < 0 && errno != EEXIST ? -errno : 0;
}

/* Each is shown at its real path, so that a rule on that path covers it under any spelling. */
static int show_toolchain(struct builder *builder, const char *path)
{
	_cleanup_free_ char *real_path = NULL;
	_cleanup_close_ int fd = builder_open_as_user(builder, path, O_PATH, &real_path);
	struct stat status;
	int r;

	if (fd == -ENOENT)
		return 0; /* a profile lists what some hosts have */
	if (fd < 0 || fstat(fd, &status) < 0)
		return error_errno(builder->err, fd < 0 ? fd : errno, "cannot open it");
	if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
		return error_set(builder->err, EINVAL, "it is neither a folder nor a file");
	if (!(status.st_mode & (S_ISDIR(status.st_mode) ? S_IXOTH : S_IROTH)))
		return error_set(
			builder->err, EACCES,
			"a sandbox reads only what every user may; run chmod -R o+rX on it");
	r = builder_bind(builder, fd, real_path, VIEW_READ_ONLY, NULL);
	if (r == -EBUSY)
		return error_set(builder->err, r, "/, /proc, /sys and /dev are the sandbox's own");
	if (!r && strcmp(path, real_path) != 0)
		r = link_spelling(builder, path, real_path);
	return r < 0 ? error_errno(builder->err, r, "cannot show it") : 0;
}

int system_show_toolchains(struct builder *builder)
{
	const struct rootfs_options *options = builder->options;

	for (const char *const *path = options->toolchains; path && *path; path++) {
		/* One in the workspace is only made read-only: a past run may have left a symlink.
		 */
		int r = text_path_below(*path, options->workspace) ? 0
		                                                   : show_toolchain(builder, *path);

		if (r < 0)
			return error_wrap(builder->err, r, "toolchain %s", *path);
	}
	return 0;
}
