/* SPDX-License-Identifier: Apache-2.0 */
/* A new, empty current folder. Each test is a process, and has its own. */
#pragma once

#include <criterion/criterion.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

static char scratch[] = "/tmp/corpoclaw-unit-XXXXXX";

static inline void scratch_enter(void)
{
	cr_assert(mkdtemp(scratch) && chdir(scratch) == 0);
}

static inline void scratch_remove(void)
{
	file_remove_tree(AT_FDCWD, scratch);
}

static inline void scratch_write(const char *path, const char *text)
{
	cr_assert_eq(file_replace(AT_FDCWD, path, text, strlen(text), 0600, false), 0, "%s", path);
}
