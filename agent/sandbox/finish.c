/* SPDX-License-Identifier: Apache-2.0 */
/* The end of a sandbox: stage two of the kill, its workspace, its last events, the user's answer.
 */

#include "agent/approval/approval.h"
#include "agent/attach/attachment.h"
#include "agent/broker/broker.h"
#include "agent/enforce/flows.h"
#include "agent/kept/carry.h"
#include "agent/pod/pod.h"
#include "agent/service/service.h"
#include "base/clock.h"
#include "base/text.h"

#define LINGER_STALL_NS (2 * NS_PER_SECOND)
#define LINGER_MAX_NS (30 * NS_PER_SECOND)
#define RELAY_PATIENCE_MS 2000
#define ANSWER_PATIENCE_MS 5000

static const char *const ending_words[] = {
	[ENDING_EXIT] = "exit",   [ENDING_VIOLATION] = "violation", [ENDING_OPERATOR] = "operator",
	[ENDING_TIME] = "time",   [ENDING_HANGUP] = "hangup",       [ENDING_MEMORY] = "memory",
	[ENDING_ERROR] = "error",
};

/* What a command wrote to a socket before it exited is still sent, for as long as that moves. */
static void let_sockets_drain(const struct enforcer *enforcer)
{
	uint64_t start = clock_ns(CLOCK_MONOTONIC), moved = start, now = start, sent, before = 0;

	while ((sent = flows_still_sending(enforcer)) && !enforcer_violation(enforcer) &&
	       now - moved < LINGER_STALL_NS && now - start < LINGER_MAX_NS) {
		usleep(MIN(500 + (now - start) / 8000, 20000));
		now = clock_ns(CLOCK_MONOTONIC);
		moved = sent != before ? now : moved;
		before = sent;
	}
}

static void stop_runtime(struct supervisor *supervisor)
{
	struct corpoclaw_message message = {};

	if (supervisor->sandbox && supervisor->plugin->stop &&
	    supervisor->plugin->stop(supervisor->sandbox, &message) < 0)
		supervisor_notice(supervisor, "%s", message.text);
}

static void log_last_events(struct supervisor *supervisor)
{
	while (supervisor_drain_ring(supervisor))
		;
	flows_sweep(supervisor->slot.enforcer, true, supervisor_record, supervisor);
}

/* The latch is read only once the cgroup is empty, so no violation can slip in behind it. */
static void end_processes(struct supervisor *supervisor)
{
	struct enforcer *enforcer = supervisor->slot.enforcer;
	Corpoclaw__Report report = CORPOCLAW__REPORT__INIT;

	challenge_conclude(supervisor);
	if (supervisor->ending == ENDING_EXIT)
		detect_conclude(supervisor); /* before the sockets drain */
	if (supervisor->pod)
		pod_tear_down(supervisor);
	else if (enforcer && supervisor->ending == ENDING_EXIT)
		let_sockets_drain(enforcer);
	else if (enforcer)
		enforcer_latch(enforcer, NULL);
	service_client_close(supervisor, supervisor->ending == ENDING_EXIT && enforcer &&
	                                                 !enforcer_violation(enforcer)
	                                         ? RELAY_PATIENCE_MS
	                                         : 0);
	supervisor_dismiss_broker(supervisor);
	/* Nothing answers a guest's opens while its snapshot is taken. */
	if (supervisor_is_warm_up(supervisor))
		opens_close(&supervisor->watching.opens);
	if (supervisor->ending == ENDING_EXIT &&
	    supervisor_save_machine(supervisor, &supervisor->failure) < 0)
		supervisor->ending = ENDING_ERROR;
	stop_runtime(supervisor);
	if (cgroup_kill(&supervisor->slot.cgroup, &supervisor->failure) < 0)
		supervisor->ending = ENDING_ERROR;
	else if (!supervisor->pod)
		supervisor->emptied_ns = clock_ns(CLOCK_MONOTONIC);
	if (supervisor->emptied_ns && supervisor->sandbox)
		supervisor->plugin->destroy(TAKE_PTR(supervisor->sandbox));
	supervisor_close_machine(supervisor);
	if (supervisor_drain_sensor(supervisor, &supervisor->failure) < 0)
		supervisor->ending = ENDING_ERROR;
	if (supervisor_close_broker(supervisor, &supervisor->failure) < 0 &&
	    supervisor->ending == ENDING_EXIT)
		supervisor->ending = ENDING_ERROR;
	watching_finish(supervisor);

	if (enforcer) {
		enforcer_latch(enforcer, NULL);
		supervisor_follow_restraints(supervisor);
		if (supervisor->started)
			log_last_events(supervisor);
		detect_conclude(supervisor);
		if (enforcer_violation(enforcer))
			supervisor->ending = ENDING_VIOLATION;
	}
	tool_servers_stop(supervisor);
	ingress_close(&supervisor->ingress,
	              supervisor->ending == ENDING_EXIT ? RELAY_PATIENCE_MS : 0);
	service_server_close(supervisor);
	gpus_wind_down(supervisor);
	report.type_case = CORPOCLAW__REPORT__TYPE_ENDED;
	report.ended = true;
	supervisor_report(supervisor, &report);
}

static void finish_workspace(struct supervisor *supervisor, struct workspace_outcome *outcome)
{
	enum workspace_ending ending = WORKSPACE_WRITE_BACK;

	if (supervisor_is_warm_up(supervisor))
		ending = WORKSPACE_DISCARD;
	else if (supervisor->ending != ENDING_EXIT)
		ending = supervisor->policy->trust == TRUST_UNTRUSTED ? WORKSPACE_DISCARD
		                                                      : WORKSPACE_QUARANTINE;
	if (workspace_finish(supervisor->workspace, ending, outcome, &supervisor->failure) < 0 &&
	    supervisor->ending == ENDING_EXIT)
		supervisor->ending = ENDING_ERROR;
}

static void log_stop(struct supervisor *supervisor, const struct workspace_outcome *outcome,
                     const char *failure)
{
	Corpoclaw__WorkspaceOutcome workspace = workspace_message(outcome);
	Corpoclaw__SandboxStop stop = CORPOCLAW__SANDBOX_STOP__INIT;
	Corpoclaw__Event event = record_event(&supervisor->info);

	stop.policy_digest = supervisor->info.policy_digest;
	stop.exit_status = supervisor->exit_status;
	stop.reason = (char *)ending_words[supervisor->ending];
	stop.duration_ns = clock_ns(CLOCK_MONOTONIC) - supervisor->started_ns;
	stop.workspace = &workspace;
	stop.error = (char *)failure;
	event.type_case = CORPOCLAW__EVENT__TYPE_STOP;
	event.stop = &stop;
	supervisor_log(supervisor, &event);
}

static void answer_ended(struct supervisor *supervisor, struct buffer *report)
{
	Corpoclaw__RunEnded ended = CORPOCLAW__RUN_ENDED__INIT;
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;
	struct error err;

	if (supervisor_flush_log(supervisor, &err) < 0) {
		text_escape_message(report, err.message);
		buffer_printf(report, "\n");
	}
	ended.logged = supervisor_await_log(supervisor);
	ended.exit_status = supervisor->exit_status;
	ended.reason = (char *)ending_words[supervisor->ending];
	ended.report = report->data ?: "";
	reply.type_case = CORPOCLAW__REPLY__TYPE_ENDED;
	reply.ended = &ended;
	attachment_end(supervisor, &reply);
	supervisor_reply(supervisor, &reply);
}

static void finish_run(struct supervisor *supervisor)
{
	_cleanup_buffer_ struct buffer report = {}, failure = {};
	struct workspace_outcome outcome = {};
	bool out_of_memory = supervisor->policy->limits.memory_bytes &&
	                     cgroup_ran_out_of_memory(&supervisor->slot.cgroup);

	/* Where the kernel picks the runtime's own process, the runtime seems to have failed. */
	if (out_of_memory && supervisor->ending == ENDING_ERROR) {
		supervisor->ending = ENDING_MEMORY;
		*supervisor->failure.message = '\0';
	}
	if (out_of_memory)
		buffer_printf(&report, "the sandbox reached limits.memory, and the kernel killed a "
		                       "process in it\n");

	supervisor_log_held_losses(supervisor);
	if (supervisor->ending == ENDING_VIOLATION || supervisor->ending == ENDING_OPERATOR ||
	    supervisor->ending == ENDING_TIME)
		supervisor_log_kill(supervisor, &report);
	/* Neither the log nor the user waits for the workspace to learn of a kill. */
	if (report.size) {
		supervisor_flush_log(supervisor, NULL);
		supervisor_tell(supervisor, report.data, true);
		buffer_truncate(&report, 0);
	}

	if (supervisor->ending != ENDING_ERROR)
		*supervisor->failure.message = '\0';
	if (supervisor->workspace)
		finish_workspace(supervisor, &outcome);
	carry_state_out(supervisor, &report);
	gpus_give_back(supervisor);
	if (supervisor->ending != ENDING_EXIT)
		supervisor->exit_status =
			supervisor->ending == ENDING_ERROR ? STATUS_OWN_FAILURE : STATUS_KILLED;
	text_escape_message(&failure, supervisor->failure.message);
	if (failure.size)
		buffer_printf(&report, "%s\n", failure.data);
	buffer_append(&report, outcome.report.data, outcome.report.size);

	log_stop(supervisor, &outcome, failure.data);
	answer_ended(supervisor, &report);
	outcome_free(&outcome);
}

/* The command never ran. */
static void refuse_run(struct supervisor *supervisor)
{
	struct workspace_outcome outcome = {};

	if (supervisor->workspace) {
		workspace_finish(supervisor->workspace, WORKSPACE_DISCARD, &outcome, NULL);
		workspace_close(TAKE_PTR(supervisor->workspace));
		buffer_free(&outcome.report);
	}
	gpus_give_back(supervisor);
	supervisor_refuse(supervisor, &supervisor->client, supervisor->assignment->assign->actor,
	                  &supervisor->failure);
}

void supervisor_finish(struct supervisor *supervisor)
{
	end_processes(supervisor);
	models_release(&supervisor->extras.models);
	asks_sum_up(supervisor);
	approvals_abandon(supervisor);
	if (supervisor->started)
		finish_run(supervisor);
	else if (!supervisor->explained)
		refuse_run(supervisor);
	channel_flush(&supervisor->client, ANSWER_PATIENCE_MS);
	channel_close(&supervisor->client);
	event_ring_close(&supervisor->ring);
	/*
	 * Only now, since to remove the copy takes as long as the folder is large. One that stays
	 * open has its layer left for the agent to recover.
	 */
	if (supervisor->workspace && workspace_is_finished(supervisor->workspace))
		workspace_close(TAKE_PTR(supervisor->workspace));
}
