/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/template/held_folder.h"

#include <sys/file.h>

#include "agent/workspace/tree.h"
#include "base/file.h"

#define HOLD_TRIES 8

int folder_open(int dir, const char *path)
{
	return openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

int folder_hold(const char *path, struct held_folder *out)
{
	int r = -ENOENT;

	/* Between any two of these steps the folder may be replaced, and swept away. */
	for (int tries = 0; r == -ENOENT && tries < HOLD_TRIES; tries++) {
		_cleanup_free_ char *real = realpath(path, NULL);
		_cleanup_close_ int fd = real ? folder_open(AT_FDCWD, real) : -1;
		struct stat status;

		if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_SH)) < 0 ||
		    fstat(fd, &status) < 0) {
			r = -errno;
		} else if (status.st_nlink && access(real, F_OK) == 0) {
			*out = (struct held_folder){ TAKE_FD(fd), TAKE_PTR(real) };
			r = 0;
		}
	}
	return r;
}

void folder_release(struct held_folder *folder)
{
	closep(&folder->fd);
	free(TAKE_PTR(folder->path));
}

int folder_lock(const char *path, struct error *err)
{
	int r = file_make_dirs(AT_FDCWD, path, 0700);
	_cleanup_close_ int fd = r < 0 ? -1 : folder_open(AT_FDCWD, path);

	if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0)
		return error_errno(err, r ?: errno, "cannot use %s", path);
	return TAKE_FD(fd);
}

/* A descriptor that keeps others from holding the folder, or -1 if somebody does. */
static int take_if_idle(int dir, const char *name)
{
	_cleanup_close_ int fd = folder_open(dir, name);

	return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 ? TAKE_FD(fd) : -1;
}

void folder_sweep(int dir, const char *const *keep)
{
	_cleanup_strings_ struct strings names = {};

	tree_list(dir, &names);
	for (size_t i = 0; i < names.count; i++) {
		const char *const *kept = keep;
		_cleanup_close_ int idle = -1;

		while (*kept && strcmp(*kept, names.items[i]) != 0)
			kept++;
		idle = *kept ? -1 : take_if_idle(dir, names.items[i]);
		if (idle >= 0)
			file_remove_tree(dir, names.items[i]);
	}
}
