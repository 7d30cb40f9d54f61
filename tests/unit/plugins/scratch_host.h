/* SPDX-License-Identifier: Apache-2.0 */
/* The scratch folder as a host's root, and the options that a plugin makes of it. */
#pragma once

#include <criterion/criterion.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/strings.h"
#include "tests/unit/scratch.h"

static inline void host_put(const char *path, const void *data, size_t size)
{
	_cleanup_free_ char *folder = xstrndup(path, strrchr(path, '/') - path);

	cr_assert_eq(file_make_dirs(AT_FDCWD, folder, 0755), 0);
	cr_assert_eq(file_replace(AT_FDCWD, path, data, size, 0644, false), 0);
}

static inline void host_write(const char *path, const char *text)
{
	host_put(path, text, strlen(text));
}

/* One to a line. Frees the words; the caller frees the result. */
static inline char *lines_of(struct strings *words)
{
	struct buffer text = {};

	buffer_printf(&text, "\n");
	for (size_t i = 0; i < words->count; i++)
		buffer_printf(&text, "%s\n", words->items[i]);
	strings_free(words);
	return buffer_take(&text);
}

#define assert_has(text, part) cr_assert_not_null(strstr(text, part), "no %s in %s", part, text)
#define assert_lacks(text, part) cr_assert_null(strstr(text, part), "%s in %s", part, text)
