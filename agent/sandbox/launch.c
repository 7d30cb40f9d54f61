/* SPDX-License-Identifier: Apache-2.0 */
/* From a request to a running command: the steps, in their order. */

#include "agent/sandbox/launch.h"
#include "agent/broker/broker.h"
#include "agent/kept/carry.h"
#include "agent/model/show.h"
#include "agent/sandbox/bounds.h"
#include "agent/sandbox/environment.h"

/* So that a fork bomb cannot take the host's processes, under a policy that sets no limit. */
#define DEFAULT_PIDS 8192

int supervisor_compile_first(struct supervisor *supervisor, struct error *err)
{
	int r = supervisor_compile(supervisor, supervisor->request->policy,
	                           &supervisor->first_policy, err);

	if (r < 0)
		return r;
	supervisor_adopt_policy(supervisor, supervisor->first_policy);
	environment_learn_secrets(supervisor);
	return 0;
}

/* From here on, an agent that finds this supervisor dead knows whose sandbox it was. */
int supervisor_announce(struct supervisor *supervisor, struct error *err)
{
	Corpoclaw__Report report = CORPOCLAW__REPORT__INIT;
	struct slot *slot = &supervisor->slot;
	int r;

	supervisor->info.supervisor_pid = getpid();
	supervisor->info.state = "running";
	if (!supervisor->info.in_pod && !*supervisor->info.client)
		supervisor->info.client = "attached";
	slot->record.info = &supervisor->info;
	r = record_write(slot->dir, &slot->record);
	if (r < 0)
		return error_errno(err, r, "cannot write to %s", slot->path);
	report.type_case = CORPOCLAW__REPORT__TYPE_STARTED;
	report.started = &slot->record;
	supervisor_report(supervisor, &report);
	return 0;
}

static int tell_start(struct supervisor *supervisor, _unused_ struct error *err)
{
	supervisor_tell_step(supervisor, "starting the sandbox");
	return 0;
}

static int limit_processes(struct supervisor *supervisor, struct error *err)
{
	const struct policy_limits *wanted = &supervisor->policy->limits;
	const struct corpoclaw_plugin *plugin = supervisor->plugin;
	const struct cgroup *cgroup = &supervisor->slot.cgroup;
	struct cgroup_limits limits = {
		.memory_bytes =
			wanted->memory_bytes ? wanted->memory_bytes + plugin->memory_overhead : 0,
		.millicpus = wanted->millicpus,
		.pids = wanted->pids ? wanted->pids + plugin->pids_overhead : 0,
	};

	supervisor->pids_limit = wanted->pids;
	if (supervisor_is_machine(supervisor)) {
		supervisor->pids_limit = wanted->pids ?: DEFAULT_PIDS;
		return supervisor_limit_machine(supervisor, wanted->millicpus, err);
	}
	if (!wanted->pids &&
	    cgroup_set_limits(
		    cgroup, &(struct cgroup_limits){ .pids = DEFAULT_PIDS + plugin->pids_overhead },
		    NULL) == 0)
		supervisor->pids_limit = DEFAULT_PIDS;
	return cgroup_set_limits(cgroup, &limits, err);
}

static int set_limits(struct supervisor *supervisor, struct error *err)
{
	uint64_t disk_bytes = supervisor->policy->limits.disk_bytes ?: LAYER_DEFAULT_BYTES;

	return limit_processes(supervisor, err)
	               ?: slot_resize_layer(&supervisor->slot, disk_bytes, err);
}

static int tell_cuts(struct supervisor *supervisor, _unused_ struct error *err)
{
	supervisor_tell_cuts(supervisor);
	return 0;
}

typedef int launch_step(struct supervisor *supervisor, struct error *err);

/* The relay and the resolver are forked early, while there is little in memory to see. */
static launch_step *const usual_steps[] = {
	supervisor_choose_runtime,
	tell_cuts,
	gpus_check,
	honeytokens_make,
	launch_find_workspace,
	supervisor_plan_machine,
	models_show,
	set_limits,
	supervisor_announce,
	launch_publish_ports,
	taint_arm,
	launch_open_network,
	launch_open_services,
	supervisor_start_broker,
	tell_start,
	gpus_borrow,
	supervisor_boot_machine,
	launch_open_image,
	launch_open_workspace,
	carry_state_in,
	tell_start,
	supervisor_await_broker,
	phases_furnish,
	launch_build_root,
	supervisor_check_secrets,
	tool_servers_start,
	phases_begin,
	honeytokens_plant,
	watching_prepare,
	supervisor_start_command,
	NULL,
};

/* A list of its own, so that no step which hands the guest something of the host's can slip in. */
static launch_step *const confidential_steps[] = {
	supervisor_choose_runtime,
	confidential_check,
	tell_cuts,
	gpus_check,
	supervisor_plan_machine,
	set_limits,
	supervisor_announce,
	launch_publish_ports,
	taint_arm,
	launch_open_network,
	launch_open_services,
	tell_start,
	gpus_borrow,
	supervisor_boot_machine,
	supervisor_start_sealed,
	challenge_begin,
	NULL,
};

int supervisor_launch(struct supervisor *supervisor, struct error *err)
{
	const Corpoclaw__RunRequest *request = supervisor->request;
	int r = supervisor_compile_first(supervisor, err);
	launch_step *const *step;

	if (r < 0)
		return r;
	step = supervisor->policy->confidential ? confidential_steps : usual_steps;
	if (step == usual_steps && request->without_command && !supervisor_is_warm_up(supervisor))
		return error_set(
			err, EINVAL,
			"give the command to run, after --; only a guest under a policy with "
			"`confidential` has its own");
	for (; r >= 0 && *step; step++)
		r = (*step)(supervisor, err);
	return r;
}
