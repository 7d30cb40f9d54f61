/* SPDX-License-Identifier: Apache-2.0 */
/* Finding the host's cgroup hierarchies, and the agent's place in them. */
#include <linux/magic.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "agent/cgroup/cgroup.h"
#include "base/alloc.h"
#include "base/file.h"

#define ROOT "/sys/fs/cgroup"

static const char *const names[CGROUP_HIERARCHIES] = { "unified", "memory", "cpu", "pids" };

/* Our line of /proc/self/cgroup for each hierarchy; NULL where there is none. */
struct membership {
	struct buffer text;
	const char *controllers[CGROUP_HIERARCHIES];
	const char *paths[CGROUP_HIERARCHIES];
};

static void membership_free(struct membership *membership)
{
	buffer_free(&membership->text);
}

static bool list_has(const char *list, const char *word, const char *separators)
{
	while (*list) {
		size_t length = strcspn(list, separators);

		if (length == strlen(word) && !strncmp(list, word, length))
			return true;
		list += length + !!list[length];
	}
	return false;
}

static int membership_read(struct membership *out)
{
	int r = file_read(AT_FDCWD, "/proc/self/cgroup", 1 << 20, &out->text);
	char *rest = out->text.data, *line;

	while (!r && (line = strsep(&rest, "\n"))) {
		const char *controllers;

		strsep(&line, ":");
		controllers = strsep(&line, ":");
		for (int i = 0; line && i < CGROUP_HIERARCHIES; i++) {
			if (i == CGROUP_UNIFIED ? !*controllers
			                        : list_has(controllers, names[i], ",")) {
				out->controllers[i] = controllers;
				out->paths[i] = strcmp(line, "/") ? line : "";
			}
		}
	}
	return r;
}

static bool is_cgroup2(const char *path)
{
	struct statfs filesystem;

	return statfs(path, &filesystem) == 0 && filesystem.f_type == CGROUP2_SUPER_MAGIC;
}

/* From a new cgroup namespace, a mount shows our own cgroup and cannot change the host's options.
 */
static _Noreturn void mount_own_cgroups(const struct membership *membership)
{
	if (unshare(CLONE_NEWCGROUP) < 0)
		_exit(errno);
	for (int i = 0; i < CGROUP_HIERARCHIES; i++) {
		char path[64];

		snprintf(path, sizeof(path), ROOT "/%s", names[i]);
		if (i != CGROUP_UNIFIED && !membership->controllers[i])
			continue;
		if (mkdir(path, 0755) < 0 ||
		    mount("cgroup", path, i == CGROUP_UNIFIED ? "cgroup2" : "cgroup",
		          MS_NOSUID | MS_NODEV | MS_NOEXEC, membership->controllers[i]) < 0)
			_exit(errno);
	}
	_exit(0);
}

static int mount_privately(struct membership *membership)
{
	int status;
	pid_t child;

	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
	    mount("cgroup", ROOT, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=0755") < 0)
		return -errno;
	child = fork();
	if (child == 0)
		mount_own_cgroups(membership);
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return -errno;
	for (int i = 0; i < CGROUP_HIERARCHIES; i++)
		membership->paths[i] = "";
	return WIFEXITED(status) ? -WEXITSTATUS(status) : -EIO;
}

/* Best effort: a limit whose controller is missing is refused when a policy sets it. */
static void delegate_controllers(const char *folder)
{
	_cleanup_close_ int dir = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	_cleanup_buffer_ struct buffer offered = {}, enabled = {};

	if (file_read(dir, "cgroup.controllers", 4096, &offered) < 0 ||
	    file_read(dir, "cgroup.subtree_control", 4096, &enabled) < 0)
		return;
	for (int i = CGROUP_MEMORY; i < CGROUP_HIERARCHIES; i++)
		if (list_has(offered.data, names[i], " \n") &&
		    !list_has(enabled.data, names[i], " \n"))
			file_printf(dir, "cgroup.subtree_control", "+%s", names[i]);
}

int cgroup_home_create(const char *name, struct cgroup *out, struct error *err)
{
	_cleanup_(membership_free) struct membership own = {};
	_cleanup_(cgroup_free) struct cgroup parent = {};
	bool pure = is_cgroup2(ROOT);
	int r = membership_read(&own);

	if (!r && !pure && !is_cgroup2(ROOT "/unified"))
		r = mount_privately(&own);
	if (r < 0)
		return error_errno(err, r, "cannot find or mount cgroup v2");

	/*
	 * Staying under our own cgroup keeps whatever limits we are under. A v2 cgroup with
	 * processes can give no controllers to its children, so there we go to the top.
	 */
	for (int i = 0; i < CGROUP_HIERARCHIES; i++) {
		if (i == CGROUP_UNIFIED ? pure : !own.controllers[i])
			parent.paths[i] = xstrdup(i == CGROUP_UNIFIED ? ROOT : "");
		else
			parent.paths[i] = xasprintf(ROOT "/%s%s", names[i], own.paths[i] ?: "");
	}
	cgroup_child(&parent, name, out);
	if (mkdir(out->paths[CGROUP_UNIFIED], 0755) < 0 && errno != EEXIST)
		return error_errno(err, errno, "cannot create the cgroup %s",
		                   out->paths[CGROUP_UNIFIED]);
	delegate_controllers(parent.paths[CGROUP_UNIFIED]);
	delegate_controllers(out->paths[CGROUP_UNIFIED]);
	return 0;
}
