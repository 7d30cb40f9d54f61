/* SPDX-License-Identifier: Apache-2.0 */
/* From the records in a sandbox's ring buffer to events in the log. */
#include "agent/sandbox/decision.h"
#include "agent/sandbox/far_end.h"
#include "agent/service/service.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "schemas/address_text.h"

static Corpoclaw__Event event_of(const struct supervisor *supervisor,
                                 const struct kernel_event *kernel)
{
	Corpoclaw__Event event = record_event(&supervisor->info);

	event.time_ns -= clock_ns(CLOCK_MONOTONIC) - kernel->time_ns;
	return event;
}

/* Packets are always the host's to see; calls only where the workload makes them to the host. */
static Corpoclaw__Event event_of_call(const struct supervisor *supervisor,
                                      const struct kernel_event *kernel)
{
	Corpoclaw__Event event = event_of(supervisor, kernel);

	if (kernel->seen_by_guest)
		event.observer = CORPOCLAW__OBSERVER__OBSERVER_GUEST;
	return event;
}

Corpoclaw__Process process_message(const struct process_info *info)
{
	Corpoclaw__Process process = CORPOCLAW__PROCESS__INIT;

	process.pid = info->pid;
	process.parent_pid = info->parent_pid;
	process.name = (ProtobufCBinaryData){ strnlen(info->name, sizeof(info->name)),
		                              (uint8_t *)info->name };
	return process;
}

void supervisor_log_exec(struct supervisor *supervisor, const struct exec_report *report)
{
	const struct process_info *ancestors = (const struct process_info *)report->data;
	const char *path = (const char *)(ancestors + report->lineage_count);
	const char *argument = path + report->path_size, *end = argument + report->arguments_size;
	Corpoclaw__Process process = process_message(&report->event.process);
	Corpoclaw__Process lineage[LINEAGE_MAX], *lineage_list[LINEAGE_MAX];
	Corpoclaw__Event event = event_of_call(supervisor, &report->event);
	_cleanup_free_ ProtobufCBinaryData *argv = NULL;
	Corpoclaw__Exec exec = CORPOCLAW__EXEC__INIT;

	for (; exec.n_lineage < report->lineage_count; exec.n_lineage++) {
		lineage[exec.n_lineage] = process_message(&ancestors[exec.n_lineage]);
		lineage_list[exec.n_lineage] = &lineage[exec.n_lineage];
	}
	while (argument < end) {
		size_t length = strnlen(argument, end - argument);

		*ARRAY_PUSH(argv, exec.n_argv) =
			(ProtobufCBinaryData){ length, (uint8_t *)argument };
		argument += length + 1;
	}
	exec.process = &process;
	exec.path = (ProtobufCBinaryData){ report->path_size - 1, (uint8_t *)path };
	exec.argv = argv;
	exec.argv_truncated = report->arguments_cut;
	exec.lineage = lineage_list;
	event.type_case = CORPOCLAW__EVENT__TYPE_EXEC;
	event.exec = &exec;
	supervisor_log_with_shadow(supervisor, &event);
	honeytokens_check_exec(supervisor, report);
}

static void log_flow(struct supervisor *supervisor, const struct kernel_report *report,
                     Corpoclaw__Decision *decision)
{
	static const char *const states[] = { [EVENT_FLOW_OPENED] = "open",
		                              [EVENT_FLOW_CLOSED] = "closed",
		                              [EVENT_FLOW_REFUSED] = "refused" };
	const struct kernel_event *kernel = &report->event;
	struct address_text address = address_format(&kernel->flow.key.remote);
	Corpoclaw__Connection connection = CORPOCLAW__CONNECTION__INIT;
	Corpoclaw__Event event = event_of(supervisor, kernel);
	_cleanup_buffer_ struct buffer target = {};

	connection.decision = decision;
	connection.state = (char *)states[kernel->type];
	connection.protocol = (char *)report_protocol(report);
	connection.address = address.text;
	connection.port = kernel->flow.key.remote_port;
	connection.source_port = kernel->flow.key.local_port;
	connection.name = (char *)(report_host_name(supervisor, report) ?: "");
	connection.server_name = message_bytes(report->text.name);
	connection.bytes_sent = kernel->flow.bytes_sent;
	connection.bytes_received = kernel->flow.bytes_received;
	connection.duration_ns = kernel->flow.duration_ns;
	if (kernel->flow.via)
		far_end_fill_event(supervisor, report, &connection, &target);
	event.type_case = CORPOCLAW__EVENT__TYPE_CONNECTION;
	event.connection = &connection;
	supervisor_log_with_shadow(supervisor, &event);
}

static void log_call(struct supervisor *supervisor, const struct kernel_report *report,
                     Corpoclaw__Decision *decision)
{
	Corpoclaw__Process process = process_message(&report->event.process);
	Corpoclaw__KernelAccess module = CORPOCLAW__KERNEL_ACCESS__INIT;
	Corpoclaw__FileAccess file = CORPOCLAW__FILE_ACCESS__INIT;
	Corpoclaw__Event event = event_of_call(supervisor, &report->event);

	if (report->event.type == EVENT_MODULE) {
		module.decision = decision;
		module.process = &process;
		module.operation = (char *)report_module_operation(report);
		module.subject = message_bytes(report->text.name);
		event.type_case = CORPOCLAW__EVENT__TYPE_MODULE;
		event.module = &module;
	} else {
		file.decision = decision;
		file.process = &process;
		file.path = message_bytes(report_path(supervisor, report));
		file.operation = (char *)file_report_operation(report);
		event.type_case = CORPOCLAW__EVENT__TYPE_FILE;
		event.file = &file;
	}
	supervisor_log_with_shadow(supervisor, &event);
}

/* Honest programs try these all the time and carry on without them. */
static bool is_routine(enum reason reason)
{
	return reason == REASON_QUIC || reason == REASON_IGNORED || reason == REASON_MULTICAST ||
	       reason == REASON_AUTOLOAD || reason == REASON_ELSEWHERE;
}

/* A client that a service refuses is its own user's affair. */
static bool concerns_user(const struct kernel_report *report)
{
	const struct kernel_event *event = &report->event;

	return (event->action == ACTION_DENY || event->action == ACTION_AUDIT) &&
	       event->type != EVENT_FLOW_CLOSED && !is_routine(event->reason) &&
	       !(report_is_flow(report) && event->flow.via == VIA_SERVICE);
}

/* The words for a flow also depend on what has been looked up since. */
static bool repeats_call(const struct kernel_report *report, const struct kernel_report *last)
{
	const struct kernel_event *a = &report->event, *b = &last->event;

	return !report_is_flow(report) && a->type == b->type && a->action == b->action &&
	       a->reason == b->reason && a->operation == b->operation && a->rule == b->rule &&
	       !strncmp(a->process.name, b->process.name, sizeof(a->process.name)) &&
	       !strncmp(report->text.name, last->text.name, sizeof(last->text.name));
}

static void tell_user(struct supervisor *supervisor, const struct kernel_report *report)
{
	_cleanup_buffer_ struct buffer attempt = {}, change = {};

	if (supervisor_has_said_enough(supervisor) || repeats_call(report, &supervisor->last_told))
		return;
	supervisor->last_told = *report;
	report_describe_attempt(supervisor, report, &attempt);
	report_suggest_change(supervisor, report, &change);
	supervisor_notice(supervisor, "%s: %s: %s%s%s",
	                  report->event.action == ACTION_AUDIT ? "let through, for audit"
	                                                       : "denied",
	                  attempt.data, report_reason_words(report),
	                  change.size ? "\n  to allow it, " : "", change.data);
}

void supervisor_record(void *context, const struct kernel_report *report)
{
	_cleanup_(decision_free) struct decision decision = {};
	const struct kernel_event *event = &report->event;
	struct supervisor *supervisor = context;

	if (service_client_hear(supervisor, report))
		return;
	if (event->action == ACTION_DENY && event->type != EVENT_FLOW_CLOSED &&
	    !supervisor_may_log_refusal(supervisor))
		return;
	decision_of_report(supervisor, report, &decision);
	if (report_is_flow(report))
		log_flow(supervisor, report, &decision.message);
	else
		log_call(supervisor, report, &decision.message);
	if (concerns_user(report))
		tell_user(supervisor, report);
	if (event->action == ACTION_DENY && event->type == EVENT_FLOW_REFUSED)
		asks_hear_refusal(supervisor, report);
}

static void take_record(void *context, const void *data, size_t size)
{
	const struct kernel_event *event = data;
	struct supervisor *supervisor = context;
	struct kernel_report report = {};

	supervisor->in_ledger = event->type != EVENT_LATCHED && event->type != EVENT_CONNECT;
	if (event->type == EVENT_EXEC) {
		/* Up to our init, the first with no parent in its PID namespace, they are the
		 * runtime's. */
		if (supervisor->saw_init ||
		    (supervisor->plugin->flags & CORPOCLAW_EXECS_ONLY_COMMAND))
			supervisor_log_exec(supervisor, data);
		else
			supervisor->saw_init = !((const struct exec_report *)data)->lineage_count;
	} else if (event->type == EVENT_CONNECT) {
		attempts_take_hosts(supervisor, data);
	} else if (event->type != EVENT_LATCHED) {
		memcpy(&report, data, MIN(size, sizeof(report) - 1));
		if (!watching_take_report(supervisor, &report))
			supervisor_record(supervisor, &report);
	}
	if (supervisor->in_ledger)
		ledger_add(&supervisor->slot.enforcer->state->ledger, -1);
	supervisor->in_ledger = false;
}

int supervisor_open_ring(struct supervisor *supervisor, struct error *err)
{
	int r = event_ring_open(&supervisor->ring, supervisor->slot.enforcer->own[OWN_RING]);

	return r < 0 ? error_errno(err, r, "cannot map the sandbox's event buffer") : 0;
}

static void log_losses(struct supervisor *supervisor)
{
	uint64_t *lost = (uint64_t *)&supervisor->slot.enforcer->state->events_lost;
	uint64_t count = __atomic_exchange_n(lost, 0, __ATOMIC_RELAXED);

	supervisor_log_loss(supervisor, LOSS_KERNEL, count);
	if (count)
		taint_check(supervisor);
}

bool supervisor_drain_ring(struct supervisor *supervisor)
{
	bool any = event_ring_drain(&supervisor->ring, take_record, supervisor);

	log_losses(supervisor);
	return any;
}
