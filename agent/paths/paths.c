/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/paths/paths.h"

#include <libgen.h>

#include "base/alloc.h"
#include "base/cleanup.h"

const char *paths_program(void)
{
	static char *program;

	if (!program)
		program = realpath("/proc/self/exe", NULL) ?: xstrdup("/usr/bin/corpoclaw");
	return program;
}

static const char *under_prefix(char **cache, const char *relative)
{
	if (!*cache) {
		_cleanup_free_ char *program = xstrdup(paths_program());
		const char *prefix = dirname(dirname(program));

		*cache = xasprintf("%s/%s", strcmp(prefix, "/") ? prefix : "", relative);
	}
	return *cache;
}

const char *paths_lib_dir(void)
{
	static char *cache;

	return under_prefix(&cache, "lib/corpoclaw");
}

const char *paths_profile_dir(void)
{
	static char *cache;

	return under_prefix(&cache, "share/corpoclaw/profiles");
}
