/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/pod/cgroups.h"

#include <bpf/bpf.h>
#include <ctype.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "agent/cni/pod_cgroup.h"
#include "agent/enforce/pins.h"
#include "base/alloc.h"
#include "base/file.h"
#include "schemas/pod_cgroups.h"

/* A shorter id could be part of any name. */
#define ID_MIN 12
#define KERNEL_MINOR_BITS 20

bool container_cgroup_is_named_for(const char *path, const char *id)
{
	const char *name = strrchr(path, '/'), *at = name ? strstr(name, id) : NULL;

	return at && strlen(id) >= ID_MIN && !strstr(path, "/../") &&
	       !isalnum((unsigned char)at[-1]) && !isalnum((unsigned char)at[strlen(id)]);
}

/* Starts with a newline, so that each line does. */
static int read_lines(int dir, const char *path, struct buffer *out)
{
	buffer_printf(out, "\n");
	return file_read(dir, path, 1 << 20, out);
}

int container_cgroup_find(pid_t pid, const char *pod_id, Corpoclaw__PodContainer *container,
                          struct error *err)
{
	_cleanup_free_ char *own = xasprintf("/proc/%d/cgroup", pid),
			    *line = xasprintf("\n%d\n", pid);
	_cleanup_buffer_ struct buffer membership = {}, members = {};
	_cleanup_free_ char *path = NULL;
	_cleanup_close_ int dir = -1;
	const char *unified;
	struct stat status;

	if (read_lines(AT_FDCWD, own, &membership) < 0 ||
	    !(unified = strstr(membership.data, "\n0::")))
		return error_set(err, ESRCH, "process %d is in no cgroup v2", pid);
	unified += strlen("\n0::");
	path = xasprintf("%s%.*s", pod_cgroup_root(), (int)strcspn(unified, "\n"), unified);
	if (!container_cgroup_is_named_for(path, container->id) &&
	    !(pod_id && container_cgroup_is_named_for(path, pod_id)))
		return error_set(err, EPERM, "it has no cgroup of its own, but is in %s", path);
	/* A mount from another cgroup namespace could show another cgroup there. */
	dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (dir < 0 || fstat(dir, &status) < 0 || read_lines(dir, "cgroup.procs", &members) < 0 ||
	    !strstr(members.data, line))
		return error_set(err, ESRCH, "the agent does not find process %d in %s", pid, path);
	container->cgroup = TAKE_PTR(path);
	container->cgroup_id = status.st_ino;
	return 0;
}

static int prepare_entry(const Corpoclaw__SandboxRecord *sandbox, struct pod_cgroup *out)
{
	struct stat pids;

	if (stat("/proc/self/ns/pid", &pids) < 0)
		return error_negative(errno);
	*out = (struct pod_cgroup){
		.owner = sandbox->cgroup_id,
		.runtime_device =
			(uint64_t)major(pids.st_dev) << KERNEL_MINOR_BITS | minor(pids.st_dev),
		.runtime_inode = pids.st_ino,
		.slot = sandbox->slot,
	};
	return pinned_map_set(sandbox->pins, "has_pods", &(uint32_t){ 0 }, &(uint32_t){ 1 });
}

int container_cgroup_register(const Corpoclaw__SandboxRecord *sandbox,
                              const Corpoclaw__PodContainer *container)
{
	struct pod_cgroup entry;

	return prepare_entry(sandbox, &entry)
	               ?: pinned_map_set(sandbox->pins, "pod_cgroups", &container->cgroup_id,
	                                 &entry);
}

void container_cgroup_forget(const Corpoclaw__SandboxRecord *sandbox,
                             const Corpoclaw__PodContainer *container)
{
	if (container->cgroup_id)
		pinned_map_set(sandbox->pins, "pod_cgroups", &container->cgroup_id, NULL);
}

static int open_cgroup(const Corpoclaw__PodContainer *container)
{
	_cleanup_close_ int dir = open(container->cgroup, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct stat status;

	if (dir < 0 || fstat(dir, &status) < 0)
		return -errno;
	return status.st_ino == container->cgroup_id ? TAKE_FD(dir) : -ENOENT;
}

/* In doubt it is: the rules come off a cgroup that is not. */
bool container_cgroup_is_populated(const Corpoclaw__PodContainer *container)
{
	_cleanup_close_ int dir = open_cgroup(container);
	_cleanup_buffer_ struct buffer events = {};
	int r = dir < 0 ? dir : read_lines(dir, "cgroup.events", &events);

	return r < 0 ? r != -ENOENT && r != -ENODEV : !strstr(events.data, "\npopulated 0");
}

int container_cgroup_set(const Corpoclaw__PodContainer *container, const char *file, bool value)
{
	_cleanup_close_ int dir = open_cgroup(container);

	return dir < 0 ? dir : file_printf(dir, file, "%d", value);
}

/* systemd's slices have underscores in place of the uid's dashes. */
static bool is_named_for_pod(const char *path, const char *uid)
{
	_cleanup_free_ char *name = xasprintf("pod%s", uid);

	if (container_cgroup_is_named_for(path, name))
		return true;
	for (char *dash = name; (dash = strchr(dash, '-'));)
		*dash = '_';
	return container_cgroup_is_named_for(path, name);
}

int pod_parent_watch(const Corpoclaw__SandboxRecord *sandbox)
{
	const Corpoclaw__PodAttachRequest *attachment = sandbox->pod->attachment;
	_cleanup_free_ char *path = xasprintf("%s%s", pod_cgroup_root(), attachment->cgroup);
	struct pod_parent entry = {};
	struct stat status;
	uint64_t id;
	int r;

	if (*attachment->cgroup != '/' || !is_named_for_pod(path, attachment->pod->uid) ||
	    stat(path, &status) < 0)
		return -ENOENT;
	id = status.st_ino;
	r = prepare_entry(sandbox, &entry.cgroup)
	            ?: pinned_map_set(sandbox->pins, "pod_parents", &id, &entry);
	sandbox->pod->parent_id = r < 0 ? 0 : id;
	return r;
}

/* The pod's next sandbox has the same cgroup, and may have taken the entry over. */
static bool read_own_parent(const Corpoclaw__SandboxRecord *sandbox, struct pod_parent *out)
{
	_cleanup_close_ int map =
		sandbox->pod->parent_id ? pin_open(sandbox->pins, "pod_parents") : -1;

	return map >= 0 && !bpf_map_lookup_elem(map, &sandbox->pod->parent_id, out) &&
	       out->cgroup.owner == sandbox->cgroup_id;
}

bool pod_parent_has_stray(const Corpoclaw__SandboxRecord *sandbox)
{
	struct pod_parent entry;

	return read_own_parent(sandbox, &entry) && entry.has_stray;
}

void pod_parent_forget(const Corpoclaw__SandboxRecord *sandbox)
{
	struct pod_parent entry;

	if (read_own_parent(sandbox, &entry))
		pinned_map_set(sandbox->pins, "pod_parents", &sandbox->pod->parent_id, NULL);
}
