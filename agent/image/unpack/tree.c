/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/image/unpack/tree.h"

#include <search.h>
#include <sys/stat.h>

#include "agent/image/unpack/bounds.h"
#include "base/alloc.h"
#include "base/file.h"

/* Stands for "this folder holds nothing of lower layers"; no entry has this name. */
#define PURGED ""

/* By the folder's inode, since symlinks give a folder many paths. */
struct own_name {
	ino_t folder;
	const char *name; /* shares the struct's allocation */
};

static int own_name_compare(const void *a, const void *b)
{
	const struct own_name *left = a, *right = b;

	if (left->folder != right->folder)
		return left->folder < right->folder ? -1 : 1;
	return strcmp(left->name, right->name);
}

static bool is_own(const struct tree *tree, ino_t folder, const char *name)
{
	return tfind(&(struct own_name){ folder, name }, &tree->own_names, own_name_compare);
}

static void make_own(struct tree *tree, ino_t folder, const char *name)
{
	size_t size = strlen(name) + 1;
	struct own_name *own;

	if (is_own(tree, folder, name))
		return;
	own = xcalloc(1, sizeof(*own) + size);
	*own = (struct own_name){ folder, memcpy(own + 1, name, size) };
	if (!tsearch(own, &tree->own_names, own_name_compare))
		abort();
}

static int step_into(struct tree *tree, const char *name)
{
	int fd = openat(tree->parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct stat status;

	if (fd < 0)
		return -errno;
	closep(&tree->parent);
	tree->parent = fd;
	if (fstat(fd, &status) < 0)
		return -errno;
	tree->parent_inode = status.st_ino;
	return 0;
}

static void forget_parent_path(struct tree *tree)
{
	free(TAKE_PTR(tree->parent_path));
}

int tree_enter(struct tree *tree, const char *path, bool create)
{
	_cleanup_free_ char *copy = xstrdup(path);
	char *rest = copy;
	int depth = 0, r;

	if (tree->parent_path && !strcmp(tree->parent_path, path))
		return 0;
	forget_parent_path(tree);
	r = step_into(tree, "/");
	for (const char *name; r == 0 && (name = strsep(&rest, "/"));) {
		if (!*name || !strcmp(name, "."))
			continue;
		if (++depth > FOLDER_DEPTH_MAX)
			return -ENAMETOOLONG;
		if (create) {
			if (mkdirat(tree->parent, name, 0755) < 0 && errno != EEXIST)
				return -errno;
			make_own(tree, tree->parent_inode, name);
		}
		r = step_into(tree, name);
	}
	if (r == 0 && create)
		tree->parent_path = xstrdup(path);
	return r;
}

int tree_claim(struct tree *tree, const char *name, bool keep_folder)
{
	struct stat status;

	make_own(tree, tree->parent_inode, name);
	if (fstatat(tree->parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : -errno;
	if (keep_folder && S_ISDIR(status.st_mode))
		return 1;
	if (!S_ISREG(status.st_mode))
		forget_parent_path(tree); /* it may have led through this name */
	return file_remove_tree(tree->parent, name);
}

static int purge(struct tree *tree, int dir, const char *name, int depth);

static int white_out(struct tree *tree, int dir, ino_t inode, const char *name, int depth)
{
	return is_own(tree, inode, name) ? purge(tree, dir, name, depth + 1)
	                                 : file_remove_tree(dir, name);
}

/* Removes what lower layers left in `name`, if that is a folder. */
static int purge(struct tree *tree, int dir, const char *name, int depth)
{
	_cleanup_close_ int fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	_cleanup_closedir_ DIR *listing = NULL;
	const struct dirent *entry;
	struct stat status;
	int r = 0;

	if (fd < 0)
		return errno == ENOTDIR || errno == ELOOP || errno == ENOENT ? 0 : -errno;
	if (depth > FOLDER_DEPTH_MAX)
		return -ENAMETOOLONG;
	if (fstat(fd, &status) < 0 || !(listing = fdopendir(fd)))
		return -errno;
	dir = TAKE_FD(fd);
	if (is_own(tree, status.st_ino, PURGED))
		return 0;
	make_own(tree, status.st_ino, PURGED);
	while (r == 0 && (entry = readdir(listing)))
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			r = white_out(tree, dir, status.st_ino, entry->d_name, depth);
	return r;
}

int tree_white_out(struct tree *tree, const char *name)
{
	forget_parent_path(tree);
	return white_out(tree, tree->parent, tree->parent_inode, name, 0);
}

int tree_make_opaque(struct tree *tree)
{
	forget_parent_path(tree);
	return purge(tree, tree->parent, ".", 0);
}

void tree_free(struct tree *tree)
{
	tdestroy(tree->own_names, free);
	closep(&tree->parent);
	free(tree->parent_path);
}
