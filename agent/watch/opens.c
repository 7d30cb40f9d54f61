/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/watch/opens.h"

#include <sys/fanotify.h>

#include "agent/rootfs/view.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/pidfd.h"
#include "base/text.h"

#define ROOT_PATIENCE_NS (120 * NS_PER_SECOND)
#define LOOK_AGAIN_US 1000

#ifndef FAN_MARK_EVICTABLE
#define FAN_MARK_EVICTABLE 0x200
#endif

struct fd_link {
	char text[32];
};

static struct fd_link link_to(int fd)
{
	struct fd_link link;

	snprintf(link.text, sizeof(link.text), "/proc/self/fd/%d", fd);
	return link;
}

static void read_path(int fd, char path[static PATH_MAX])
{
	ssize_t length = readlink(link_to(fd).text, path, PATH_MAX - 1);

	path[MAX(length, 0)] = '\0';
}

int opens_open(struct opens *opens)
{
	/* With a limited queue, an open that does not fit in would be let through. */
	opens->fd = fanotify_init(FAN_CLASS_CONTENT | FAN_CLOEXEC | FAN_NONBLOCK | FAN_REPORT_TID |
	                                  FAN_UNLIMITED_QUEUE | FAN_UNLIMITED_MARKS,
	                          O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return opens->fd < 0 ? -errno : 0;
}

/* The root's own filesystem was made for this sandbox, so whoever has it for a root is in it. */
static int find_root_in(const char *cgroup, const char *part, int root)
{
	_cleanup_free_ char *list = xasprintf("%s/%s/cgroup.procs", cgroup, part);
	_cleanup_buffer_ struct buffer pids = {};
	char *end;

	if (file_read(AT_FDCWD, list, 1 << 20, &pids) < 0 || !pids.size)
		return -EAGAIN;
	for (const char *at = pids.data;; at = end) {
		unsigned long pid = strtoul(at, &end, 10);
		_cleanup_free_ char *link = xasprintf("/proc/%lu/root", pid);
		_cleanup_close_ int fd = -1;

		if (end == at)
			return -EAGAIN;
		fd = open(link, O_PATH | O_DIRECTORY | O_CLOEXEC);
		if (fd >= 0 && fd_is_same_file(fd, root))
			return TAKE_FD(fd);
	}
}

static bool is_populated(const char *cgroup)
{
	_cleanup_free_ char *path = xasprintf("%s/cgroup.events", cgroup);
	_cleanup_buffer_ struct buffer text = {};

	return file_read(AT_FDCWD, path, 4096, &text) < 0 || !strstr(text.data, "populated 0");
}

/* Each runtime enters the root only once its mounts are made. */
static int await_root(const char *cgroup, int root)
{
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + ROOT_PATIENCE_NS;

	while (clock_ns(CLOCK_MONOTONIC) < deadline) {
		int fd = find_root_in(cgroup, "workload", root);

		if (fd >= 0 || (fd = find_root_in(cgroup, "runtime", root)) >= 0)
			return fd;
		if (!is_populated(cgroup))
			return -ESRCH;
		usleep(LOOK_AGAIN_US);
	}
	return -ETIMEDOUT;
}

/* A mount that a later one hides is not there, and one that the runtime covers is not ours. */
static int mark_mount(const struct opens *opens, int our_root, int their_root, const char *path)
{
	_cleanup_place_ struct view_place ours = VIEW_PLACE_NONE, theirs = VIEW_PLACE_NONE;
	int r;

	if (view_open(our_root, path, &ours) < 0 || text_path_below(path, "/dev"))
		return 0;
	r = view_open(their_root, path, &theirs);
	if (r < 0 || !fd_is_same_file(ours.fd, theirs.fd))
		return r ?: -EXDEV;
	if (fanotify_mark(opens->fd, FAN_MARK_ADD | FAN_MARK_MOUNT, FAN_OPEN_PERM, AT_FDCWD,
	                  link_to(theirs.fd).text) < 0)
		return -errno;
	return 0;
}

int opens_mark(struct opens *opens, const struct watched *watched, const char *cgroup)
{
	_cleanup_close_ int root = await_root(cgroup, watched->root);
	char path[PATH_MAX];
	int r = 0;

	if (root < 0)
		return root;
	for (size_t i = 0; !r && i < watched->mounts.count; i++)
		if (watched_uses_mount(watched, watched->mounts.items[i]))
			r = mark_mount(opens, watched->root, root, watched->mounts.items[i]);
	read_path(root, path);
	opens->root = xstrdup(path);
	return r ?: opens_keep(opens, cgroup);
}

int opens_next(const struct opens *opens, struct waiting_open *out)
{
	struct fanotify_event_metadata event;
	char path[PATH_MAX];
	const char *inside;

	/* What cannot be opened for us, the kernel has refused to the sandbox too. */
	if (read(opens->fd, &event, sizeof(event)) < 0)
		return -EAGAIN;
	out->fd = event.fd;
	out->thread = event.pid;
	read_path(event.fd, path);
	inside = *path ? text_path_below(path, opens->root) : NULL;
	snprintf(out->path, sizeof(out->path), "%s%.*s", inside ? "/" : "", PATH_MAX - 2,
	         inside ?: path);
	return 0;
}

void opens_forget(const struct opens *opens, const struct waiting_open *open)
{
	fanotify_mark(opens->fd,
	              FAN_MARK_ADD | FAN_MARK_IGNORED_MASK | FAN_MARK_IGNORED_SURV_MODIFY |
	                      FAN_MARK_EVICTABLE,
	              FAN_OPEN_PERM, open->fd, NULL);
}

int opens_answer(const struct opens *opens, struct waiting_open *open, bool allow)
{
	const struct fanotify_response response = { open->fd, allow ? FAN_ALLOW : FAN_DENY };

	/* The number is all that the kernel wants, and a file that we hold would be busy. */
	closep(&open->fd);
	return write(opens->fd, &response, sizeof(response)) < 0 && errno != ENOENT ? -errno : 0;
}

void opens_close(struct opens *opens)
{
	pidfd_end(&opens->keeper);
	closep(&opens->fd);
	free(TAKE_PTR(opens->root));
}
