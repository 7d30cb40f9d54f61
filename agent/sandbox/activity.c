/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sandbox/activity.h"

#include "agent/approval/question_file.h"
#include "agent/audit/event_line.h"
#include "agent/cgroup/usage.h"
#include "agent/pod/pod.h"
#include "agent/sandbox/open_flows.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/message.h"
#include "evidence/decision.h"
#include "evidence/event_json.h"

#define VERDICTS_KEPT 8
#define VERDICT_TEXT_MAX 240
#define WATCHED_NS (60 * NS_PER_SECOND)

struct verdict_ring {
	struct buffer events[VERDICTS_KEPT]; /* packed: few are ever put into words */
	size_t added;
};

/* A supervisor is a process with one sandbox. */
static struct {
	struct verdict_ring allowed, others; /* apart, so that routine cannot push a denial out */
	struct flow_history flows;
	uint64_t asked_ns, cpu_ns;
} kept;

static char *verdict_text(const Corpoclaw__Event *event)
{
	_cleanup_buffer_ struct buffer line = {};
	const char *text;
	size_t length;

	event_to_line(&line, event);
	text = strstr(line.data, event_type_name(event)) ?: line.data;
	length = strnlen(text, VERDICT_TEXT_MAX);
	while ((text[length] & 0xc0) == 0x80)
		length--;
	return xstrndup(text, length);
}

static Corpoclaw__Verdict verdict_of(const Corpoclaw__Event *event)
{
	return event->type_case == CORPOCLAW__EVENT__TYPE_KILL ? CORPOCLAW__VERDICT__VERDICT_KILL
	                                                       : event_decision(event)->verdict;
}

static void add_verdict(const struct supervisor *supervisor, const struct buffer *packed,
                        Corpoclaw__RecentVerdict *items, Corpoclaw__ActivityReport *account)
{
	_cleanup_message_ Corpoclaw__Event *event =
		message_unpack(&corpoclaw__event__descriptor, packed->data, packed->size);
	Corpoclaw__RecentVerdict *item = &items[account->n_verdicts];

	if (!event)
		return;
	corpoclaw__recent_verdict__init(item);
	item->time_ns = event->time_ns;
	item->sandbox = supervisor->info.sandbox;
	item->verdict = verdict_of(event);
	item->text = verdict_text(event);
	account->verdicts[account->n_verdicts++] = item;
}

static void send_report(struct supervisor *supervisor, Corpoclaw__Activity *activity)
{
	Corpoclaw__ActivityReport account = CORPOCLAW__ACTIVITY_REPORT__INIT;
	Corpoclaw__RecentVerdict items[2 * VERDICTS_KEPT], *verdicts[2 * VERDICTS_KEPT];
	Corpoclaw__Report report = CORPOCLAW__REPORT__INIT;

	account.verdicts = verdicts;
	for (size_t i = 0; i < VERDICTS_KEPT; i++) {
		if (i < kept.allowed.added && activity)
			add_verdict(supervisor, &kept.allowed.events[i], items, &account);
		if (i < kept.others.added)
			add_verdict(supervisor, &kept.others.events[i], items, &account);
	}
	account.activity = activity;
	report.type_case = CORPOCLAW__REPORT__TYPE_ACTIVITY;
	report.activity = &account;
	supervisor_report(supervisor, &report);
	for (size_t i = 0; i < account.n_verdicts; i++)
		free(items[i].text);
}

static bool is_watched(void)
{
	return kept.asked_ns && clock_ns(CLOCK_MONOTONIC) - kept.asked_ns < WATCHED_NS;
}

void activity_see(struct supervisor *supervisor, const Corpoclaw__Event *event)
{
	Corpoclaw__Verdict verdict = verdict_of(event);
	bool allowed = verdict == CORPOCLAW__VERDICT__VERDICT_ALLOW;
	struct verdict_ring *ring = allowed ? &kept.allowed : &kept.others;
	struct buffer *packed;

	if (!verdict || (allowed && !is_watched()))
		return;
	packed = &ring->events[ring->added++ % VERDICTS_KEPT];
	buffer_truncate(packed, 0);
	message_pack(&event->base, packed);
	if (event->type_case == CORPOCLAW__EVENT__TYPE_KILL)
		send_report(supervisor, NULL);
}

static struct cgroup_usage measure(const struct supervisor *supervisor)
{
	const char *top = supervisor->slot.cgroup.paths[CGROUP_UNIFIED];
	_cleanup_free_ char *runtime = xasprintf("%s/runtime", top),
			    *workload = xasprintf("%s/workload", top);
	const struct pod *pod = supervisor->pod;
	struct cgroup_usage usage = {};

	if (pod) {
		for (size_t i = 0; i < pod->container_count; i++)
			if (!pod->records[i]->ended)
				cgroup_add_usage(pod->records[i]->cgroup, &usage);
		usage.processes = pod->record.shares_kernel ? usage.processes : 0;
		return usage;
	}
	cgroup_add_usage(runtime, &usage);
	usage.processes = 0;
	cgroup_add_usage(workload, &usage);
	if (supervisor_has_sensor(supervisor) || supervisor_is_machine(supervisor))
		usage.processes = 0;
	return usage;
}

static void list_states(const struct supervisor *supervisor, Corpoclaw__Activity *activity)
{
	_cleanup_message_ Corpoclaw__ApprovalList *questions =
		question_file_read(supervisor->slot.dir);

	if (supervisor->frozen_for)
		activity->states[activity->n_states++] = "frozen";
	if (enforcer_is_narrowed(supervisor->slot.enforcer))
		activity->states[activity->n_states++] = "narrowed";
	if (questions && questions->n_events)
		activity->states[activity->n_states++] = "approval";
}

void activity_report(struct supervisor *supervisor)
{
	Corpoclaw__Activity activity = CORPOCLAW__ACTIVITY__INIT;
	uint64_t now = clock_ns(CLOCK_MONOTONIC), elapsed;
	struct cgroup_usage usage;
	char *states[3];

	activity.time_ns = clock_ns(CLOCK_REALTIME);
	activity.states = states;
	if (supervisor->ending || !supervisor->started || !supervisor->slot.enforcer) {
		states[activity.n_states++] = supervisor->ending ? "ending" : "starting";
		send_report(supervisor, &activity);
		return;
	}
	elapsed = MAX(now - (kept.asked_ns ?: supervisor->started_ns), NS_PER_MS);
	usage = measure(supervisor);
	activity.cpu_ns = usage.cpu_ns;
	activity.millicpus = (usage.cpu_ns - MIN(usage.cpu_ns, kept.cpu_ns)) / (elapsed / 1000);
	activity.memory_bytes = usage.memory_bytes;
	activity.processes = usage.processes;
	list_states(supervisor, &activity);
	open_flows_list(supervisor, elapsed, &kept.flows, &activity);
	send_report(supervisor, &activity);
	open_flows_free(&activity);
	kept.asked_ns = now;
	kept.cpu_ns = usage.cpu_ns;
}
