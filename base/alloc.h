/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Allocation that aborts when memory runs out. Every input has a stated size limit, and the kernel
 * goes on enforcing when a process of ours dies, so an abort opens nothing.
 */
#pragma once

#include <stddef.h>
#include <string.h>

#include "base/macro.h"

#define _allocates_ __attribute__((returns_nonnull, warn_unused_result))

void *xcalloc(size_t count, size_t size) _allocates_;
void *xreallocarray(void *pointer, size_t count, size_t size) _allocates_;
char *xstrdup(const char *text) _allocates_;
char *xstrndup(const char *text, size_t length) _allocates_;
char *xasprintf(const char *format, ...) _printf_(1, 2) _allocates_;

/* Makes room for element number `count`. The capacity is implied: the next power of two. */
void *array_reserve(void *array, size_t count, size_t size) _allocates_;

/* Appends a zeroed element to an array that only this macro has grown, and yields its address. */
#define ARRAY_PUSH(array, count)                                                     \
	({                                                                           \
		(array) = (__typeof__(array))array_reserve((void *)(array), (count), \
		                                           sizeof(*(array)));        \
		memset((void *)&(array)[count], 0, sizeof(*(array)));                \
		&(array)[(count)++];                                                 \
	})
