/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A pod's end: cut it off, have the runtime stop it, delete the Pod, and only then kill. A VM's
 * cgroup may hold the shim that has to clean up; a container on the host's kernel dies first.
 */
#include <signal.h>
#include <sys/pidfd.h>

#include "agent/cgroup/cgroup.h"
#include "agent/pod/cgroups.h"
#include "agent/pod/eviction.h"
#include "agent/pod/pod.h"
#include "agent/pod/tombstones.h"
#include "agent/sandbox/decision.h"
#include "agent/sandbox/pod_network.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

static void note(struct supervisor *supervisor, const char *action, const struct error *err)
{
	_cleanup_buffer_ struct buffer detail = {};

	text_escape_message(&detail, err->message);
	supervisor_note(supervisor, action, detail.data, "");
}

static bool kill_containers(struct supervisor *supervisor)
{
	const struct pod *pod = supervisor->pod;
	bool emptied = true;
	struct error err;

	if (pod->sandbox_pidfd >= 0)
		pidfd_send_signal(pod->sandbox_pidfd, SIGKILL, NULL, 0);
	for (size_t i = 0; i < pod->container_count; i++)
		container_cgroup_set(pod->records[i], "cgroup.kill", true);
	for (size_t i = 0; i < pod->container_count; i++) {
		const Corpoclaw__PodContainer *container = pod->records[i];

		/* The runtime may remove the cgroup under the wait. */
		if (container_cgroup_is_populated(container) &&
		    cgroup_kill(&(struct cgroup){ .paths = { container->cgroup } }, &err) < 0 &&
		    container_cgroup_is_populated(container)) {
			note(supervisor, "linger", &err);
			emptied = false;
		}
	}
	return emptied;
}

/* A signal, as at a shutdown, is no verdict on the pod. */
static enum eviction_cause explain(const struct supervisor *supervisor, struct buffer *why)
{
	const struct kernel_report *violation = enforcer_violation(supervisor->slot.enforcer);

	buffer_printf(why, "CorpoClaw ended sandbox %s: ", supervisor->info.sandbox);
	if (violation) {
		buffer_printf(why, "it tried to ");
		report_describe_attempt(supervisor, violation, why);
		return EVICTION_VIOLATION;
	}
	if (supervisor->ending == ENDING_TIME) {
		buffer_printf(why, "it reached limits.time");
		return EVICTION_TIME;
	}
	if (supervisor->ending != ENDING_OPERATOR) {
		buffer_printf(why, "%s", supervisor->failure.message);
		return EVICTION_FAULT;
	}
	buffer_printf(why, "it was killed by %s", supervisor->killed_by);
	return text_starts_with(supervisor->killed_by, "signal ") ? EVICTION_FAULT
	                                                          : EVICTION_OPERATOR;
}

static void bury(struct supervisor *supervisor, enum eviction_cause cause)
{
	static const char *const reasons[] = { [EVICTION_VIOLATION] = "violation",
		                               [EVICTION_OPERATOR] = "operator",
		                               [EVICTION_TIME] = "time" };
	struct error err;
	int r;

	if (cause == EVICTION_FAULT)
		return;
	r = tombstones_add(supervisor->slot.plan->state_dir, &supervisor->slot.record,
	                   &supervisor->info, reasons[cause], cause != EVICTION_TIME);
	if (r < 0) {
		error_format(&err, -r, "cannot write a tombstone, so the pod may start again");
		note(supervisor, "linger", &err);
	}
}

static bool evict(struct supervisor *supervisor)
{
	const Corpoclaw__Cluster *cluster = supervisor->assignment->assign->cluster;
	const struct kube_config kube = { .server = *cluster->server ? cluster->server : NULL,
		                          .ca_file = cluster->ca_file,
		                          .token_file = cluster->token_file,
		                          .node = cluster->node,
		                          .timeout_ms = cluster->timeout_ms };
	const char *state_dir = supervisor->slot.plan->state_dir;
	_cleanup_message_ Corpoclaw__Eviction *eviction = NULL;
	_cleanup_buffer_ struct buffer why = {};
	enum eviction_cause cause = explain(supervisor, &why);
	const struct pod *pod = supervisor->pod;
	struct error err;

	bury(supervisor, cause);
	eviction = eviction_new(supervisor->info.sandbox, pod->attachment->pod, cause, why.data);
	eviction_file(state_dir, eviction);
	supervisor_flush_log(supervisor, NULL);
	if (eviction_carry_out(state_dir, &pod->cri, &kube, eviction, &err) == 0)
		return true;
	error_prepend(&err, "the pod stays cut off, and the agent will try again to remove it");
	note(supervisor, "linger", &err);
	return false;
}

void pod_tear_down(struct supervisor *supervisor)
{
	struct enforcer *enforcer = supervisor->slot.enforcer;
	bool shares_kernel = supervisor->pod->record.shares_kernel;
	struct error err;

	supervisor->sandbox = NULL;
	if (!supervisor->started)
		return pod_parent_forget(&supervisor->slot.record);
	enforcer_latch(enforcer, NULL);
	pod_network_verify(supervisor, &err); /* cuts a link on which the latch would not hold */
	if (shares_kernel && kill_containers(supervisor))
		supervisor->emptied_ns = clock_ns(CLOCK_MONOTONIC);
	/* After a DEL the runtime is still at work on a VM's remains. */
	if (supervisor->ending != ENDING_EXIT || enforcer_violation(enforcer)) {
		bool gone = evict(supervisor);

		if (!shares_kernel && kill_containers(supervisor) && gone)
			supervisor->emptied_ns = clock_ns(CLOCK_MONOTONIC);
	}
	pod_release_containers(supervisor);
	pod_parent_forget(&supervisor->slot.record);
}
