/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/paths/paths.h"

#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/cleanup.h"

#define REPLACED " (deleted)"
#define SERVICE_CREDENTIALS "/run/credentials/corpoclaw.service"

const char *paths_program(void)
{
	static char program[PATH_MAX];
	ssize_t length, name;

	if (*program)
		return program;
	length = readlink("/proc/self/exe", program, sizeof(program) - 1);
	if (length < 0)
		return "/usr/bin/corpoclaw";
	/* After an upgrade the kernel marks the name, and the new files are in the same place. */
	name = length - (ssize_t)strlen(REPLACED);
	if (name > 0 && !strcmp(program + name, REPLACED))
		program[name] = '\0';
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

char *paths_service_credential(const char *name)
{
	return xasprintf("%s/%s", getenv("CREDENTIALS_DIRECTORY") ?: SERVICE_CREDENTIALS, name);
}
