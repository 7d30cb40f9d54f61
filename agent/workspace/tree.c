/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/workspace/tree.h"

#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/file.h"

#define RESOLVE_STRICTLY (RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS)

int tree_open(int root, const char *path, int flags)
{
	_cleanup_close_ int reached = -1;

	while (strnlen(path, PATH_MAX) == PATH_MAX) {
		const char *slash = memrchr(path, '/', PATH_MAX - 1);
		_cleanup_free_ char *part = slash ? xstrndup(path, slash - path) : NULL;

		if (!part)
			return -ENAMETOOLONG;
		root = file_open_resolved(root, part, O_PATH | O_DIRECTORY, 0, RESOLVE_STRICTLY);
		if (root < 0)
			return root;
		closep(&reached);
		reached = root;
		path = slash + 1;
	}
	return file_open_resolved(root, *path ? path : ".", flags, 0, RESOLVE_STRICTLY);
}

int tree_open_folder(int root, const char *path)
{
	return tree_open(root, path, O_RDONLY | O_DIRECTORY);
}

int tree_open_file(int root, const char *path, struct stat *status)
{
	/* Should it have turned into a fifo or a terminal, the open neither blocks nor adopts it.
	 */
	_cleanup_close_ int fd = tree_open(root, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);

	if (fd < 0)
		return fd;
	if (fstat(fd, status) < 0)
		return error_negative(errno);
	return S_ISREG(status->st_mode) ? TAKE_FD(fd) : -EINVAL;
}

int tree_stat(int root, const char *path, struct stat *status)
{
	_cleanup_close_ int fd = tree_open(root, path, O_PATH | O_NOFOLLOW);

	if (fd < 0)
		return fd;
	return fstat(fd, status) < 0 ? error_negative(errno) : 0;
}

char *tree_read_link(int dir, const char *name)
{
	char target[PATH_MAX];
	ssize_t length = readlinkat(dir, name, target, sizeof(target));

	return length < 0 ? NULL : xstrndup(target, length);
}

int tree_list(int dir, struct strings *names)
{
	_Alignas(struct dirent64) char block[32768];
	ssize_t size;

	while ((size = getdents64(dir, block, sizeof(block))) > 0) {
		for (ssize_t at = 0; at < size;) {
			const struct dirent64 *entry = (const struct dirent64 *)(block + at);

			if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
				strings_add(names, xstrdup(entry->d_name));
			at += entry->d_reclen;
		}
	}
	return size < 0 ? -errno : 0;
}

char *path_join(const char *folder, const char *name)
{
	return xasprintf("%s%s%s", folder, *folder && *name ? "/" : "", name);
}

const char *path_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

char *path_parent(const char *path)
{
	const char *slash = strrchr(path, '/');

	return xstrndup(path, slash ? slash - path : 0);
}

bool path_is_plain(const char *path)
{
	if (!path || strlen(path) > TREE_PATH_MAX)
		return false;
	for (;;) {
		size_t length = strcspn(path, "/");

		if (length <= 2 && !strncmp(path, "..", length))
			return false;
		if (!path[length])
			return true;
		path += length + 1;
	}
}

int tree_cursor_seek(struct tree_cursor *cursor, const char *path)
{
	_cleanup_free_ char *folder = path_parent(path);

	if (cursor->folder && !strcmp(cursor->folder, folder))
		return cursor->fd;
	tree_cursor_release(cursor);
	cursor->fd = tree_open_folder(cursor->root, folder);
	if (cursor->fd >= 0)
		cursor->folder = TAKE_PTR(folder);
	return cursor->fd;
}

void tree_cursor_release(struct tree_cursor *cursor)
{
	if (cursor->folder)
		closep(&cursor->fd);
	free(TAKE_PTR(cursor->folder));
}

struct walk {
	int root;
	int (*visit)(void *context, const struct tree_entry *entry);
	void *context;
	struct strings pending; /* folders: depth costs neither stack nor descriptors */
};

static int walk_folder(struct walk *walk, const char *folder)
{
	_cleanup_strings_ struct strings names = {};
	_cleanup_close_ int dir = tree_open_folder(walk->root, folder);
	int r = dir < 0 ? dir : tree_list(dir, &names);

	if (r < 0)
		return walk->visit(walk->context,
		                   &(struct tree_entry){ .path = folder, .error = r });
	for (size_t i = 0; i < names.count && r >= 0; i++) {
		_cleanup_free_ char *path = path_join(folder, names.items[i]);
		struct tree_entry entry = { .dir = dir, .name = names.items[i], .path = path };

		if (strlen(path) > TREE_PATH_MAX)
			entry.error = -ENAMETOOLONG;
		else if (fstatat(dir, entry.name, &entry.status, AT_SYMLINK_NOFOLLOW) < 0)
			entry.error = -errno;
		if (entry.error == -ENOENT)
			continue;
		r = walk->visit(walk->context, &entry);
		if (r == 0 && !entry.error && S_ISDIR(entry.status.st_mode))
			strings_add(&walk->pending, TAKE_PTR(path));
	}
	return r;
}

int tree_walk(int root, int (*visit)(void *context, const struct tree_entry *entry), void *context)
{
	struct walk walk = { .root = root, .visit = visit, .context = context };
	int r = walk_folder(&walk, "");

	while (r >= 0 && walk.pending.count) {
		_cleanup_free_ char *folder = strings_pop(&walk.pending);

		r = walk_folder(&walk, folder);
	}
	strings_free(&walk.pending);
	return MIN(r, 0);
}

bool tree_is_kernel_interface(int fd)
{
	static const unsigned long kinds[] = {
		PROC_SUPER_MAGIC, SYSFS_MAGIC,        CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC,
		DEBUGFS_MAGIC,    TRACEFS_MAGIC,      SECURITYFS_MAGIC,   SELINUX_MAGIC,
		BPF_FS_MAGIC,     DEVPTS_SUPER_MAGIC, EFIVARFS_MAGIC,     PSTOREFS_MAGIC,
		BINFMTFS_MAGIC,   NSFS_MAGIC,         AUTOFS_SUPER_MAGIC, HUGETLBFS_MAGIC,
	};
	struct statfs filesystem;

	if (fstatfs(fd, &filesystem) < 0)
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if ((unsigned long)filesystem.f_type == kinds[i])
			return true;
	/* The rarer ones, such as configfs and mqueue, are known by having no blocks. */
	return !filesystem.f_blocks && filesystem.f_type != RAMFS_MAGIC &&
	       filesystem.f_type != TMPFS_MAGIC && filesystem.f_type != FUSE_SUPER_MAGIC;
}
