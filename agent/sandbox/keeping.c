/* SPDX-License-Identifier: Apache-2.0 */
/* Keeping the record true when refusals come too fast to be worth logging, or the disk is full. */
#include "agent/audit/notes.h"
#include "agent/pod/pod.h"
#include "agent/sandbox/activity.h"
#include "agent/sandbox/supervisor.h"
#include "base/clock.h"

/*
 * A refusal costs the workload next to nothing, so a loop of them could fill the disk that all
 * sandboxes share. What is allowed, and what kills, is always logged.
 */
#define REFUSALS_PER_SECOND 100
#define REFUSALS_AT_ONCE 10000
#define REFUSAL_COST_NS (NS_PER_SECOND / REFUSALS_PER_SECOND)

static void count_event(struct supervisor *supervisor)
{
	if (!supervisor->in_ledger && supervisor->slot.enforcer)
		ledger_add(&supervisor->slot.enforcer->state->ledger, 1);
	supervisor->in_ledger = false;
}

static void append(struct supervisor *supervisor, Corpoclaw__Event *event, uint64_t stands_for)
{
	spool_writer_append(supervisor->spool, event);
	supervisor->spooled++;
	supervisor->events_spooled += stands_for;
	supervisor->last_sequence = event->sandbox_sequence ?: supervisor->last_sequence;
	/* What the spool drops, its next record counts. */
	if (supervisor->slot.enforcer)
		ledger_mark(&supervisor->slot.enforcer->state->ledger,
		            event->sandbox_sequence ?: supervisor->last_sequence + 1,
		            supervisor->events_spooled);
}

void supervisor_log(struct supervisor *supervisor, Corpoclaw__Event *event)
{
	_cleanup_message_ Corpoclaw__Event *redacted =
		redact_message(&supervisor->redactor, &event->base);

	count_event(supervisor);
	append(supervisor, redacted ?: event, 1);
	activity_see(supervisor, redacted ?: event);
	detect_see(supervisor, redacted ?: event);
}

bool supervisor_may_log_refusal(struct supervisor *supervisor)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	uint64_t paid_until = MAX(supervisor->refusals_paid_until_ns, now) + REFUSAL_COST_NS;

	if (paid_until - now <= REFUSALS_AT_ONCE * REFUSAL_COST_NS) {
		supervisor->refusals_paid_until_ns = paid_until;
		return true;
	}
	count_event(supervisor);
	if (!supervisor->losses_held[LOSS_RATE]++)
		supervisor->skipped_since_ns = now;
	return false;
}

static void log_held(struct supervisor *supervisor, enum loss_source source)
{
	static const struct {
		const char *word;
		Corpoclaw__Observer observer;
	} sources[] = {
		[LOSS_KERNEL] = { "kernel", CORPOCLAW__OBSERVER__OBSERVER_HOST },
		[LOSS_SENSOR] = { "sensor", CORPOCLAW__OBSERVER__OBSERVER_GUEST },
		[LOSS_RATE] = { "rate", CORPOCLAW__OBSERVER__OBSERVER_HOST },
	};
	Corpoclaw__Event event = record_event(&supervisor->info);
	uint64_t count = supervisor->losses_held[source];

	if (!count)
		return;
	event.observer = sources[source].observer;
	event.type_case = CORPOCLAW__EVENT__TYPE_LOSS;
	event.loss = EVENTS_LOST(sources[source].word, count);
	append(supervisor, &event, count);
	supervisor->losses_held[source] = 0;
}

void supervisor_log_loss(struct supervisor *supervisor, enum loss_source source, uint64_t count)
{
	supervisor->losses_held[source] += count;
	/* The ledger has marks for only a few losses that are not written yet. */
	if (supervisor->losses_held[source] && !supervisor->disk_full &&
	    supervisor_flush_log(supervisor, NULL) == 0)
		log_held(supervisor, source);
}

void supervisor_log_held_losses(struct supervisor *supervisor)
{
	for (int source = 0; source < LOSS_SOURCE_COUNT; source++)
		log_held(supervisor, source);
}

int supervisor_freeze(struct supervisor *supervisor, enum freeze_cause cause, bool frozen)
{
	supervisor->frozen_for = (supervisor->frozen_for & ~cause) | (frozen ? cause : 0);
	frozen = supervisor->frozen_for;
	return supervisor->pod ? pod_freeze(supervisor->pod, frozen)
	                       : cgroup_freeze(&supervisor->slot.cgroup, frozen);
}

static void on_disk_full(struct supervisor *supervisor, const struct error *cause)
{
	Corpoclaw__DiskFull choice = supervisor->slot.plan->on_disk_full;

	if (choice == CORPOCLAW__DISK_FULL__DISK_FULL_CONTINUE) {
		supervisor_notice(supervisor, "%s; the sandbox runs on, and events may be lost",
		                  cause->message);
	} else if (choice == CORPOCLAW__DISK_FULL__DISK_FULL_FREEZE &&
	           supervisor_freeze(supervisor, FROZEN_FOR_DISK, true) == 0) {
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
	supervisor_log_held_losses(supervisor);
	if (supervisor->slot.plan->on_disk_full != CORPOCLAW__DISK_FULL__DISK_FULL_FREEZE)
		return;
	supervisor_note(supervisor, "thaw", "", "");
	supervisor_freeze(supervisor, FROZEN_FOR_DISK, false);
}

bool supervisor_keep_record(struct supervisor *supervisor)
{
	bool was_full = supervisor->disk_full;
	struct error cause;

	if (clock_ns(CLOCK_MONOTONIC) - supervisor->skipped_since_ns >= NS_PER_SECOND)
		supervisor_log_loss(supervisor, LOSS_RATE, 0);
	supervisor->disk_full = supervisor_flush_log(supervisor, &cause) < 0;
	if (supervisor->disk_full && !was_full)
		on_disk_full(supervisor, &cause);
	if (was_full && !supervisor->disk_full)
		on_room_again(supervisor);
	return was_full || supervisor->disk_full || supervisor->losses_held[LOSS_RATE];
}
