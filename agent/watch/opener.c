/* SPDX-License-Identifier: Apache-2.0 */
/* fanotify does not say how a file is being opened, but the registers of the waiting call do. */
#include <sys/syscall.h>

#include "agent/watch/opens.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

/* The event can reach us before its thread has gone to sleep, which on a busy host takes long. */
#define LOOKS_MAX 10000
#define LOOK_AGAIN_US 100

/* "NUMBER ARGUMENT..." once the thread sleeps, and "running" before. */
static bool read_call(pid_t thread, struct buffer *out)
{
	_cleanup_free_ char *path = xasprintf("/proc/%d/syscall", thread);

	for (int i = 0; i < LOOKS_MAX; i++) {
		buffer_truncate(out, 0);
		if (file_read(AT_FDCWD, path, 512, out) < 0 || !out->size)
			return false;
		if (!text_starts_with(out->data, "running"))
			return true;
		usleep(LOOK_AGAIN_US);
	}
	return false;
}

/* The other ABIs' opens have other numbers, and no call that has this one there opens a file. */
bool opener_may_read(pid_t thread, bool by_gofer)
{
	_cleanup_buffer_ struct buffer call = {};
	unsigned long flags = 0;
	char *at;

	if (!read_call(thread, &call) || strtol(call.data, &at, 10) != SYS_openat)
		return true;
	for (int argument = 0; argument < 3; argument++)
		flags = strtoul(at, &at, 16);
	/* gVisor's gofer opens each name that it passes. For the sandbox it goes through /proc. */
	if (by_gofer && (flags & O_NOFOLLOW))
		return false;
	return (flags & O_ACCMODE) != O_WRONLY;
}

static const char *value_of(const char *status, const char *key)
{
	const char *at = strstr(status, key);

	return at ? at + strlen(key) : "";
}

struct process_info opener_process(pid_t thread)
{
	_cleanup_free_ char *path = xasprintf("/proc/%d/status", thread);
	_cleanup_buffer_ struct buffer status = {};
	struct process_info process = { .pid = thread };
	const char *name;

	if (file_read(AT_FDCWD, path, 1 << 20, &status) < 0 || !status.size)
		return process;
	name = value_of(status.data, "Name:\t");
	memcpy(process.name, name, MIN(strcspn(name, "\n"), sizeof(process.name) - 1));
	process.pid = strtoul(value_of(status.data, "\nTgid:\t"), NULL, 10);
	process.parent_pid = strtoul(value_of(status.data, "\nPPid:\t"), NULL, 10);
	return process;
}
