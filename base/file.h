/* SPDX-License-Identifier: Apache-2.0 */
/* Whole files and trees. Paths are relative to `dir`, which may be AT_FDCWD. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/buffer.h"

/* Appends the file to `out`; -EFBIG past `limit` bytes. */
int file_read(int dir, const char *path, size_t limit, struct buffer *out);
/* One write to a file that exists, as procfs and cgroupfs want it. */
int file_printf(int dir, const char *path, const char *format, ...) _printf_(3, 4);
/* Readers see the old contents or the new. With `durable` that also holds after a power cut. */
int file_replace(int dir, const char *path, const void *data, size_t size, mode_t mode,
                 bool durable);
int file_make_dirs(int dir, const char *path, mode_t mode);
/*
 * Removes a file or a tree of any depth. Follows no symlink and stops with -EXDEV at a mount
 * point. A path that is not there is no error.
 */
int file_remove_tree(int dir, const char *path);
/* openat2(2), always close-on-exec. Returns the descriptor. */
int file_open_resolved(int dir, const char *path, int flags, mode_t mode, unsigned int resolve);
/* Follows symlinks. False if either is missing. */
bool file_is_same(const char *one, const char *other);

static inline bool stat_is_same_file(const struct stat *one, const struct stat *other)
{
	return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}
