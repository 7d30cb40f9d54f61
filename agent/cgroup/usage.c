/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cgroup/usage.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/file.h"

#define SMALL_FILE_MAX 4096
#define PROCESS_LIST_MAX (32u << 20)

/* The number after the first `mark`, or 0. */
static uint64_t read_number(int dir, const char *file, const char *mark)
{
	_cleanup_buffer_ struct buffer text = {};
	const char *at = NULL;

	if (file_read(dir, file, SMALL_FILE_MAX, &text) == 0 && text.size)
		at = strstr(text.data, mark);
	return at ? strtoull(at + strlen(mark), NULL, 10) : 0;
}

static uint64_t resident_bytes(const char *pid)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%s/statm", pid);
	return read_number(AT_FDCWD, path, " ") * (uint64_t)getpagesize();
}

void cgroup_add_usage(const char *path, struct cgroup_usage *usage)
{
	_cleanup_close_ int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	_cleanup_buffer_ struct buffer pids = {};
	uint64_t memory;

	if (dir < 0)
		return;
	memory = read_number(dir, "memory.current", "");
	usage->memory_bytes += memory;
	usage->cpu_ns += read_number(dir, "cpu.stat", "usage_usec ") * 1000;
	file_read(dir, "cgroup.procs", PROCESS_LIST_MAX, &pids);
	for (char *rest = pids.data, *pid; (pid = strsep(&rest, "\n")) && *pid;) {
		usage->processes++;
		usage->memory_bytes += memory ? 0 : resident_bytes(pid);
	}
}
