/* SPDX-License-Identifier: Apache-2.0 */
/* What a pod's supervisor is asked while the pod runs, and what it looks at unasked. */
#include "agent/pod/cgroups.h"
#include "agent/pod/pod.h"
#include "agent/sandbox/pod_network.h"
#include "base/alloc.h"

static void fail(struct supervisor *supervisor, const char *why)
{
	error_format(&supervisor->failure, 0, "%s", why);
	supervisor_end(supervisor, ENDING_ERROR);
}

void pod_inspect(struct supervisor *supervisor)
{
	struct error err;
	int r = pod_network_verify(supervisor, &err);
	size_t running = pod_release_containers(supervisor);

	if (pod_parent_has_stray(&supervisor->slot.record))
		fail(supervisor, "a container was killed as it started, since no hook announced "
		                 "it; see `corpoclaw cni check`");
	else if (r == -ENODEV && !running) /* a runtime stops the containers first */
		supervisor_end(supervisor, ENDING_EXIT);
	else if (r < 0)
		fail(supervisor,
		     r == -ENODEV ? "the pod's link was deleted while it ran" : err.message);
}

static bool is_our_interface(const struct pod *pod, const Corpoclaw__PodReference *reference)
{
	return !*reference->interface || !strcmp(reference->interface, pod->attachment->interface);
}

static int check(struct supervisor *supervisor, const Corpoclaw__PodReference *reference,
                 struct error *err)
{
	if (!is_our_interface(supervisor->pod, reference))
		return error_set(err, EEXIST,
		                 "a governed pod has one interface, and this one has %s",
		                 supervisor->pod->attachment->interface);
	pod_inspect(supervisor);
	if (!supervisor->ending)
		return 0;
	return error_set(err, ENOLINK, "%s",
	                 supervisor->ending == ENDING_ERROR ? supervisor->failure.message
	                                                    : "the pod's link is gone");
}

static void answer(struct supervisor *supervisor, const Corpoclaw__Order *order)
{
	_cleanup_caller_ struct channel caller = supervisor_take_caller(supervisor);
	struct error err;
	int r = order->type_case == CORPOCLAW__ORDER__TYPE_POD_CHECK
	                ? check(supervisor, order->pod_check, &err)
	                : pod_admit_container(supervisor, order->pod_container, &err);

	/* Kata's runtime-rs starts a container whose hook has failed. */
	if (r < 0 && order->type_case == CORPOCLAW__ORDER__TYPE_POD_CONTAINER &&
	    handler_kind_is_kata(supervisor->pod->kind)) {
		enforcer_latch(supervisor->slot.enforcer, NULL);
		fail(supervisor, err.message);
	}
	if (r < 0)
		supervisor_refuse(supervisor, &caller, supervisor->assignment->assign->actor, &err);
	else
		pod_answer(supervisor, &caller);
}

void pod_obey(struct supervisor *supervisor, const Corpoclaw__Order *order)
{
	switch (order->type_case) {
	case CORPOCLAW__ORDER__TYPE_POD_CHECK:
	case CORPOCLAW__ORDER__TYPE_POD_CONTAINER:
		answer(supervisor, order);
		break;
	case CORPOCLAW__ORDER__TYPE_POD_DETACH:
		if (pod_parent_has_stray(&supervisor->slot.record))
			pod_inspect(supervisor);
		supervisor_end(supervisor, ENDING_EXIT);
		break;
	case CORPOCLAW__ORDER__TYPE_POD_FAULT:
		fail(supervisor, order->pod_fault);
		break;
	default:
		break;
	}
}
