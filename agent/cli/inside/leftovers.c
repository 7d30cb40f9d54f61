/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cli/inside/leftovers.h"

#include <dirent.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/cleanup.h"

#define ROUNDS 1000
#define ROUND_US 10000

static bool is_child(const char *pid)
{
	_cleanup_free_ char *path = xasprintf("/proc/%s/stat", pid);
	FILE *file = fopen(path, "re");
	char text[256] = "";
	const char *end;

	if (!file)
		return false;
	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
	fclose(file);
	/* "PID (NAME) STATE PARENT", where the name may hold anything. */
	end = strrchr(text, ')');
	return end && strlen(end) > 4 && strtol(end + 4, NULL, 10) == getpid();
}

static void kill_children(void)
{
	DIR *processes = opendir("/proc");

	for (struct dirent *entry; processes && (entry = readdir(processes));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid > 0 && is_child(entry->d_name))
			kill(pid, SIGKILL);
	}
	if (processes)
		closedir(processes);
}

int leftovers_end(void)
{
	for (int round = 0; round < ROUNDS; round++) {
		pid_t ended;

		while ((ended = waitpid(-1, NULL, WNOHANG | __WALL)) > 0)
			;
		if (ended < 0)
			return 0;
		kill_children();
		usleep(ROUND_US);
	}
	return -1;
}
