/* SPDX-License-Identifier: Apache-2.0 */
/* A pod's containers, from the runtime's hook until their last process is gone. */
#include <sched.h>
#include <sys/pidfd.h>

#include "agent/pod/cgroups.h"
#include "agent/pod/pod.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

#define IMAGE_MAX 512
#define IMAGES_MAX 16

static void release(struct supervisor *supervisor, struct container *container)
{
	container->record.ended = true;
	container_cgroup_forget(&supervisor->slot.record, &container->record);
	pod_unmark_targets(supervisor, container);
}

static void container_free(struct container *container)
{
	if (container->record.cgroup_id)
		free(container->record.cgroup);
	free(container->record.id);
	free(container);
}

size_t pod_release_containers(struct supervisor *supervisor)
{
	const struct pod *pod = supervisor->pod;
	size_t running = 0;

	for (size_t i = 0; i < pod->container_count; i++) {
		struct container *container = pod->containers[i];

		if (!container->record.ended && !container_cgroup_is_populated(&container->record))
			release(supervisor, container);
		running += !container->record.ended && pod->record.shares_kernel;
	}
	return running;
}

/* One that has ended is remembered for as long as there is room: the runtime lists it a while. */
static int make_room(struct supervisor *supervisor, struct error *err)
{
	struct pod *pod = supervisor->pod;
	size_t i = 0;

	pod_release_containers(supervisor);
	if (pod->container_count < POD_CONTAINERS_MAX)
		return 0;
	while (i < pod->container_count && !pod->containers[i]->record.ended)
		i++;
	if (i == pod->container_count)
		return error_set(err, E2BIG, "a pod may have %d containers at once",
		                 POD_CONTAINERS_MAX);
	container_free(pod->containers[i]);
	for (pod->record.n_containers = --pod->container_count; i < pod->container_count; i++) {
		pod->containers[i] = pod->containers[i + 1];
		pod->records[i] = pod->records[i + 1];
	}
	return 0;
}

static bool is_in_namespace(int process, const char *name, const struct stat *namespace)
{
	struct stat status;

	return !fstatat(process, name, &status, 0) && stat_is_same_file(&status, namespace);
}

/* Masks must not land on the host, and the hooks take the host's processes for the runtime's. */
static int check_namespaces(const struct pod *pod, int process, struct error *err)
{
	struct stat pids, mounts;

	if (stat("/proc/self/ns/pid", &pids) < 0 || stat("/proc/self/ns/mnt", &mounts) < 0)
		return error_errno(err, errno, "cannot look at the agent's namespaces");
	if (!is_in_namespace(process, "ns/net", &pod->netns))
		return error_set(err, EPERM, "it is not in the pod's network namespace");
	if (is_in_namespace(process, "ns/pid", &pids) ||
	    is_in_namespace(process, "ns/mnt", &mounts))
		return error_set(err, EPERM,
		                 "it shares the host's processes or mounts; drop hostPID");
	return 0;
}

static int move_to(int namespace, int root)
{
	return setns(namespace, CLONE_NEWNS) < 0 || fchdir(root) < 0 || chroot(".") < 0 ? -errno
	                                                                                : 0;
}

/* The runtime has made the container's mounts, and has not yet changed its root. */
static int guard_inside(struct supervisor *supervisor, struct container *container,
                        const struct container_spec *spec, int process, const char *bundle,
                        struct error *err)
{
	_cleanup_close_ int ours = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
	_cleanup_close_ int our_root = open("/", O_PATH | O_CLOEXEC);
	_cleanup_close_ int theirs = openat(process, "ns/mnt", O_RDONLY | O_CLOEXEC);
	_cleanup_close_ int their_root = openat(process, "root", O_PATH | O_CLOEXEC);
	_cleanup_free_ char *named =
		*spec->root == '/' ? xstrdup(spec->root) : xasprintf("%s/%s", bundle, spec->root);
	_cleanup_free_ char *root = NULL;
	int r;

	if (ours < 0 || our_root < 0 || theirs < 0 || their_root < 0)
		return error_errno(err, errno, "cannot open its mount namespace");
	r = move_to(theirs, their_root);
	if (!r && !(root = realpath(named, NULL)))
		r = error_negative(errno);
	r = r < 0 ? error_errno(err, r, "cannot enter %s", named)
	          : pod_guard_files(supervisor, container, spec, root, err);
	/* The agent cuts off the pod of a supervisor that dies. */
	if (move_to(ours, our_root) < 0)
		abort();
	return r;
}

static int govern(struct supervisor *supervisor, struct container *container,
                  const struct container_spec *spec, int process,
                  const Corpoclaw__PodContainerRequest *request, struct error *err)
{
	struct enforcer *enforcer = supervisor->slot.enforcer;
	int r = container_spec_check_confined(spec, err) ?:
	        check_namespaces(supervisor->pod, process, err) ?:
	        container_cgroup_find((pid_t)request->pid, NULL, &container->record, err);

	if (!r && pod_has_path_rules(supervisor->first_policy))
		r = guard_inside(supervisor, container, spec, process, request->bundle, err);
	if (r < 0 || !(enforcer->has_tracepoints || enforcer_has_lsm(enforcer)))
		return r;
	enforcer->state->init_started = true;
	r = container_cgroup_register(&supervisor->slot.record, &container->record);
	return r < 0 ? error_errno(err, r, "cannot bring its cgroup under the policy") : 0;
}

/* The process is a VMM, a shim or gVisor's kernel. It is only ever killed, and last of all. */
static void note_sandbox(struct pod *pod, struct container *container, int process, pid_t pid)
{
	if (container_cgroup_find(pid, pod->attachment->pod->id, &container->record, NULL) < 0 &&
	    pod->sandbox_pidfd < 0 && is_in_namespace(process, "ns/net", &pod->netns))
		pod->sandbox_pidfd = pidfd_open(pid, 0);
}

static void learn(struct supervisor *supervisor, const struct container_spec *spec,
                  const char *image)
{
	struct strings *images = &supervisor->pod->images;
	Corpoclaw__PodOrigin *origin = supervisor->info.in_pod;
	_cleanup_buffer_ struct buffer joined = {};

	for (size_t i = 0; i < spec->environment.count; i++)
		redactor_learn_variable(&supervisor->redactor, spec->environment.items[i]);
	if (!*image || strlen(image) > IMAGE_MAX || images->count >= IMAGES_MAX ||
	    strings_have(images, image))
		return;
	strings_add(images, xstrdup(image));
	buffer_printf(&joined, "%s%s", origin->image, *origin->image ? "," : "");
	text_escape(&joined, image, strlen(image));
	if (*origin->image)
		free(origin->image);
	origin->image = buffer_take(&joined);
}

static int read_spec(int process, const char *bundle, struct container_spec *out, struct error *err)
{
	_cleanup_free_ char *theirs = xasprintf("root%s/config.json", bundle);
	_cleanup_buffer_ struct buffer text = {};
	int r = file_read(process, theirs, CONTAINER_SPEC_MAX, &text);

	/* gVisor has left the host's folders behind by now. */
	if (r == -ENOENT)
		r = file_read(AT_FDCWD, theirs + strlen("root"), CONTAINER_SPEC_MAX, &text);
	return r < 0 ? error_errno(err, r, "cannot read %s/config.json", bundle)
	             : container_spec_parse(text.data, text.size, out, err);
}

static int admit(struct supervisor *supervisor, const Corpoclaw__PodContainerRequest *request,
                 struct container_spec *spec, struct error *err)
{
	_cleanup_free_ char *folder = xasprintf("/proc/%u", request->pid), *detail = NULL;
	_cleanup_close_ int process = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct pod *pod = supervisor->pod;
	struct container *container;
	int r = make_room(supervisor, err) ?: read_spec(process, request->bundle, spec, err);

	if (!r && supervisor->responses.asked_count)
		r = error_set(err, EBUSY, "the pod is frozen until `corpoclaw approve` answers");
	r = r ?: pod_screen_container(supervisor, spec, err);
	if (!r && !pod->container_count)
		r = pod_confirm_runtime(pod, err);
	if (!r && pod->has_sensor && !supervisor_has_guest_sensor(supervisor))
		r = pod_call_sensor(supervisor, process, err);
	if (r < 0)
		return r;
	container = xcalloc(1, sizeof(*container));
	corpoclaw__pod_container__init(&container->record);
	container->record.id = xstrdup(request->id);
	if (pod->record.shares_kernel)
		r = govern(supervisor, container, spec, process, request, err);
	else
		note_sandbox(pod, container, process, (pid_t)request->pid);
	if (r < 0) {
		release(supervisor, container);
		container_free(container);
		return r;
	}
	pod->containers[pod->container_count] = container;
	pod->records[pod->container_count] = &container->record;
	pod->record.n_containers = ++pod->container_count;
	learn(supervisor, spec, *spec->image ? spec->image : request->image);
	detail = xasprintf("%s %.*s", request->id, IMAGE_MAX,
	                   *spec->name ? spec->name : request->name);
	supervisor_note(supervisor, "container", detail, "");
	return 0;
}

int pod_admit_container(struct supervisor *supervisor,
                        const Corpoclaw__PodContainerRequest *request, struct error *err)
{
	_cleanup_(container_spec_free) struct container_spec spec = {};
	const struct pod *pod = supervisor->pod;
	bool known = false;
	int r;

	for (size_t i = 0; i < pod->container_count; i++)
		known |= !pod->records[i]->ended && !strcmp(pod->records[i]->id, request->id);
	r = (known ? 0 : admit(supervisor, request, &spec, err))
	            ?: supervisor_announce(supervisor, err);
	if (r < 0)
		return error_wrap(err, r, "container %s",
		                  spec.name && *spec.name ? spec.name : request->id);
	return 0;
}

int pod_freeze(const struct pod *pod, bool frozen)
{
	int r = pod->record.shares_kernel ? 0 : -EOPNOTSUPP;

	for (size_t i = 0; !r && i < pod->container_count; i++)
		if (container_cgroup_is_populated(pod->records[i]))
			r = container_cgroup_set(pod->records[i], "cgroup.freeze", frozen);
	return r;
}
