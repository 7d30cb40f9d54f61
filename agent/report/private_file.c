/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/report/private_file.h"

#include <libgen.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/listing.h"

#define LINKS_MAX 8

static int walk(int from, const char *path, int links);

static int step(int folder, const char *name, int links)
{
	_cleanup_close_ int fd = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	char target[PATH_MAX] = {};
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return -errno;
	if (!S_ISLNK(status.st_mode))
		return TAKE_FD(fd);
	if (links == LINKS_MAX || (status.st_uid != 0 && status.st_uid != geteuid()))
		return -ELOOP;
	if (readlinkat(fd, "", target, sizeof(target) - 1) < 0)
		return -errno;
	return walk(folder, target, links + 1);
}

static int walk(int from, const char *path, int links)
{
	_cleanup_close_ int folder = step(from, *path == '/' ? "/" : ".", links);
	_cleanup_free_ char *copy = xstrdup(path);
	char *rest = copy;

	for (const char *name; folder >= 0 && (name = strsep(&rest, "/"));) {
		int next = step(folder, *name ? name : ".", links);

		close(folder);
		folder = next;
	}
	return TAKE_FD(folder);
}

/* Returns the folder that holds `path`. The caller frees `name`. */
static int open_parent(const char *path, char **name)
{
	_cleanup_free_ char *head = xstrdup(path), *tail = xstrdup(path);

	*name = xstrdup(basename(tail));
	return *path ? walk(AT_FDCWD, dirname(head), 0) : -ENOENT;
}

static int fail(struct error *err, int code, const char *path)
{
	if (code == -ELOOP)
		return error_set(err, code, "will not write %s through a symlink", path);
	return error_errno(err, code, "cannot write %s", path);
}

/* 0 if `name` is absent or of that type. */
static int check_type(int folder, const char *name, mode_t type, const char *path,
                      struct error *err)
{
	struct stat status;

	if (folder < 0)
		return fail(err, folder, path);
	if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
	    (status.st_mode & S_IFMT) == type)
		return 0;
	if (S_ISLNK(status.st_mode))
		return fail(err, -ELOOP, path);
	return error_set(err, EEXIST, "%s is there already, and is no %s", path,
	                 type == S_IFDIR ? "folder" : "regular file");
}

int private_file_write(const char *path, const struct buffer *content, struct error *err)
{
	_cleanup_free_ char *name = NULL;
	_cleanup_close_ int folder = open_parent(path, &name);
	int r = check_type(folder, name, S_IFREG, path, err);

	if (r < 0)
		return r;
	r = file_replace(folder, name, content->data, content->size, 0600, false);
	return r < 0 ? fail(err, r, path) : 0;
}

static bool is_empty(int folder)
{
	_cleanup_closedir_ DIR *listing = listing_of(folder);
	const struct dirent *entry;

	while (listing && (entry = readdir(listing)))
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			return false;
	return listing;
}

int private_folder_open(const char *path, bool *made, struct error *err)
{
	_cleanup_free_ char *name = NULL;
	_cleanup_close_ int parent = open_parent(path, &name), folder = -1;
	int r = check_type(parent, name, S_IFDIR, path, err);
	struct stat status;

	if (r < 0)
		return r;
	*made = mkdirat(parent, name, 0700) == 0;
	if (*made || errno == EEXIST)
		folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (folder < 0 || fstat(folder, &status) < 0)
		return fail(err, -errno, path);
	if (!is_empty(folder))
		return error_set(err, EEXIST,
		                 "%s is not empty, and nothing is overwritten; name a new folder",
		                 path);
	if (status.st_uid != geteuid())
		return error_set(err, EEXIST, "%s belongs to another user; name a new folder",
		                 path);
	return TAKE_FD(folder);
}
