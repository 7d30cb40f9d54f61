/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/workspace/tool.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdint.h>
#include <sys/wait.h>

#include "base/fd.h"

int tool_run(const char *const *argv, const int *pass, size_t pass_count, struct buffer *output)
{
	posix_spawn_file_actions_t actions;
	int ends[2], status, r;
	pid_t child;

	buffer_extend(output, 0);
	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	posix_spawn_file_actions_init(&actions);
	for (size_t i = 0; i < pass_count; i++) /* onto itself: clears close-on-exec */
		posix_spawn_file_actions_adddup2(&actions, pass[i], pass[i]);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
	r = posix_spawn(&child, argv[0], &actions, NULL, (char **)argv, (char *[]){ NULL });
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	fd_read_all(ends[0], SIZE_MAX, output);
	close(ends[0]);
	if (r)
		return -r;
	if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
		return -errno;
	return WIFEXITED(status) ? WEXITSTATUS(status) : -EINTR;
}
