/* SPDX-License-Identifier: Apache-2.0 */
/* Keeping the record true when refusals come too fast to be worth logging, or the disk is full. */
#include "agent/sandbox/supervisor.h"
#include "base/clock.h"

/*
 * A refusal costs the workload next to nothing, so a loop of them could fill the disk that all
 * sandboxes share. What is allowed, and what kills, is always logged.
 */
#define REFUSALS_PER_SECOND 100
#define REFUSALS_AT_ONCE 10000
#define REFUSAL_COST_NS (NS_PER_SECOND / REFUSALS_PER_SECOND)

bool supervisor_may_log_refusal(struct supervisor *supervisor)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	uint64_t paid_until = MAX(supervisor->refusals_paid_until_ns, now) + REFUSAL_COST_NS;

	if (paid_until - now <= REFUSALS_AT_ONCE * REFUSAL_COST_NS) {
		supervisor->refusals_paid_until_ns = paid_until;
		return true;
	}
	if (!supervisor->refusals_skipped++)
		supervisor->skipped_since_ns = now;
	return false;
}

void supervisor_log_loss(struct supervisor *supervisor, const char *source, uint64_t count)
{
	Corpoclaw__Event event = record_event(&supervisor->info);
	Corpoclaw__Loss loss = CORPOCLAW__LOSS__INIT;

	if (!count)
		return;
	loss.count = count;
	loss.source = (char *)source;
	if (!strcmp(source, "sensor"))
		event.observer = CORPOCLAW__OBSERVER__OBSERVER_GUEST;
	event.type_case = CORPOCLAW__EVENT__TYPE_LOSS;
	event.loss = &loss;
	supervisor_log(supervisor, &event);
}

void supervisor_log_skipped(struct supervisor *supervisor)
{
	supervisor_log_loss(supervisor, "rate", supervisor->refusals_skipped);
	supervisor->refusals_skipped = 0;
}

static void on_disk_full(struct supervisor *supervisor, const struct error *cause)
{
	Corpoclaw__DiskFull choice = supervisor->slot.plan->on_disk_full;

	if (choice == CORPOCLAW__DISK_FULL__DISK_FULL_CONTINUE) {
		supervisor_notice(supervisor, "%s; the sandbox runs on, and events may be lost",
		                  cause->message);
	} else if (choice == CORPOCLAW__DISK_FULL__DISK_FULL_FREEZE &&
	           cgroup_freeze(&supervisor->slot.cgroup, true) == 0) {
		supervisor_note(supervisor, "freeze", cause->message, "");
		supervisor_notice(supervisor, "%s; the sandbox is frozen until there is room in %s",
		                  cause->message, supervisor->slot.plan->state_dir);
	} else {
		supervisor->failure = *cause;
		supervisor_end(supervisor, ENDING_ERROR);
	}
}

static void on_room_again(struct supervisor *supervisor)
{
	if (supervisor->slot.plan->on_disk_full != CORPOCLAW__DISK_FULL__DISK_FULL_FREEZE)
		return;
	supervisor_note(supervisor, "thaw", "", "");
	cgroup_freeze(&supervisor->slot.cgroup, false);
}

bool supervisor_keep_record(struct supervisor *supervisor)
{
	bool was_full = supervisor->disk_full;
	struct error cause;

	if (supervisor->refusals_skipped &&
	    clock_ns(CLOCK_MONOTONIC) - supervisor->skipped_since_ns >= NS_PER_SECOND)
		supervisor_log_skipped(supervisor);
	supervisor->disk_full = supervisor_flush_log(supervisor, &cause) < 0;
	if (supervisor->disk_full && !was_full)
		on_disk_full(supervisor, &cause);
	if (was_full && !supervisor->disk_full)
		on_room_again(supervisor);
	return was_full || supervisor->disk_full || supervisor->refusals_skipped;
}
