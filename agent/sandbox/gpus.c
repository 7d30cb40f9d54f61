/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sandbox/gpus.h"

#include <poll.h>

#include "agent/gpu/handover.h"
#include "agent/gpu/obstacles.h"
#include "agent/sandbox/supervisor.h"
#include "base/alloc.h"

/* For one that is on its way back: a reset and a driver's start take seconds. */
#define RETURN_STEP_MS 100
#define RETURN_TRIES 300

#define DRIVER_WARNING                                                                          \
	"the host's NVIDIA driver is trusted: the workload's calls reach it, and a flaw in it " \
	"is a way out. The GPU is not reset; only that driver clears its memory"

#define FABRIC_WARNING \
	"NVLink joins this host's GPUs past the IOMMU, and CorpoClaw does not partition it"

struct borrowed_gpu {
	int claim;
	bool lent;
	struct loan loan;
};

/* One look at all that the tenant may borrow. */
struct search {
	struct buffer refusals;
	bool worth_waiting;
};

static void search_free(struct search *search)
{
	buffer_free(&search->refusals);
}

static enum gpu_mechanism mechanism_of(const struct supervisor *supervisor)
{
	return supervisor->plugin->flags & CORPOCLAW_CAN_PASS_PCI ? GPU_VFIO : GPU_NVPROXY;
}

/* It borrows from the assignment, and has no NULL at its end. */
static struct strings offered(const struct supervisor *supervisor, enum gpu_mechanism mechanism)
{
	const Corpoclaw__GpuOffers *offers = supervisor->assignment->assign->gpus;

	if (!offers)
		return (struct strings){};
	return mechanism == GPU_VFIO ? (struct strings){ offers->vfio, offers->n_vfio }
	                             : (struct strings){ offers->nvproxy, offers->n_nvproxy };
}

int gpus_check(struct supervisor *supervisor, struct error *err)
{
	const struct policy *policy = supervisor->policy;
	const struct policy_place *place = &policy->gpu_place;
	enum gpu_mechanism mechanism, other;
	size_t count;

	if (!policy->gpu_count)
		return 0;
	if (supervisor->info.in_pod)
		return error_set(err, EOPNOTSUPP,
		                 "%s:%u:%u: CorpoClaw lends no GPU to a pod; remove `gpu`, and ask "
		                 "for one in the pod's resources",
		                 place->file, place->line, place->column);
	if (supervisor_is_warm_up(supervisor))
		return error_set(
			err, EOPNOTSUPP,
			"%s:%u:%u: a snapshot cannot hold a GPU; build the template under a "
			"policy without `gpu`, and run it with --cold",
			place->file, place->line, place->column);
	mechanism = mechanism_of(supervisor);
	other = mechanism == GPU_VFIO ? GPU_NVPROXY : GPU_VFIO;
	count = offered(supervisor, mechanism).count;
	if (count < policy->gpu_count && offered(supervisor, other).count >= policy->gpu_count)
		return error_set(
			err, EPERM,
			"the tenant %s may borrow %zu by %s, and enough by %s; use --runtime %s",
			supervisor->info.tenant, count, gpu_mechanism_name(mechanism),
			gpu_mechanism_name(other), other == GPU_VFIO ? "qemu" : "gvisor");
	if (count < policy->gpu_count)
		return error_set(
			err, EPERM,
			"%s:%u:%u: gpu.count is %u, and the tenant %s may borrow %zu by %s; the "
			"operator lends one in the agent's configuration, with `gpus: "
			"[{devices: [ADDRESS], tenants: [%s]}]` and an address from "
			"`corpoclaw gpu list`",
			place->file, place->line, place->column, policy->gpu_count,
			supervisor->info.tenant, count, gpu_mechanism_name(mechanism),
			supervisor->info.tenant);
	return 0;
}

/* Written out at once, since the next step may be the one that hangs or crashes. */
static void log_use(void *context, _unused_ const struct loan *loan, Corpoclaw__DeviceUse *use)
{
	struct supervisor *supervisor = context;
	Corpoclaw__Event event = record_event(&supervisor->info);

	event.type_case = CORPOCLAW__EVENT__TYPE_DEVICE;
	event.device = use;
	supervisor_log(supervisor, &event);
	supervisor_flush_log(supervisor, NULL);
}

static struct handover handover_of(struct supervisor *supervisor)
{
	return (struct handover){ supervisor->slot.plan->state_dir, supervisor, log_use };
}

/* The card is judged under its claim, so that no other sandbox changes it meanwhile. */
static int try_to_reserve(struct supervisor *supervisor, const char *address, struct search *search,
                          struct error *err)
{
	enum gpu_mechanism mechanism = mechanism_of(supervisor);
	_cleanup_(obstacles_free) struct obstacles found = {};
	_cleanup_(claim_release) int claim = claim_take(address, CLAIM_RUNNING, err);
	_cleanup_(card_free) struct card card = {};
	struct borrowed_gpu *gpu;

	if (claim < 0 && claim != -EBUSY)
		return claim;
	obstacles_of_loan(supervisor->slot.plan->state_dir, address,
	                  claim >= 0 ? CLAIM_FREE : claim_look(address) ?: CLAIM_RETURNING, &found);
	if (!found.count) {
		card_read(address, &card);
		obstacles_of_card(&card, mechanism, &found);
	}
	for (size_t i = 0; i < found.count; i++) {
		buffer_printf(&search->refusals, "\n  %s: %s; %s", address, found.items[i].reason,
		              found.items[i].fix);
		search->worth_waiting |= !strcmp(found.items[i].kind, "returning");
	}
	if (found.count)
		return 0;
	gpu = ARRAY_PUSH(supervisor->gpus.items, supervisor->gpus.count);
	gpu->claim = TAKE_FD(claim);
	loan_begin(&gpu->loan, &card, mechanism, supervisor->info.sandbox, supervisor->info.tenant);
	return 0;
}

/* False if the user gives up first. */
static bool pause_briefly(const struct supervisor *supervisor)
{
	struct pollfd sources[] = { { .fd = supervisor->client.fd, .events = POLLRDHUP },
		                    { .fd = supervisor->signal_fd, .events = POLLIN } };

	return poll(sources, ARRAY_SIZE(sources), RETURN_STEP_MS) <= 0;
}

/* All or none, before any is changed. */
static int reserve(struct supervisor *supervisor, struct error *err)
{
	const struct strings addresses = offered(supervisor, mechanism_of(supervisor));
	unsigned int wanted = supervisor->policy->gpu_count;
	struct borrowed_gpus *gpus = &supervisor->gpus;

	for (int tries = 1;; tries++) {
		_cleanup_(search_free) struct search search = {};
		size_t free_count;
		int r = 0;

		for (size_t i = 0; !r && i < addresses.count && gpus->count < wanted; i++)
			r = try_to_reserve(supervisor, addresses.items[i], &search, err);
		free_count = gpus->count;
		if (r < 0 || free_count == wanted)
			return r;
		gpus_give_back(supervisor);
		if (!search.worth_waiting || tries == RETURN_TRIES || !pause_briefly(supervisor))
			return error_set(err, EBUSY, "gpu.count is %u, and %zu can be lent by %s%s",
			                 wanted, free_count,
			                 gpu_mechanism_name(mechanism_of(supervisor)),
			                 search.refusals.data);
	}
}

static void name_mechanism(struct supervisor *supervisor)
{
	enum gpu_mechanism mechanism = mechanism_of(supervisor);
	const char *limitation = DRIVER_WARNING;

	if (mechanism == GPU_VFIO)
		limitation = cards_share_fabric() ? FABRIC_WARNING : NULL;
	supervisor_add_mechanism(supervisor, "gpu", gpu_mechanism_name(mechanism), limitation);
	if (limitation)
		supervisor_notice(supervisor, "gpu: %s", limitation);
}

int gpus_borrow(struct supervisor *supervisor, struct error *err)
{
	const struct handover handover = handover_of(supervisor);
	struct borrowed_gpus *gpus = &supervisor->gpus;
	int r;

	if (!supervisor->policy->gpu_count)
		return 0;
	r = reserve(supervisor, err);
	for (size_t i = 0; !r && i < gpus->count; i++) {
		struct loan *loan = &gpus->items[i].loan;

		r = handover_lend(&handover, loan, err);
		gpus->items[i].lent = !r;
		for (size_t j = 0; j < loan->function_count; j++)
			strings_add(&gpus->addresses, xstrdup(loan->functions[j].address.text));
	}
	if (r < 0)
		return r;
	if (mechanism_of(supervisor) == GPU_VFIO)
		supervisor->machine.description.pci_devices = strings_list(&gpus->addresses);
	name_mechanism(supervisor);
	return 0;
}

void gpus_wind_down(struct supervisor *supervisor)
{
	for (size_t i = 0; i < supervisor->gpus.count; i++)
		claim_wind_down(supervisor->gpus.items[i].claim);
}

void gpus_give_back(struct supervisor *supervisor)
{
	const struct handover handover = handover_of(supervisor);
	struct borrowed_gpus *gpus = &supervisor->gpus;
	struct error err;

	for (size_t i = 0; i < gpus->count; i++) {
		struct borrowed_gpu *gpu = &gpus->items[i];

		/* If its processes could not be ended, the agent's next try comes first. */
		if (gpu->lent && supervisor->emptied_ns &&
		    handover_return(&handover, &gpu->loan, &err) < 0)
			supervisor_notice(supervisor, "%s", err.message);
		claim_release(&gpu->claim);
	}
	gpus->count = 0;
}
