/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A supervisor's side of a sandbox that a container runtime starts. It has no workspace, root
 * folder or client: it holds the pod's link, and the cgroups of the containers that it is told of.
 */
#pragma once

#include <sys/stat.h>

#include "agent/pod/spec.h"
#include "agent/sandbox/supervisor.h"
#include "cri/handlers.h"

#define POD_CONTAINERS_MAX 128 /* running, or remembered as ended */

struct container {
	Corpoclaw__PodContainer record; /* owns its strings */
	struct rootfs guarded;          /* keeps the marked inodes alive */
	uint64_t *inodes;               /* their addresses, sorted */
	size_t inode_count;
};

struct pod {
	const Corpoclaw__PodAttachRequest *attachment;
	struct cri cri;
	struct error unasked; /* why the runtime could not be asked, if it could not */
	enum handler_kind kind;
	bool has_sensor;        /* in its guest, by the operator's word */
	bool host_pulls_images; /* of a confidential pod, beside its guest */
	int machine;            /* the VMM's folder in /proc, once the sensor has been called */
	struct corpoclaw_plugin plugin; /* stands for the runtime in the supervisor's loop */
	struct stat netns;
	int timer_fd;
	int sandbox_pidfd; /* of a VMM or the like that has no cgroup of its own, or negative */
	struct strings images;
	struct container *containers[POD_CONTAINERS_MAX]; /* oldest first */
	size_t container_count;
	Corpoclaw__PodContainer *records[POD_CONTAINERS_MAX];
	Corpoclaw__PodRecord record;
};

/* launch.c: in place of supervisor_launch(). Answers the CNI plugin if it succeeds. */
int pod_launch(struct supervisor *supervisor, struct error *err);
void pod_answer(const struct supervisor *supervisor, struct channel *caller);

/* runtime.c: finds out what kind of runtime the pod has, and whether the policy accepts it. */
int pod_identify_runtime(struct supervisor *supervisor, struct error *err);
/* By the time of its first container the runtime lists the pod, which it may not have at first. */
int pod_confirm_runtime(const struct pod *pod, struct error *err);

/* screen.c: these fail for an annotation that would configure the runtime. */
int pod_screen(struct supervisor *supervisor, struct error *err);
int pod_screen_container(const struct supervisor *supervisor, const struct container_spec *spec,
                         struct error *err);

/* confidential.c: these pass any pod whose policy does not say `confidential`. */
int pod_check_confidential(struct supervisor *supervisor, const struct handler *handler,
                           struct error *err);
int pod_check_confidential_mounts(const struct supervisor *supervisor,
                                  const struct container_spec *spec, struct error *err);

/* sensing.c: the sensor in a Kata pod's guest. */
/* At the first container: gives it the rules, and waits until it holds them. */
int pod_call_sensor(struct supervisor *supervisor, int machine, struct error *err);
bool pod_machine_lives(const struct pod *pod);
/* Empty if it is not known. */
const char *pod_machine_cgroup(const struct pod *pod);

/* mechanisms.c: says what holds each rule. Fails if the policy needs more. */
int pod_settle_mechanisms(struct supervisor *supervisor, struct error *err);

/* orders.c */
void pod_obey(struct supervisor *supervisor, const Corpoclaw__Order *order);
/* Ends the pod if its link is gone, or no longer ours alone to judge. */
void pod_inspect(struct supervisor *supervisor);

/* containers.c */
int pod_admit_container(struct supervisor *supervisor,
                        const Corpoclaw__PodContainerRequest *request, struct error *err);
/* Lets go of the containers that have no process left. Returns how many others there are. */
size_t pod_release_containers(struct supervisor *supervisor);
/* Fails where the host cannot freeze the pod. */
int pod_freeze(const struct pod *pod, bool frozen);

/* files.c */
int pod_plan_files(struct supervisor *supervisor, struct error *err);
/* In the container's mount namespace, whose root folder is at `root`. */
int pod_guard_files(struct supervisor *supervisor, struct container *container,
                    const struct container_spec *spec, const char *root, struct error *err);

/* marks.c. The indexes of container->guarded are into supervisor->files. */
int pod_mark_targets(struct supervisor *supervisor, struct container *container, struct error *err);
void pod_unmark_targets(struct supervisor *supervisor, struct container *container);

/* masks.c: the stand-in for BPF LSM. */
int pod_mask_paths(const char *root, const struct rootfs_options *paths, struct error *err);

/* teardown.c: stage two of the kill, and any other end. */
void pod_tear_down(struct supervisor *supervisor);

static inline bool pod_has_path_rules(const struct policy *policy)
{
	return policy->denied_files.count || policy->read_only_files.count ||
	       policy->denied_programs.count || policy->allowed_programs.count;
}
