/* SPDX-License-Identifier: Apache-2.0 */
/* From the CNI's ADD to a pod that is under its policy. */
#include <sys/timerfd.h>

#include "agent/broker/broker.h"
#include "agent/enforce/hooks.h"
#include "agent/pod/cgroups.h"
#include "agent/pod/pod.h"
#include "agent/pod/tombstones.h"
#include "agent/sandbox/pod_network.h"
#include "agent/service/service.h"
#include "base/alloc.h"
#include "base/clock.h"

#define INSPECTION_SECONDS 1

/* The loop takes a plugin's sandbox on trust, so ours is the supervisor itself. */
static int timer_of(struct corpoclaw_sandbox *sandbox)
{
	return ((struct supervisor *)sandbox)->pod->timer_fd;
}

static int on_timer(struct corpoclaw_sandbox *sandbox, _unused_ int *status,
                    _unused_ struct corpoclaw_message *message)
{
	uint64_t ticks;

	if (read(timer_of(sandbox), &ticks, sizeof(ticks)) == sizeof(ticks))
		pod_inspect((struct supervisor *)sandbox);
	return -EAGAIN;
}

static void make_pod(struct supervisor *supervisor)
{
	const Corpoclaw__Assign *assign = supervisor->assignment->assign;
	const Corpoclaw__PodFacts *facts = assign->pod->pod;
	struct pod *pod = supervisor->pod = xcalloc(1, sizeof(*pod));

	*pod = (struct pod){
		.attachment = assign->pod,
		.cri.socket = supervisor->slot.plan->cri,
		.plugin = { .size = sizeof(pod->plugin),
		            .flags = CORPOCLAW_EXECS_ONLY_COMMAND,
		            .poll_fd = timer_of,
		            .wait = on_timer },
		.machine = -1,
		.timer_fd = -1,
		.sandbox_pidfd = -1,
		.record = CORPOCLAW__POD_RECORD__INIT,
	};
	for (size_t i = 0; i < facts->n_images; i++)
		strings_add(&pod->images, xstrdup(facts->images[i]));
	pod->record.attachment = assign->pod;
	pod->record.containers = pod->records;
	supervisor->plugin = &pod->plugin;
	supervisor->slot.record.pod = &pod->record;
}

static int check_tombstones(struct supervisor *supervisor, struct error *err)
{
	return tombstones_check(supervisor->slot.plan->state_dir, &supervisor->slot.record,
	                        &supervisor->info, err);
}

/* The mechanisms say what cannot be. */
static int trace_pod(struct supervisor *supervisor, struct error *err)
{
	const struct enforcer *enforcer = supervisor->slot.enforcer;

	if (!supervisor_sees_calls(supervisor) || !enforcer->has_tracepoints)
		return 0;
	pod_parent_watch(&supervisor->slot.record);
	return supervisor->policy->modules_action == ACTION_KILL
	               ? hooks_watch_module_calls(enforcer->pins, enforcer->cgroup_id, err)
	               : 0;
}

static int start_watch(struct supervisor *supervisor, struct error *err)
{
	const struct itimerspec each = { { INSPECTION_SECONDS, 0 }, { INSPECTION_SECONDS, 0 } };
	struct pod *pod = supervisor->pod;

	if (stat(pod->attachment->netns, &pod->netns) < 0)
		return error_errno(err, errno, "cannot look at %s", pod->attachment->netns);
	pod->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (pod->timer_fd < 0 || timerfd_settime(pod->timer_fd, 0, &each, NULL) < 0)
		return error_errno(err, errno, "cannot make a timer");
	supervisor->sandbox = (struct corpoclaw_sandbox *)supervisor;
	return 0;
}

/* No pod runs whose start could not be recorded. */
static int log_start(struct supervisor *supervisor, struct error *err)
{
	Corpoclaw__SandboxStart start = CORPOCLAW__SANDBOX_START__INIT;

	start.image = supervisor->info.in_pod->image;
	return supervisor_log_start(supervisor, start, err);
}

void pod_answer(const struct supervisor *supervisor, struct channel *caller)
{
	Corpoclaw__PodAnswer answer = CORPOCLAW__POD_ANSWER__INIT;
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;

	answer.governed = true;
	answer.sandbox = supervisor->info.sandbox;
	answer.tenant = supervisor->info.tenant;
	answer.policy_digest = supervisor->info.policy_digest;
	reply.type_case = CORPOCLAW__REPLY__TYPE_POD;
	reply.pod = &answer;
	channel_send(caller, &reply.base);
}

static int refuse_broker(struct supervisor *supervisor, struct error *err)
{
	return policy_refuse_broker(supervisor->policy, "a pod", BROKER_WHY_NO_POD, err);
}

static int refuse_services(struct supervisor *supervisor, struct error *err)
{
	return policy_refuse_services(supervisor->policy, "a pod", err);
}

static int refuse_phases(struct supervisor *supervisor, struct error *err)
{
	const struct policy_phase *phase = policy_own_phase(supervisor->policy);

	if (!phase)
		return 0;
	return error_set(err, EOPNOTSUPP,
	                 "%s:%u:%u: a pod cannot have phases, since the kubelet starts and "
	                 "restarts its commands",
	                 phase->place.file, phase->place.line, phase->place.column);
}

int pod_launch(struct supervisor *supervisor, struct error *err)
{
	static int (*const steps[])(struct supervisor *, struct error *) = {
		supervisor_compile_first,
		pod_screen,
		refuse_broker,
		refuse_services,
		refuse_phases,
		gpus_check,
		check_tombstones,
		pod_identify_runtime,
		pod_plan_files,
		trace_pod,
		supervisor_announce,
		pod_network_open,
		pod_settle_mechanisms,
		start_watch,
		log_start,
	};
	/* It waits for one answer, and has no use for notices. */
	struct channel caller = { .fd = TAKE_FD(supervisor->client.fd) };
	int r = 0;

	make_pod(supervisor);
	for (size_t i = 0; r >= 0 && i < ARRAY_SIZE(steps); i++)
		r = steps[i](supervisor, err);
	if (r < 0 && !supervisor->started) {
		supervisor->client = caller;
		return r;
	}
	if (!r)
		pod_answer(supervisor, &caller);
	channel_close(&caller);
	return r;
}
