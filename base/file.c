/* SPDX-License-Identifier: Apache-2.0 */
#include "base/file.h"

#include <linux/openat2.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/fd.h"

int file_read(int dir, const char *path, size_t limit, struct buffer *out)
{
	_cleanup_close_ int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	return fd < 0 ? -errno : fd_read_all(fd, limit, out);
}

int file_printf(int dir, const char *path, const char *format, ...)
{
	_cleanup_close_ int fd = openat(dir, path, O_WRONLY | O_CLOEXEC);
	va_list arguments;
	int r;

	if (fd < 0)
		return -errno;
	va_start(arguments, format);
	r = vdprintf(fd, format, arguments) < 0 ? -errno : 0;
	va_end(arguments);
	return r;
}

static int sync_parent(int dir, const char *path)
{
	const char *slash = strrchr(path, '/');
	_cleanup_free_ char *parent = slash ? xstrndup(path, slash - path + 1) : xstrdup(".");
	_cleanup_close_ int fd = openat(dir, parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 || fsync(fd) < 0 ? -errno : 0;
}

int file_replace(int dir, const char *path, const void *data, size_t size, mode_t mode,
                 bool durable)
{
	_cleanup_free_ char *draft = xasprintf("%s.%d.new", path, getpid());
	_cleanup_close_ int fd = -1;
	int r;

	unlinkat(dir, draft, 0);
	fd = openat(dir, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (fd < 0)
		return -errno;
	r = fd_write_all(fd, data, size);
	if (!r && ((durable && fsync(fd) < 0) || renameat(dir, draft, dir, path) < 0))
		r = -errno;
	if (r < 0) {
		unlinkat(dir, draft, 0);
		return r;
	}
	return durable ? sync_parent(dir, path) : 0;
}

int file_make_dirs(int dir, const char *path, mode_t mode)
{
	_cleanup_free_ char *prefix = xstrdup(path);

	if (!*path)
		return -ENOENT;
	for (char *end = prefix; end;) {
		end = strchr(end + 1, '/');
		if (end)
			*end = '\0';
		if (mkdirat(dir, prefix, mode) < 0 && errno != EEXIST)
			return -errno;
		if (end)
			*end = '/';
	}
	return 0;
}

int file_open_resolved(int dir, const char *path, int flags, mode_t mode, unsigned int resolve)
{
	struct open_how how = { .flags = flags | O_CLOEXEC, .mode = mode, .resolve = resolve };
	int fd;

	/* EAGAIN: a rename or mount elsewhere raced with the walk. */
	for (int tries = 0; tries < 64; tries++) {
		fd = (int)syscall(SYS_openat2, dir, path, &how, sizeof(how));
		if (fd >= 0 || errno != EAGAIN)
			break;
	}
	return fd < 0 ? -errno : fd;
}

bool file_is_same(const char *one, const char *other)
{
	struct stat first, second;

	return stat(one, &first) == 0 && stat(other, &second) == 0 &&
	       stat_is_same_file(&first, &second);
}

#define REMOVE_DEPTH_MAX 64

struct removal {
	int top;
	unsigned long hoisted;
};

static int remove_entry(struct removal *removal, int dir, const char *name, int depth);

static int remove_contents(struct removal *removal, int fd, int depth)
{
	_cleanup_closedir_ DIR *listing = fdopendir(fd);
	unsigned long hoisted;

	if (!listing) {
		close(fd);
		return -errno;
	}
	do {
		const struct dirent *entry;

		hoisted = removal->hoisted;
		rewinddir(listing);
		while ((entry = readdir(listing))) {
			int r;

			if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
				continue;
			r = remove_entry(removal, fd, entry->d_name, depth + 1);
			if (r < 0)
				return r;
		}
	} while (depth == 0 && hoisted != removal->hoisted);
	return 0;
}

/* Moves a deep subtree up to the top, so that depth costs neither stack nor descriptors. */
static int hoist(struct removal *removal, int dir, const char *name)
{
	for (;;) {
		char fresh[32];

		snprintf(fresh, sizeof(fresh), ".deep%lu", removal->hoisted++);
		if (renameat2(dir, name, removal->top, fresh, RENAME_NOREPLACE) == 0)
			return 0;
		if (errno != EEXIST)
			return -errno;
	}
}

static int remove_entry(struct removal *removal, int dir, const char *name, int depth)
{
	int fd, r;

	if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
		return 0;
	if (errno != EISDIR)
		return errno == EBUSY ? -EXDEV : -errno;
	if (depth > REMOVE_DEPTH_MAX)
		return hoist(removal, dir, name);

	fd = file_open_resolved(dir, name, O_RDONLY | O_DIRECTORY, 0,
	                        RESOLVE_NO_XDEV | RESOLVE_NO_SYMLINKS);
	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	if (depth == 0)
		removal->top = fd;
	r = remove_contents(removal, fd, depth);
	if (r < 0)
		return r;
	return unlinkat(dir, name, AT_REMOVEDIR) < 0 && errno != ENOENT ? -errno : 0;
}

int file_remove_tree(int dir, const char *path)
{
	const char *slash = strrchr(path, '/');
	_cleanup_free_ char *parent = slash ? xstrndup(path, slash - path + 1) : xstrdup(".");
	_cleanup_close_ int fd = openat(dir, parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
	const char *name = slash ? slash + 1 : path;

	if (!*name || !strcmp(name, ".") || !strcmp(name, ".."))
		return -EINVAL;
	if (fd < 0)
		return errno == ENOENT ? 0 : -errno;
	return remove_entry(&(struct removal){}, fd, name, 0);
}
