/* SPDX-License-Identifier: Apache-2.0 */
/* The files that come from us, and the bundle of roots that has our authority in it. */
#include <fcntl.h>

#include "agent/rootfs/builder.h"
#include "agent/rootfs/keystore.h"
#include "base/alloc.h"
#include "base/file.h"

#define ROOTS_SIZE_MAX (4u << 20)

/* Debian's, Red Hat's, SUSE's and Alpine's. */
static const char *const bundle_paths[] = {
	ROOTFS_USUAL_BUNDLE,
	"/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/ca-bundle.pem",
	"/etc/ssl/cert.pem",
};

/* The JDKs' own `cacerts` are symlinks to these. */
static const char *const keystore_paths[] = {
	"/etc/ssl/certs/java/cacerts",
	"/etc/pki/java/cacerts",
};

void rootfs_read_host_roots(struct buffer *out)
{
	for (size_t i = 0; i < ARRAY_SIZE(bundle_paths) && !out->size; i++)
		if (file_read(AT_FDCWD, bundle_paths[i], ROOTS_SIZE_MAX, out) < 0)
			buffer_truncate(out, 0);
}

static bool find_file(const struct builder *builder, const char *path, struct view_place *out)
{
	return view_resolve(builder->root, path, NULL, out) == 0 && S_ISREG(out->status.st_mode) &&
	       (out->status.st_mode & S_IROTH) && !builder_is_runtime_path(out->path.data);
}

/* An image keeps its own roots. One that has none gets the host's. */
static void read_roots(const struct builder *builder, struct buffer *out)
{
	for (size_t i = 0; i < ARRAY_SIZE(bundle_paths) && !out->size; i++) {
		_cleanup_place_ struct view_place place = VIEW_PLACE_NONE;

		if (find_file(builder, bundle_paths[i], &place) &&
		    file_read(builder->root, place.path.data + 1, ROOTS_SIZE_MAX, out) < 0)
			buffer_truncate(out, 0);
	}
	if (!out->size)
		rootfs_read_host_roots(out);
}

static int put_file(int folder, const char *name, const struct buffer *contents, mode_t mode)
{
	_cleanup_free_ char *above = xstrndup(name, (strrchr(name, '/') ?: name) - name);

	return (*above ? file_make_dirs(folder, above, 0755) : 0)
	               ?: file_replace(folder, name, contents->data, contents->size, mode, false);
}

/* Returns a descriptor to bind it from. */
static int put_roots(int folder, const char *name, const struct buffer *contents)
{
	int r = put_file(folder, name, contents, 0444);
	int fd = r ?: openat(folder, name, O_PATH | O_CLOEXEC);

	return !r && fd < 0 ? -errno : fd;
}

static int trust_in_java(struct builder *builder, int folder)
{
	for (size_t i = 0; i < ARRAY_SIZE(keystore_paths); i++) {
		_cleanup_place_ struct view_place place = VIEW_PLACE_NONE;
		_cleanup_buffer_ struct buffer store = {};
		_cleanup_close_ int fd = -1;

		if (!find_file(builder, keystore_paths[i], &place) ||
		    file_read(builder->root, place.path.data + 1, ROOTS_SIZE_MAX, &store) < 0 ||
		    !keystore_add_root(&store, builder->options->authority))
			continue;
		fd = put_roots(folder, "cacerts", &store);
		return fd < 0 ? fd : view_bind(fd, place.fd, VIEW_READ_ONLY);
	}
	return 0;
}

static int trust_authority(struct builder *builder, int folder)
{
	const char *name = strrchr(ROOTFS_BUNDLE, '/') + 1;
	_cleanup_buffer_ struct buffer roots = {};
	_cleanup_close_ int bundle = -1;
	bool found = false;
	int r = 0;

	read_roots(builder, &roots);
	buffer_printf(&roots, "\n%s", builder->options->authority);
	bundle = put_roots(folder, name, &roots);
	if (bundle < 0)
		return bundle;
	for (size_t i = 0; !r && i < ARRAY_SIZE(bundle_paths); i++) {
		_cleanup_place_ struct view_place place = VIEW_PLACE_NONE;

		if (!find_file(builder, bundle_paths[i], &place))
			continue;
		found = true;
		/* Several of the paths may lead to one file. */
		if (place.status.st_size != (off_t)roots.size)
			r = view_bind(bundle, place.fd, VIEW_READ_ONLY);
	}
	/* Where it cannot be made, the variables still lead to ours. */
	if (!found)
		builder_bind(builder, bundle, ROOTFS_USUAL_BUNDLE, VIEW_READ_ONLY, NULL);
	return r ?: trust_in_java(builder, folder);
}

static int mount_host_file(int folder, const struct rootfs_file *file)
{
	_cleanup_close_ int source = open(file->host_path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	_cleanup_close_ int place =
		source < 0 ? -1 : openat(folder, file->name, O_PATH | O_CLOEXEC);

	return place < 0 ? -errno : view_bind(source, place, VIEW_READ_ONLY | MOUNT_ATTR_NOEXEC);
}

static int put_own_file(struct builder *builder, int folder, const struct rootfs_file *file)
{
	_cleanup_close_ int fd = -1;
	int r = put_file(folder, file->name, &file->contents, file->mode);

	if (!r && file->host_path)
		return mount_host_file(folder, file);
	if (r < 0 || !file->also_at)
		return r;
	fd = openat(folder, file->name, O_PATH | O_CLOEXEC);
	return fd < 0 ? -errno : builder_bind(builder, fd, file->also_at, VIEW_READ_ONLY, NULL);
}

static int write_all(struct builder *builder)
{
	const struct rootfs_options *options = builder->options;
	const char *name = &ROOTFS_OWN_FOLDER[1];
	_cleanup_close_ int folder = -1;
	/* An image has no say in what is there. */
	int r = file_remove_tree(builder->root, name);

	if (r < 0 || mkdirat(builder->root, name, 0755) < 0 ||
	    (folder = openat(builder->root, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
		return r ?: -errno;
	for (size_t i = 0; !r && i < options->own_file_count; i++)
		r = put_own_file(builder, folder, &options->own_files[i]);
	return r ?: (options->authority ? trust_authority(builder, folder) : 0);
}

int own_files_write(struct builder *builder)
{
	int r = builder->options->own_file_count ? write_all(builder) : 0;

	return r < 0 ? error_errno(builder->err, r, "cannot make the sandbox's " ROOTFS_OWN_FOLDER)
	             : 0;
}
