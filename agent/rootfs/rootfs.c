/* SPDX-License-Identifier: Apache-2.0 */
/*
 * options.directory gets three mounts: `base`, a tmpfs or an overlay on the image; `root`, a second
 * view of it that takes all the others; and `masks`. The tree is whole when the runtime takes it
 * into the sandbox's user namespace, where the kernel locks every mount and flag in place.
 */
#include "agent/rootfs/rootfs.h"

#include <fcntl.h>
#include <search.h>

#include "agent/rootfs/builder.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

/* Homes that system accounts have, and that a sandbox cannot do without. */
static const char *const system_homes[] = { "/", "/bin", "/sbin", "/usr", "/usr/bin", "/usr/sbin" };

static void builder_free(struct builder *builder)
{
	closep(&builder->root);
	closep(&builder->base);
	closep(&builder->masks);
	free(builder->workspace);
	tdestroy(builder->pinned, free);
}

static int open_folder(int dir, const char *path)
{
	int fd = openat(dir, path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

static int make_folder(int dir, const char *name, mode_t mode)
{
	return mkdirat(dir, name, mode) < 0 && errno != EEXIST ? -errno : open_folder(dir, name);
}

static int mount_new(const char *directory, const char *name, const char *type, const char *data)
{
	_cleanup_free_ char *path = xasprintf("%s/%s", directory, name);

	if (mkdir(path, 0755) < 0 || mount("corpoclaw", path, type, MS_NOSUID | MS_NODEV, data) < 0)
		return -errno;
	return open_folder(AT_FDCWD, path);
}

/* The upper layer takes mount points and /etc, so the image itself never changes. */
static int mount_image(const struct rootfs_options *options)
{
	_cleanup_close_ int image = open_folder(AT_FDCWD, options->image_root);
	_cleanup_close_ int layers = mount_new(options->directory, "layers", "tmpfs", "mode=700");
	_cleanup_free_ char *data = NULL;

	if (image < 0 || layers < 0)
		return MIN(image, layers);
	if (mkdirat(layers, "upper", 0755) < 0 || mkdirat(layers, "work", 0700) < 0)
		return -errno;
	data = xasprintf("lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d/upper,"
	                 "workdir=/proc/self/fd/%d/work",
	                 image, layers, layers);
	return mount_new(options->directory, "base", "overlay", data);
}

/* Runtimes mount on these by path, so an image may not have a symlink there. */
static int make_skeleton(struct builder *builder)
{
	static const char *const folders[] = { "proc", "sys", "dev", "run" };

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		unlinkat(builder->base, folders[i], 0);
		if (mkdirat(builder->base, folders[i], 0755) < 0 && errno != EEXIST)
			return -errno;
	}
	if (!builder->options->image_root && (mkdirat(builder->base, "var", 0755) < 0 ||
	                                      symlinkat("../run", builder->base, "var/run") < 0))
		return -errno;
	return 0;
}

static int mount_root(struct builder *builder)
{
	const struct rootfs_options *options = builder->options;
	_cleanup_close_ int place = -1;
	struct stat masks, scratch;

	builder->base = options->image_root
	                        ? mount_image(options)
	                        : mount_new(options->directory, "base", "tmpfs", "mode=755");
	if (builder->base < 0)
		return builder->base;
	builder->masks = mount_new(options->directory, "masks", "tmpfs", "mode=755,size=4k");
	if (builder->masks < 0)
		return builder->masks;
	if (fstat(builder->masks, &masks) < 0 || stat(options->scratch, &scratch) < 0)
		return -errno;
	builder->masks_device = masks.st_dev;
	builder->scratch_device = scratch.st_dev;

	builder->out->root = xasprintf("%s/root", options->directory);
	place = make_folder(AT_FDCWD, builder->out->root, 0755);
	if (place < 0)
		return place;
	builder->root = view_clone(builder->base, 0, VIEW_WRITABLE);
	if (builder->root < 0)
		return builder->root;
	return view_attach(builder->root, place) ?: make_skeleton(builder);
}

/* Binds `source` and lists it for the plugin, as a mount that is in its place already. */
static int show_writable(struct builder *builder, int source, const char *path)
{
	_cleanup_place_ struct view_place place = VIEW_PLACE_NONE;
	struct rootfs *out = builder->out;
	struct corpoclaw_mount *mount;
	int r = builder_bind(builder, source, path, VIEW_WRITABLE, &place);

	if (r < 0)
		return r;
	mount = xcalloc(1, sizeof(*mount));
	*mount = (struct corpoclaw_mount){
		.size = sizeof(*mount),
		.source = xasprintf("%s%s", out->root, place.path.data),
		.target = buffer_take(&place.path),
		.writable = true,
	};
	*ARRAY_PUSH(out->mounts, out->mount_count) = mount;
	return 0;
}

static int show_scratch(struct builder *builder, const char *name, const char *path, mode_t mode)
{
	const struct rootfs_options *options = builder->options;
	_cleanup_free_ char *source = xasprintf("%s/%s", options->scratch, name);
	_cleanup_close_ int fd = -1;
	int r;

	if (text_path_below(path, options->workspace))
		return 0;
	fd = make_folder(AT_FDCWD, source, mode);
	if (fd < 0 || fchownat(fd, "", options->host_id, options->host_id, AT_EMPTY_PATH) < 0)
		return error_errno(builder->err, fd < 0 ? fd : errno, "cannot make %s", source);
	r = show_writable(builder, fd, path);
	return r < 0 ? error_errno(builder->err, r, "cannot give the sandbox its own %s", path) : 0;
}

bool rootfs_gives_home(const char *home)
{
	for (size_t i = 0; i < ARRAY_SIZE(system_homes); i++)
		if (!strcmp(home, system_homes[i]))
			return false;
	return !builder_is_runtime_path(home);
}

static int show_home(struct builder *builder)
{
	const char *home = builder->options->home;

	return rootfs_gives_home(home) ? show_scratch(builder, ROOTFS_HOME, home, 0700) : 0;
}

static int show_repository(struct builder *builder)
{
	const struct rootfs_options *options = builder->options;
	_cleanup_close_ int source = -1;
	int r;

	if (!options->repository)
		return 0;
	source = open_folder(AT_FDCWD, options->repository_source);
	r = source < 0 ? source : show_writable(builder, source, options->repository);
	return r < 0 ? error_errno(builder->err, r, "cannot show %s", options->repository) : 0;
}

static int show_workspace(struct builder *builder)
{
	const struct rootfs_options *options = builder->options;
	_cleanup_close_ int source = open_folder(AT_FDCWD, options->workspace_source);
	int r = source < 0 ? source : show_writable(builder, source, options->workspace);

	if (r == -EBUSY)
		return error_set(builder->err, r,
		                 "the workspace cannot be / or lie in /proc, /sys or /dev: %s",
		                 options->workspace);
	if (r < 0)
		return error_errno(builder->err, r, "cannot show the workspace at %s",
		                   options->workspace);
	builder->workspace = xstrdup(builder->out->mounts[builder->out->mount_count - 1]->target);
	return 0;
}

static int hide_state(struct builder *builder)
{
	_cleanup_free_ char *path = realpath(builder->options->state_dir, NULL);
	_cleanup_place_ struct view_place place = VIEW_PLACE_NONE;
	_cleanup_close_ int empty = -1;

	/* With the workspace in it, what is there is only the way to that. */
	if (!path || view_resolve(builder->root, path, NULL, &place) < 0 ||
	    strcmp(view_place_path(&place), path) != 0 || !S_ISDIR(place.status.st_mode) ||
	    text_path_below(builder->workspace, path))
		return 0;
	empty = make_folder(builder->masks, "state", 0555);
	if (empty < 0)
		return empty;
	return protect_route(builder, path) ?: view_bind(empty, place.fd, VIEW_READ_ONLY);
}

static void mount_free(struct corpoclaw_mount *mount)
{
	free((char *)mount->source);
	free((char *)mount->target);
	free(mount);
}

/* A mask may lie over the home or a temporary folder, and the plugin must not look for it there. */
static void drop_masked_mounts(struct rootfs *rootfs)
{
	size_t kept = 0;

	for (size_t i = 0; i < rootfs->mount_count; i++) {
		if (rootfs_masks(rootfs, rootfs->mounts[i]->target))
			mount_free(rootfs->mounts[i]);
		else
			rootfs->mounts[kept++] = rootfs->mounts[i];
	}
	rootfs->mount_count = kept;
}

static int check_count(const char *const *paths, const char *what, struct error *err)
{
	for (size_t count = 0; paths && paths[count]; count++)
		if (count == ROOTFS_PATHS_MAX)
			return error_set(err, E2BIG, "a sandbox can have %d %s at most",
			                 ROOTFS_PATHS_MAX, what);
	return 0;
}

/* Later mounts cover earlier ones: the workspace may lie in the home, or be it. */
static int build(struct builder *builder)
{
	const struct rootfs_options *options = builder->options;
	struct error *err = builder->err;
	int r;

	if ((r = check_count(options->denied, "denied paths", err)) ||
	    (r = check_count(options->read_only, "read-only paths", err)) ||
	    (r = check_count(options->programs, "allowed programs", err)) ||
	    (r = check_count(options->toolchains, "toolchains", err)))
		return r;
	r = mount_root(builder);
	if (r < 0)
		return error_errno(err, r, "cannot make the sandbox's root");
	if ((r = options->image_root ? 0 : system_show_host(builder)) ||
	    (r = etc_populate(builder)) || (r = own_files_write(builder)) ||
	    (r = show_scratch(builder, "var-tmp", "/var/tmp", 01777)) ||
	    (r = show_scratch(builder, "tmp", "/tmp", 01777)) || (r = show_home(builder)) ||
	    (r = system_show_toolchains(builder)) || (r = show_repository(builder)) ||
	    (r = show_workspace(builder)))
		return r;
	r = hide_state(builder);
	if (r < 0)
		return error_errno(err, r, "cannot hide %s", options->state_dir);
	r = targets_find(builder) ?: mask_denied_paths(builder) ?: denied_files_find(builder) ?:
	    protect_read_only_paths(builder);
	if (r < 0)
		return r;
	drop_masked_mounts(builder->out);
	r = view_restrict(builder->root, 0, VIEW_READ_ONLY);
	if (r < 0)
		return error_errno(err, r, "cannot make the sandbox's root read-only");
	return programs_restrict(builder);
}

int rootfs_build(const struct rootfs_options *options, struct rootfs *out, struct error *err)
{
	struct error unread;
	_cleanup_(builder_free) struct builder builder = {
		.options = options,
		.out = out,
		.err = err ?: &unread,
		.root = -1,
		.base = -1,
		.masks = -1,
	};
	mode_t mask = umask(0);
	int r;

	*out = (struct rootfs){};
	r = build(&builder);
	umask(mask);
	if (r < 0) {
		rootfs_free(out);
		return r;
	}
	*ARRAY_PUSH(out->mounts, out->mount_count) = NULL;
	*ARRAY_PUSH(out->masked_paths, out->masked_count) = NULL;
	*ARRAY_PUSH(out->denied_files, out->denied_file_count) = NULL;
	out->mount_count--;
	out->masked_count--;
	out->denied_file_count--;
	return 0;
}

void rootfs_free(struct rootfs *rootfs)
{
	for (size_t i = 0; i < rootfs->mount_count; i++)
		mount_free(rootfs->mounts[i]);
	for (size_t i = 0; i < rootfs->masked_count; i++)
		free(rootfs->masked_paths[i]);
	for (size_t i = 0; i < rootfs->object_count; i++) {
		free(rootfs->objects[i].path);
		free(rootfs->objects[i].source);
	}
	denied_files_free(rootfs);
	rootfs_free_targets(rootfs);
	free(rootfs->root);
	free((void *)rootfs->mounts);
	free((void *)rootfs->masked_paths);
	free(rootfs->objects);
	*rootfs = (struct rootfs){};
}

bool rootfs_masks(const struct rootfs *rootfs, const char *path)
{
	for (size_t i = 0; i < rootfs->masked_count; i++)
		if (text_path_below(path, rootfs->masked_paths[i]))
			return true;
	return false;
}
