/* SPDX-License-Identifier: Apache-2.0 */
/* Seeing an open of a denied file without BPF LSM: with fanotify, on its mask. */
#include <sys/fanotify.h>
#include <sys/stat.h>

#include "agent/sandbox/file_rules.h"
#include "agent/watch/opens.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"

bool file_watch_open(struct file_rules *rules)
{
	/* With a limited queue, an open that does not fit in would be let through. */
	rules->watch_fd = fanotify_init(FAN_CLASS_CONTENT | FAN_CLOEXEC | FAN_NONBLOCK |
	                                        FAN_UNLIMITED_QUEUE | FAN_UNLIMITED_MARKS,
	                                O_RDONLY | O_CLOEXEC);
	/* A kernel without permission events says so only when asked for a mark. */
	if (rules->watch_fd >= 0 &&
	    fanotify_mark(rules->watch_fd, FAN_MARK_REMOVE, FAN_OPEN_PERM, AT_FDCWD, "/") < 0 &&
	    errno != ENOENT)
		closep(&rules->watch_fd);
	return rules->watch_fd >= 0;
}

static int mark_for_fanotify(int watch_fd, const struct rootfs_object *object, ino_t *inode)
{
	struct stat status;

	if (!object->is_mask)
		return 0;
	if (stat(object->source, &status) < 0 ||
	    fanotify_mark(watch_fd, FAN_MARK_ADD,
	                  FAN_OPEN_PERM | FAN_OPEN_EXEC_PERM |
	                          (S_ISDIR(status.st_mode) ? FAN_ONDIR : 0),
	                  AT_FDCWD, object->source) < 0)
		return -errno;
	*inode = status.st_ino;
	return 0;
}

int file_watch_mark(struct file_rules *rules, const struct rootfs *rootfs, struct error *err)
{
	rules->inodes = xcalloc(rootfs->object_count, sizeof(*rules->inodes));
	for (size_t i = 0; i < rootfs->object_count; i++) {
		const struct rootfs_object *object = &rootfs->objects[i];
		int r = mark_for_fanotify(rules->watch_fd, object, &rules->inodes[i]);

		if (r < 0)
			return error_errno(err, r, "cannot watch the denied path %s", object->path);
	}
	return 0;
}

/* Process 1 is the runtime and then our init, and never the workload. runc looks for /etc/passwd.
 */
static bool is_first_process(pid_t pid)
{
	_cleanup_free_ char *path = xasprintf("/proc/%d/status", pid);
	_cleanup_buffer_ struct buffer text = {};

	return file_read(AT_FDCWD, path, 1 << 20, &text) == 0 && strstr(text.data, "\t1\nNSpgid:");
}

static int refuse_open(int watch_fd, int fd)
{
	const struct fanotify_response response = { .fd = fd, .response = FAN_DENY };

	return write(watch_fd, &response, sizeof(response)) < 0 && errno != ENOENT ? -errno : 0;
}

int file_watch_next(const struct file_rules *rules, const struct rootfs *rootfs,
                    struct kernel_report *out)
{
	struct fanotify_event_metadata open_event;
	_cleanup_close_ int fd = -1;
	struct file_mark mark;
	struct stat status;
	size_t object = 0;
	bool exec;

	if (read(rules->watch_fd, &open_event, sizeof(open_event)) < 0)
		return -errno;
	fd = open_event.fd;
	if (is_first_process(open_event.pid))
		return refuse_open(rules->watch_fd, fd) ?: -EAGAIN;
	if (fstat(fd, &status) < 0)
		return -errno;
	while (object < rootfs->object_count && rules->inodes[object] != status.st_ino)
		object++;
	if (object == rootfs->object_count)
		return -ENOENT;

	mark = file_mark_of_object(rules, rootfs, object);
	exec = open_event.mask & FAN_OPEN_EXEC_PERM;
	*out = (struct kernel_report){ .event = {
					       .time_ns = clock_ns(CLOCK_MONOTONIC),
					       .type = exec ? EVENT_FILE_EXEC : EVENT_FILE_OPEN,
					       .action = exec ? mark.exec_action : mark.open_action,
					       .reason = mark.reason,
					       .rule = object,
					       .process = opener_process(open_event.pid),
				       } };
	return out->event.action == ACTION_KILL ? 0 : refuse_open(rules->watch_fd, fd);
}
