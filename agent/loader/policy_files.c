/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/loader/policy_files.h"

#include <string.h>

#include "agent/paths/paths.h"
#include "base/fd.h"
#include "base/file.h"

#define PROFILE_SUFFIX ".yaml"

int policy_files_read(_unused_ void *context, const char *path, struct buffer *out)
{
	/* Opening it anew fails on a socket, and on a pipe that another user made. */
	if (!strcmp(path, "/dev/stdin"))
		return fd_read_all(STDIN_FILENO, POLICY_FILE_MAX, out);
	return file_read(AT_FDCWD, path, POLICY_FILE_MAX, out);
}

void policy_files_list_profiles(const char *profile_dir, struct buffer *out)
{
	struct dirent **entries = NULL;
	int count = scandir(profile_dir, &entries, NULL, alphasort);

	for (int i = 0; i < count; i++) {
		char *name = entries[i]->d_name, *suffix = strrchr(name, '.');

		if (suffix && !strcmp(suffix, PROFILE_SUFFIX)) {
			*suffix = '\0';
			buffer_append(out, name, strlen(name) + 1);
		}
		free(entries[i]);
	}
	free((void *)entries);
}

struct policy_loader policy_files_loader(void)
{
	return (struct policy_loader){
		.read = policy_files_read,
		.profile_dir = paths_profile_dir(),
		.list_profiles = policy_files_list_profiles,
	};
}
