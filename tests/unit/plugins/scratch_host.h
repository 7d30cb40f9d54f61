/* SPDX-License-Identifier: Apache-2.0 */
/* A folder that stands for a host's root. Each test is a process, and has its own. */
#pragma once

#include <criterion/criterion.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/strings.h"

static char host[] = "/tmp/corpoclaw-host-XXXXXX";

static inline void host_make(void)
{
	cr_assert_not_null(mkdtemp(host));
	cr_assert_eq(chdir(host), 0);
}

static inline void host_remove(void)
{
	file_remove_tree(AT_FDCWD, host);
}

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
