/* SPDX-License-Identifier: Apache-2.0 */
/* The supervisor's loop while the command runs. */
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "agent/approval/approval.h"
#include "agent/attach/attachment.h"
#include "agent/attach/execs.h"
#include "agent/broker/broker.h"
#include "agent/enforce/flows.h"
#include "agent/pod/pod.h"
#include "agent/sandbox/credentials.h"
#include "agent/sandbox/supervisor.h"
#include "agent/service/service.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/memory.h"

/* While events come, the ring is read this often and the kernel skips its wake-ups. */
#define POLLING_NS (20 * NS_PER_MS)
#define RETRY_NS (250 * NS_PER_MS)
#define SWEEP_NS (FLOW_SWEEP_SECONDS * NS_PER_SECOND)

enum source {
	SOURCE_SENSOR,
	SOURCE_RING,
	SOURCE_FILES,
	SOURCE_WATCHED,
	SOURCE_RESOLVER,
	SOURCE_BROKER,
	SOURCE_RUNTIME,
	SOURCE_CLIENT,
	SOURCE_SIGNALS,
	SOURCE_AGENT,
	SOURCE_INGRESS,
	SOURCE_OUTPUT,
	SOURCE_ERRORS,
	SOURCE_EXECS,
	SOURCE_SERVICE_CLIENT,
	SOURCE_SERVICE_SERVER,
	SOURCE_CHALLENGE,
	SOURCE_COUNT,
};

static void fail_on(struct supervisor *supervisor, int r)
{
	if (r < 0)
		supervisor_end(supervisor, ENDING_ERROR);
}

static void kill_for(struct supervisor *supervisor, char *actor)
{
	free(supervisor->killed_by);
	supervisor->killed_by = actor;
	supervisor_end(supervisor, ENDING_OPERATOR);
}

static void on_sensor(struct supervisor *supervisor)
{
	fail_on(supervisor, supervisor_hear_sensor(supervisor, &supervisor->failure));
}

static void on_ring(struct supervisor *supervisor)
{
	uint32_t *polling = &supervisor->slot.enforcer->state->reader_polling;
	bool busy = supervisor_drain_ring(supervisor);

	/* A record may come, unannounced, just before the flag drops; poll() then finds it. */
	__atomic_store_n(polling, busy, __ATOMIC_SEQ_CST);
}

static void on_files(struct supervisor *supervisor)
{
	struct kernel_report report;
	int r = file_watch_next(&supervisor->files, &supervisor->rootfs, &report);

	if (r < 0) {
		if (r != -EAGAIN)
			fail_on(supervisor, error_errno(&supervisor->failure, r,
			                                "cannot watch the denied files"));
	} else if (report.event.action == ACTION_KILL) {
		enforcer_latch(supervisor->slot.enforcer, &report);
	} else {
		supervisor_drain_ring(supervisor); /* the exec that led here comes first */
		supervisor_record(supervisor, &report);
	}
}

static void on_watched(struct supervisor *supervisor)
{
	fail_on(supervisor, watching_serve(supervisor, &supervisor->failure));
}

static void on_resolver(struct supervisor *supervisor)
{
	supervisor_drain_ring(supervisor);
	fail_on(supervisor, lookups_serve(supervisor, &supervisor->failure));
}

static void on_broker(struct supervisor *supervisor)
{
	supervisor_drain_ring(supervisor);
	fail_on(supervisor, supervisor_serve_broker(supervisor, &supervisor->failure));
}

static void on_runtime(struct supervisor *supervisor)
{
	struct corpoclaw_message message = {};
	int r = supervisor->plugin->wait(supervisor->sandbox, &supervisor->exit_status, &message);

	if (!r && *message.text)
		supervisor_notice(supervisor, "%s", message.text);
	if (!r)
		supervisor_note_exit(supervisor);
	else if (r != -EAGAIN)
		fail_on(supervisor, error_set(&supervisor->failure, r, "%s", message.text));
	execs_start_waiting(supervisor);
}

static bool asks_to_end(unsigned int signal)
{
	return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}

static void on_client(struct supervisor *supervisor)
{
	_cleanup_message_ Corpoclaw__Request *request = NULL;
	int r;

	channel_flush(&supervisor->client, 0);
	r = channel_receive(&supervisor->client, &corpoclaw__request__descriptor, 0,
	                    (void *)&request);
	if (r < 0) {
		if (r != -EAGAIN)
			supervisor_end(supervisor, ENDING_HANGUP);
	} else if (request->type_case == CORPOCLAW__REQUEST__TYPE_SIGNAL &&
	           supervisor->responses.asked_count && asks_to_end(request->signal)) {
		supervisor_end(supervisor, ENDING_HANGUP); /* nothing in there can take it */
	} else if (attachment_hear(supervisor, request) || supervisor->lingers) {
		return;
	} else if (request->type_case == CORPOCLAW__REQUEST__TYPE_SIGNAL &&
	           request->signal < NSIG) {
		supervisor->plugin->signal(supervisor->sandbox, (int)request->signal);
	} else if (request->type_case == CORPOCLAW__REQUEST__TYPE_RESIZE) {
		supervisor->plugin->resize(supervisor->sandbox, request->resize->rows,
		                           request->resize->columns);
	}
}

static void on_signal(struct supervisor *supervisor)
{
	struct signalfd_siginfo info;

	if (read(supervisor->signal_fd, &info, sizeof(info)) == sizeof(info))
		kill_for(supervisor, xasprintf("signal %u from uid %u, pid %u", info.ssi_signo,
		                               info.ssi_uid, info.ssi_pid));
}

static void obey_agent(struct supervisor *supervisor)
{
	_cleanup_message_ Corpoclaw__Order *order = supervisor_hear_agent(supervisor);

	if (order && order->type_case == CORPOCLAW__ORDER__TYPE_KILL_BY) {
		kill_for(supervisor, xstrdup(order->kill_by));
	} else if (order && order->type_case == CORPOCLAW__ORDER__TYPE_APPLY) {
		supervisor_apply(supervisor, order->apply);
	} else if (order && order->type_case == CORPOCLAW__ORDER__TYPE_BUNDLE &&
	           !supervisor->lingers) {
		supervisor_follow_bundle(supervisor, order->bundle);
	} else if (order && order->type_case == CORPOCLAW__ORDER__TYPE_PHASE) {
		phases_obey(supervisor, order->phase);
	} else if (order && order->type_case == CORPOCLAW__ORDER__TYPE_RULING) {
		approvals_answer(supervisor, order->ruling);
	} else if (order && order->type_case == CORPOCLAW__ORDER__TYPE_CREDENTIAL) {
		credentials_answer(supervisor, order->credential);
	} else if (order && order->type_case == CORPOCLAW__ORDER__TYPE_VISIT) {
		attachment_visit(supervisor, order->visit);
	} else if (order && order->type_case == CORPOCLAW__ORDER__TYPE_LEAVING) {
		supervisor_stay(supervisor);
	} else if (order && supervisor->pod) {
		pod_obey(supervisor, order);
	}
}

static void on_agent(struct supervisor *supervisor)
{
	do
		obey_agent(supervisor);
	while (supervisor->deferred_order && !supervisor->ending);
}

static void on_ingress(struct supervisor *supervisor)
{
	if (enforcer_is_narrowed(supervisor->slot.enforcer))
		return supervisor_narrow(supervisor);
	fail_on(supervisor, ingress_serve(&supervisor->ingress, supervisor_record, supervisor,
	                                  &supervisor->failure));
}

static void wait_and_serve(struct supervisor *supervisor, uint64_t timeout_ns)
{
	static void (*const handlers[SOURCE_COUNT])(struct supervisor *) = {
		on_sensor,
		on_ring,
		on_files,
		on_watched,
		on_resolver,
		on_broker,
		on_runtime,
		on_client,
		on_signal,
		on_agent,
		on_ingress,
		attachment_collect,
		attachment_collect,
		execs_serve,
		service_client_serve,
		service_server_serve,
		challenge_hear,
	};
	struct enforcer *enforcer = supervisor->slot.enforcer;
	struct pollfd sources[SOURCE_COUNT] = {
		[SOURCE_SENSOR] = { supervisor->sensor.channel_fd, POLLIN, 0 },
		[SOURCE_RING] = { enforcer->own[OWN_RING], POLLIN, 0 },
		[SOURCE_FILES] = { supervisor->files.watch_fd, POLLIN, 0 },
		[SOURCE_WATCHED] = { supervisor->watching.poll_fd, POLLIN, 0 },
		[SOURCE_RESOLVER] = { supervisor->slot.resolver.channel_fd, POLLIN, 0 },
		[SOURCE_BROKER] = { supervisor_broker_fd(supervisor), POLLIN, 0 },
		[SOURCE_RUNTIME] = { -1, POLLIN, 0 },
		[SOURCE_CLIENT] = { supervisor->client.fd, channel_events(&supervisor->client), 0 },
		[SOURCE_INGRESS] = { supervisor->ingress.poll_fd, POLLIN, 0 },
		[SOURCE_OUTPUT] = { attachment_output_fd(supervisor, STDOUT_FILENO), POLLIN, 0 },
		[SOURCE_ERRORS] = { attachment_output_fd(supervisor, STDERR_FILENO), POLLIN, 0 },
		[SOURCE_EXECS] = { execs_poll_fd(), POLLIN, 0 },
		[SOURCE_SERVICE_CLIENT] = { service_client_fd(supervisor), POLLIN, 0 },
		[SOURCE_SERVICE_SERVER] = { service_server_fd(supervisor), POLLIN, 0 },
		[SOURCE_CHALLENGE] = { challenge_fd(supervisor), POLLIN, 0 },
		[SOURCE_SIGNALS] = { supervisor->signal_fd, POLLIN, 0 },
		[SOURCE_AGENT] = { supervisor_agent_fd(supervisor),
		                   channel_events(&supervisor->agent), 0 },
	};
	struct timespec timeout = { timeout_ns / NS_PER_SECOND, timeout_ns % NS_PER_SECOND };
	bool behind = event_ring_has_backlog(&supervisor->ring);

	if (!supervisor->guest.has_status && !supervisor->lingers)
		sources[SOURCE_RUNTIME].fd = supervisor->plugin->poll_fd(supervisor->sandbox);
	for (int i = 0; supervisor->lingers && i < SOURCE_COUNT; i++)
		if (i != SOURCE_CLIENT && i != SOURCE_SIGNALS && i != SOURCE_AGENT)
			sources[i].fd = -1;
	if (behind)
		timeout = (struct timespec){};
	if (ppoll(sources, SOURCE_COUNT, &timeout, NULL) == 0 || behind)
		sources[SOURCE_RING].revents = POLLIN;
	for (int i = 0; i < SOURCE_COUNT && !supervisor->ending; i++) {
		if (enforcer_violation(enforcer))
			supervisor_end(supervisor, ENDING_VIOLATION);
		else if (sources[i].revents)
			handlers[i](supervisor);
	}
}

static bool has_all_answers(const struct supervisor *supervisor)
{
	return supervisor->lingers && !supervisor->responses.asked_count;
}

static void serve(struct supervisor *supervisor)
{
	uint64_t next_sweep = supervisor->started_ns + SWEEP_NS;

	while (!supervisor->ending && !has_all_answers(supervisor)) {
		uint64_t now = clock_ns(CLOCK_MONOTONIC),
			 limit_ms = supervisor->policy->limits.time_ms;
		uint64_t run_ms = (now - supervisor->started_ns) / NS_PER_MS, timeout, next_check;

		if (limit_ms && run_ms >= limit_ms) {
			supervisor_end(supervisor, ENDING_TIME);
			break;
		}
		if (now >= next_sweep) {
			flows_sweep(supervisor->slot.enforcer, false, supervisor_record,
			            supervisor);
			next_sweep = now + SWEEP_NS;
		}
		timeout = supervisor->slot.enforcer->state->reader_polling ? POLLING_NS
		                                                           : next_sweep - now;
		if (limit_ms && limit_ms - run_ms <= timeout / NS_PER_MS)
			timeout = (limit_ms - run_ms) * NS_PER_MS;

		supervisor_follow_restraints(supervisor);
		next_check = detect_attend(supervisor);
		timeout = MIN(timeout, next_check);
		next_check = phases_attend(supervisor);
		timeout = MIN(timeout, next_check);
		next_check = challenge_attend(supervisor);
		timeout = MIN(timeout, next_check);
		next_check = svid_tend(supervisor);
		timeout = MIN(timeout, next_check);
		next_check = approvals_expire(supervisor);
		timeout = MIN(timeout, next_check);
		next_check = supervisor->lingers ? UINT64_MAX : supervisor_check_life(supervisor);
		timeout = MIN(timeout, next_check);
		if (supervisor_keep_record(supervisor))
			timeout = MIN(timeout, RETRY_NS);
		/* An order may have come while an event was awaited, and no descriptor says so. */
		if (supervisor->deferred_order && !supervisor->ending)
			on_agent(supervisor);
		else if (!supervisor->ending)
			wait_and_serve(supervisor, timeout);
	}
}

void supervisor_watch(struct supervisor *supervisor)
{
	supervisor_cast_shadow(supervisor);
	taint_begin(supervisor);
	memory_give_back();
	serve(supervisor);
}

void supervisor_await_answers(struct supervisor *supervisor)
{
	if (supervisor->ending != ENDING_EXIT || supervisor->pod ||
	    !supervisor->responses.asked_count)
		return;
	supervisor->ending = ENDING_NONE;
	supervisor->lingers = true;
	serve(supervisor);
	supervisor->lingers = false;
	supervisor_end(supervisor, ENDING_EXIT);
}
