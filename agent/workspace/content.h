/* SPDX-License-Identifier: Apache-2.0 */
/* The bytes of regular files. Holes cost nothing, however large. */
#pragma once

#include <sys/types.h>

/* Fills the empty file `to` with the `size` bytes of `from`, by reflink where that works. */
int content_copy(int from, int to, off_t size);
/* For two files of `size` bytes: 1 when they are equal, 0 when not, or -errno. */
int content_equal(int a, int b, off_t size);

/* Up to this many files are flushed one by one. For more, one syncfs() is cheaper. */
#define CONTENT_FSYNC_MAX 32
