/* SPDX-License-Identifier: Apache-2.0 */
/* A supervisor's side of its line to the agent, which may come and go. */
#include <poll.h>
#include <sys/socket.h>

#include "agent/sandbox/activity.h"
#include "agent/sandbox/supervisor.h"
#include "base/clock.h"

#define LOG_PATIENCE_NS (5 * NS_PER_SECOND)

int supervisor_agent_fd(const struct supervisor *supervisor)
{
	return supervisor->agent.fd >= 0 ? supervisor->agent.fd : SUPERVISOR_LISTEN_FD;
}

void supervisor_report(struct supervisor *supervisor, const Corpoclaw__Report *report)
{
	if (supervisor->agent.fd >= 0)
		channel_send(&supervisor->agent, &report->base);
}

void supervisor_stay(struct supervisor *supervisor)
{
	Corpoclaw__Report report = CORPOCLAW__REPORT__INIT;

	report.type_case = CORPOCLAW__REPORT__TYPE_STAYING;
	report.staying = true;
	supervisor_report(supervisor, &report);
}

/* One at a time, so that an agent that has stalled never fills the socket. */
static void announce_events(struct supervisor *supervisor)
{
	Corpoclaw__Report report = CORPOCLAW__REPORT__INIT;

	if (supervisor->announced != supervisor->logged ||
	    supervisor->announced == supervisor->flushed)
		return;
	report.type_case = CORPOCLAW__REPORT__TYPE_SPOOLED;
	report.spooled = supervisor->announced = supervisor->flushed;
	supervisor_report(supervisor, &report);
}

/* An agent that read the record just before the run was in it would take this for a spare. */
static void repeat_start(struct supervisor *supervisor)
{
	Corpoclaw__Report report = CORPOCLAW__REPORT__INIT;

	report.type_case = CORPOCLAW__REPORT__TYPE_STARTED;
	report.started = &supervisor->slot.record;
	if (report.started->info && !supervisor->ending)
		supervisor_report(supervisor, &report);
}

Corpoclaw__Order *supervisor_hear_agent(struct supervisor *supervisor)
{
	_cleanup_message_ Corpoclaw__Order *order = NULL;
	struct channel *agent = &supervisor->agent;
	int r;

	if (supervisor->deferred_order)
		return TAKE_PTR(supervisor->deferred_order);
	if (agent->fd < 0) {
		agent->fd = accept4(SUPERVISOR_LISTEN_FD, NULL, NULL, SOCK_CLOEXEC);
		supervisor->announced = supervisor->logged;
		repeat_start(supervisor);
		announce_events(supervisor);
		return NULL;
	}
	channel_flush(agent, 0);
	r = channel_receive(agent, &corpoclaw__order__descriptor, 0, (void *)&order);
	if (r < 0) {
		if (r != -EAGAIN)
			channel_close(agent);
		return NULL;
	}
	/* Here, so that it cuts no wait for the log short. */
	if (order->type_case == CORPOCLAW__ORDER__TYPE_LOOK) {
		activity_report(supervisor);
		return NULL;
	}
	if (order->type_case != CORPOCLAW__ORDER__TYPE_LOGGED)
		return TAKE_PTR(order);
	supervisor->logged = order->logged;
	announce_events(supervisor);
	return NULL;
}

int supervisor_flush_log(struct supervisor *supervisor, struct error *err)
{
	int r;

	if (supervisor->flushed == supervisor->spooled)
		return 0;
	r = spool_writer_flush(supervisor->spool, err);
	if (r < 0)
		return r;
	supervisor->flushed = supervisor->spooled;
	announce_events(supervisor);
	return 0;
}

/* Orders mean nothing to a sandbox that has ended. */
static Corpoclaw__Order *keep_if_due(const struct supervisor *supervisor, Corpoclaw__Order *order)
{
	if (!supervisor->ending)
		return order;
	message_free(order);
	return NULL;
}

bool supervisor_await_log(struct supervisor *supervisor)
{
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + LOG_PATIENCE_NS;

	while (supervisor->logged != supervisor->flushed && !supervisor->deferred_order &&
	       clock_ns(CLOCK_MONOTONIC) < deadline) {
		struct pollfd wait = { supervisor_agent_fd(supervisor),
			               channel_events(&supervisor->agent), 0 };

		if (poll(&wait, 1, supervisor->agent.fd < 0 ? 0 : 100) > 0)
			supervisor->deferred_order =
				keep_if_due(supervisor, supervisor_hear_agent(supervisor));
		else if (supervisor->agent.fd < 0)
			break;
	}
	return supervisor->logged == supervisor->spooled;
}
