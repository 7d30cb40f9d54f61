/* SPDX-License-Identifier: Apache-2.0 */
/* Deciding on a sandbox's virtual machine, and booting it. */
#include <poll.h>

#include "agent/choice/boots.h"
#include "agent/net/tap.h"
#include "agent/sandbox/runtime.h"
#include "agent/sandbox/supervisor.h"
#include "base/alloc.h"
#include "base/clock.h"

#define MIB (UINT64_C(1) << 20)
#define UNLIMITED_MEMORY (2048 * MIB) /* for a guest whose policy and template say nothing */
#define GUEST_OWN_MEMORY (192 * MIB)  /* its kernel, init and sensor */
#define UNLIMITED_CPUS 2
#define CPUS_MAX 32
#define HELPER_PIDS 256 /* the VMM's threads, the bridge and the file server */
#define EMULATION_SLOWNESS 10

static int check_snapshot(const struct supervisor *supervisor, struct error *err)
{
	const struct template *template = &supervisor->machine.template;
	struct corpoclaw_message vmm = {};
	int r;

	if (strcmp(template->runtime, supervisor->plugin->name) != 0)
		return error_set(err, EINVAL,
		                 "the snapshot of template %s is %s's; use that runtime, or --cold",
		                 template->name, template->runtime);
	r = supervisor->plugin->identify(&vmm);
	return r < 0 ? error_set(err, r, "%s", vmm.text)
	             : template_check_host(template, vmm.text, err);
}

static void describe_template(struct machine *machine)
{
	const struct template *template = &machine->template;

	machine->description = (struct corpoclaw_machine){
		.size = sizeof(machine->description),
		.emulate = template->emulated,
		.cpus = template->cpus,
		.memory_bytes = template->memory_bytes,
		.kernel = template->kernel,
		.initramfs = template->initramfs,
		.root_disk = template->root_disk,
		.restore_from = machine->origin == MACHINE_COLD ? NULL : template->snapshot,
		.network = &machine->network,
		.waits = machine->origin == MACHINE_POOLED,
	};
}

/* Without a template, the machine is made to the policy's measure. */
static void fit_to_limits(const struct policy_limits *limits, struct corpoclaw_machine *machine)
{
	uint64_t cpus = limits->millicpus ? (limits->millicpus + 999) / 1000 : UNLIMITED_CPUS;

	machine->memory_bytes =
		limits->memory_bytes
			? (limits->memory_bytes * 33 / 32 + GUEST_OWN_MEMORY) / MIB * MIB
			: UNLIMITED_MEMORY;
	machine->cpus = machine->emulate ? 1 : MIN(cpus, CPUS_MAX);
}

static int open_template(struct supervisor *supervisor, struct error *err)
{
	const Corpoclaw__RunRequest *request = supervisor->request;
	const Corpoclaw__Prepare *plan = supervisor->slot.plan;
	struct template *template = &supervisor->machine.template;

	if (!*request->template_)
		return template_open_kernel(plan->state_dir, plan->lib_dir, plan->vm_kernel,
		                            template, err);
	if (supervisor_is_warm_up(supervisor))
		return template_open_draft(plan->state_dir, request->template_, template, err);
	return template_open(plan->state_dir, request->template_, supervisor->info.tenant, template,
	                     err);
}

/* Emulation is no boundary, so it is never inherited from a template: each run asks for it. */
static int check_request(const struct supervisor *supervisor, struct error *err)
{
	const struct machine *machine = &supervisor->machine;
	const Corpoclaw__RunRequest *request = supervisor->request;
	bool emulate = !strcmp(request->accel, "tcg");

	if (machine->origin == MACHINE_POOLED &&
	    strcmp(machine->template.name, request->template_) != 0)
		return error_set(err, EINVAL, "this machine is of another template");
	if (machine->origin != MACHINE_COLD && emulate != machine->template.emulated)
		return error_set(err, EINVAL,
		                 "template %s was made under --accel %s; give that too, or --cold",
		                 machine->template.name, emulate ? "kvm" : "tcg");
	if (machine->template.root_disk && *request->image)
		return error_set(err, EINVAL, "template %s has a root disk, so it takes no --image",
		                 machine->template.name);
	return 0;
}

int supervisor_plan_machine(struct supervisor *supervisor, struct error *err)
{
	const Corpoclaw__RunRequest *request = supervisor->request;
	struct machine *machine = &supervisor->machine;
	bool restores = request->template_use == CORPOCLAW__TEMPLATE_USE__TEMPLATE_RESTORE;
	int r;

	if (!supervisor_is_machine(supervisor))
		return 0;
	if (machine->origin == MACHINE_POOLED)
		return check_request(supervisor, err);
	r = open_template(supervisor, err);
	if (r < 0)
		return r;
	machine->origin = restores && machine->template.snapshot ? MACHINE_RESTORED : MACHINE_COLD;
	describe_template(machine);
	machine->description.emulate = !strcmp(request->accel, "tcg");
	if (supervisor_is_warm_up(supervisor))
		machine->description.save_to = machine->template.snapshot;
	if (!machine->template.name)
		fit_to_limits(&supervisor->policy->limits, &machine->description);
	return confidential_plan_machine(supervisor, err) ?: check_request(supervisor, err)
	               ?: (machine->origin == MACHINE_COLD ? 0 : check_snapshot(supervisor, err));
}

/* The guest's own cgroup holds the policy's memory and processes. Here the whole machine is held.
 */
int supervisor_limit_machine(struct supervisor *supervisor, uint64_t millicpus, struct error *err)
{
	const struct corpoclaw_machine *machine = &supervisor->machine.description;
	const struct cgroup_limits limits = {
		.memory_bytes = machine->memory_bytes + supervisor->plugin->memory_overhead,
		.pids = HELPER_PIDS + machine->cpus + supervisor->plugin->pids_overhead,
		/* Always one, as on a hybrid host a process joins only the cgroups that have a
		   limit. */
		.millicpus = millicpus ?: (machine->cpus + UINT64_C(1)) * 1000,
	};

	return cgroup_set_limits(&supervisor->slot.cgroup, &limits, err);
}

static int boot(struct supervisor *supervisor, struct error *err)
{
	struct machine *machine = &supervisor->machine;
	struct corpoclaw_message message = {};
	struct slot *slot = &supervisor->slot;
	uid_t vmm_id = slot_workload_id() + 1;
	int r = net_tap_create(&slot->link, vmm_id, &machine->network, err);

	if (!r && machine->template.root_disk)
		r = template_make_disk(&machine->template, machine->origin != MACHINE_COLD,
		                       slot->path, vmm_id, &machine->own_disk, err);
	if (r < 0)
		return r;
	if (machine->description.save_to &&
	    chown(machine->description.save_to, vmm_id, CORPOCLAW_VMM_GROUP) < 0)
		return error_errno(err, errno, "cannot give the VMM a folder to save to");
	machine->description.own_disk = machine->own_disk;
	supervisor_describe_slot(supervisor);
	r = supervisor->plugin->boot(&supervisor->spec, &supervisor->sandbox, &message);
	return r < 0 ? error_set(err, r, "%s", message.text) : 0;
}

int supervisor_boot_machine(struct supervisor *supervisor, struct error *err)
{
	return supervisor_is_machine(supervisor) && !supervisor->sandbox ? boot(supervisor, err)
	                                                                 : 0;
}

int supervisor_boot_pooled(struct supervisor *supervisor, const char *template, const char *tenant,
                           struct error *err)
{
	const Corpoclaw__Prepare *plan = supervisor->slot.plan;
	struct machine *machine = &supervisor->machine;
	int r = template_open(plan->state_dir, template, tenant, &machine->template, err);

	if (r < 0)
		return r;
	machine->origin = MACHINE_POOLED;
	if (!machine->template.snapshot)
		return error_set(err, EINVAL, "template %s has no snapshot", template);
	describe_template(machine);
	return runtime_load(plan->lib_dir, machine->template.runtime, &supervisor->plugin, err) ?:
	       check_snapshot(supervisor, err) ?: supervisor_limit_machine(supervisor, 0, err) ?:
	       boot(supervisor, err);
}

/* A boot can take seconds, in which the user may give up or an operator say so. */
static int wait_for_news(struct supervisor *supervisor, int timeout_ms, struct error *err)
{
	struct pollfd sources[] = {
		{ .fd = supervisor->client.fd, .events = POLLRDHUP },
		{ .fd = supervisor->signal_fd, .events = POLLIN },
		{ .fd = supervisor->deferred_order ? -1 : supervisor_agent_fd(supervisor),
		  .events = POLLIN },
		{ .fd = supervisor->plugin->poll_fd(supervisor->sandbox), .events = POLLIN },
	};
	const Corpoclaw__Order *order;

	poll(sources, ARRAY_SIZE(sources), timeout_ms);
	if (sources[2].revents)
		supervisor->deferred_order = supervisor_hear_agent(supervisor);
	order = supervisor->deferred_order;
	if (order && order->type_case == CORPOCLAW__ORDER__TYPE_KILL_BY)
		return error_set(err, ECANCELED, "killed by %s while it booted", order->kill_by);
	if (order && order->type_case == CORPOCLAW__ORDER__TYPE_LEAVING) {
		message_free(TAKE_PTR(supervisor->deferred_order));
		supervisor_stay(supervisor);
	}
	if (sources[0].revents || sources[1].revents)
		return error_set(err, ECANCELED, "given up while it booted");
	return 0;
}

static int await_ready(struct supervisor *supervisor, struct error *err)
{
	bool emulate = supervisor->machine.description.emulate;
	unsigned int patience =
		supervisor->slot.plan->boot_patience_ms * (emulate ? EMULATION_SLOWNESS : 1) / 1000;
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + patience * NS_PER_SECOND;
	struct corpoclaw_message message = {};
	int r;

	while ((r = supervisor->plugin->ready(supervisor->sandbox, &message)) == -EAGAIN) {
		uint64_t now = clock_ns(CLOCK_MONOTONIC);

		if (now >= deadline)
			return error_set(
				err, ETIMEDOUT, "the guest did not boot in %u s%s", patience,
				emulate ? ""
					: "; `corpoclaw doctor` tries this host's KVM, and "
					  "vm.boot_patience allows a slow host longer");
		r = wait_for_news(supervisor, (int)((deadline - now) / NS_PER_MS) + 1, err);
		if (r < 0)
			return r;
	}
	return r < 0 ? error_set(err, r, "%s", message.text) : 0;
}

int supervisor_await_machine(struct supervisor *supervisor, struct error *err)
{
	int r = await_ready(supervisor, err);

	if (!supervisor->machine.description.emulate && !supervisor_is_sealed(supervisor) &&
	    r != -ECANCELED)
		boots_witness(supervisor->slot.plan->state_dir, supervisor->plugin, !r);
	return r;
}

int supervisor_save_machine(struct supervisor *supervisor, struct error *err)
{
	struct corpoclaw_message message = {};
	int r;

	if (!supervisor->machine.description.save_to || supervisor->exit_status)
		return 0;
	r = supervisor->plugin->save(supervisor->sandbox, &message);
	return r < 0 ? error_set(err, r, "cannot take the snapshot: %s", message.text) : 0;
}

void supervisor_close_machine(struct supervisor *supervisor)
{
	struct machine *machine = &supervisor->machine;

	if (machine->own_disk && !machine->description.save_to)
		unlink(machine->own_disk);
	free(TAKE_PTR(machine->own_disk));
	strings_free(&machine->shares);
	if (machine->origin)
		template_close(&machine->template);
	*machine = (struct machine){};
}
