/* SPDX-License-Identifier: Apache-2.0 */
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "agent/workspace/live.h"
#include "base/alloc.h"
#include "base/file.h"

#define GROUPS_MAPPED_MAX 128 /* a map is written in one page */

static int hold_namespace(void *parent)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	while (getppid() == *(pid_t *)parent)
		pause();
	return 0;
}

/* A file with an unmapped group cannot be written, so the user's other groups map to themselves. */
static void format_groups(const struct identity *owner, gid_t host_id, struct buffer *out)
{
	buffer_printf(out, "%u %u 1\n", owner->gid, host_id);
	for (size_t i = 0; i < MIN(owner->group_count, GROUPS_MAPPED_MAX); i++) {
		gid_t group = owner->groups[i];
		bool mapped = group == owner->gid || group == host_id;

		for (size_t j = 0; j < i; j++)
			mapped |= owner->groups[j] == group;
		if (!mapped)
			buffer_printf(out, "%u %u 1\n", group, group);
	}
}

/* A mapping is given to the kernel as a user namespace, which takes a process to make. */
static int open_namespace(const struct identity *owner, uid_t host_id)
{
	_Alignas(16) char stack[32768];
	_cleanup_buffer_ struct buffer groups = {};
	_cleanup_free_ char *path = NULL;
	_cleanup_close_ int proc = -1;
	pid_t parent = getpid();
	pid_t child = clone(hold_namespace, stack + sizeof(stack), CLONE_NEWUSER, &parent);
	int r;

	if (child < 0)
		return -errno;
	format_groups(owner, host_id, &groups);
	path = xasprintf("/proc/%d", child);
	proc = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	r = proc < 0 ? -errno : file_printf(proc, "uid_map", "%u %u 1\n", owner->uid, host_id);
	r = r ?: file_printf(proc, "gid_map", "%s", groups.data);
	if (r == 0) {
		r = openat(proc, "ns/user", O_RDONLY | O_CLOEXEC);
		r = r < 0 ? -errno : r;
	}
	kill(child, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(child, NULL, __WALL));
	return r;
}

int idmap_mount(int host, const struct identity *owner, uid_t host_id, const char *mount_dir,
                struct error *err)
{
	_cleanup_close_ int namespace = open_namespace(owner, host_id), tree = -1;
	struct mount_attr attributes = {
		.attr_set = MOUNT_ATTR_IDMAP | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
		.propagation = MS_PRIVATE,
		.userns_fd = namespace,
	};

	if (namespace < 0)
		return error_errno(err, namespace, "cannot make a user namespace");
	tree = open_tree(host, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
	if (tree < 0)
		return error_errno(err, errno, "cannot bind the folder");
	if (mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof(attributes)) < 0)
		return error_set(
			err, errno,
			"its filesystem cannot be mounted with mapped ids, as ext4, XFS and "
			"btrfs can; use `workspace: {mode: staged}` in the policy");
	if (move_mount(tree, "", AT_FDCWD, mount_dir, MOVE_MOUNT_F_EMPTY_PATH) < 0)
		return error_errno(err, errno, "cannot mount the folder");
	return 0;
}
