/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sandbox/activity.h"

#include "agent/approval/question_file.h"
#include "agent/audit/event_line.h"
#include "agent/cgroup/usage.h"
#include "agent/pod/pod.h"
#include "agent/sandbox/open_flows.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "evidence/decision.h"
#include "evidence/event_json.h"

#define VERDICTS_KEPT 8
#define VERDICT_TEXT_MAX 240
#define WATCHED_NS (60 * NS_PER_SECOND)

struct verdict_ring {
	Corpoclaw__RecentVerdict items[VERDICTS_KEPT];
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

static void send_report(struct supervisor *supervisor, Corpoclaw__Activity *activity)
{
	Corpoclaw__ActivityReport account = CORPOCLAW__ACTIVITY_REPORT__INIT;
	Corpoclaw__RecentVerdict *verdicts[2 * VERDICTS_KEPT];
	Corpoclaw__Report report = CORPOCLAW__REPORT__INIT;

	for (size_t i = 0; i < VERDICTS_KEPT; i++) {
		if (i < kept.allowed.added && activity)
			verdicts[account.n_verdicts++] = &kept.allowed.items[i];
		if (i < kept.others.added)
			verdicts[account.n_verdicts++] = &kept.others.items[i];
	}
	account.verdicts = verdicts;
	account.activity = activity;
	report.type_case = CORPOCLAW__REPORT__TYPE_ACTIVITY;
	report.activity = &account;
	supervisor_report(supervisor, &report);
}

static bool is_watched(void)
{
	return kept.asked_ns && clock_ns(CLOCK_MONOTONIC) - kept.asked_ns < WATCHED_NS;
}

void activity_see(struct supervisor *supervisor, const Corpoclaw__Event *event)
{
	bool is_kill = event->type_case == CORPOCLAW__EVENT__TYPE_KILL;
	Corpoclaw__Verdict verdict =
		is_kill ? CORPOCLAW__VERDICT__VERDICT_KILL : event_decision(event)->verdict;
	bool allowed = verdict == CORPOCLAW__VERDICT__VERDICT_ALLOW;
	struct verdict_ring *ring = allowed ? &kept.allowed : &kept.others;
	Corpoclaw__RecentVerdict *item;

	if (!verdict || (allowed && !is_watched()))
		return;
	item = &ring->items[ring->added++ % VERDICTS_KEPT];
	free(item->text);
	corpoclaw__recent_verdict__init(item);
	item->time_ns = event->time_ns;
	item->sandbox = supervisor->info.sandbox;
	item->verdict = verdict;
	item->text = verdict_text(event);
	if (is_kill)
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
