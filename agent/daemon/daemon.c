/* SPDX-License-Identifier: Apache-2.0 */
/* The agent's loop. */
#include "agent/daemon/daemon.h"

#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "agent/api/socket.h"
#include "agent/net/host.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

/* Records are committed in groups: a power cut loses at most this much. */
#define COMMIT_DELAY_NS (250 * NS_PER_MS)
#define LOG_RETRY_NS NS_PER_SECOND
#define REPAIR_INTERVAL_NS (5 * NS_PER_SECOND)

void daemon_complain(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	text_complain("corpoclaw agent: ", format, arguments);
	va_end(arguments);
}

void daemon_note(struct daemon *daemon, const char *action, const char *detail, const char *actor)
{
	struct error err;

	if (log_note(daemon->log, action, detail, actor, &err) < 0 ||
	    log_flush(daemon->log, &err) < 0)
		daemon_complain("%s", err.message);
}

void daemon_log_action(struct daemon *daemon, const Corpoclaw__AdminAction *action)
{
	struct error err;

	if (log_admin_action(daemon->log, action, &err) < 0 || log_flush(daemon->log, &err) < 0)
		daemon_complain("%s", err.message);
}

void daemon_log_event(struct daemon *daemon, const Corpoclaw__Event *event)
{
	struct error err;

	if (log_append(daemon->log, event, &err) < 0 || log_flush(daemon->log, &err) < 0)
		daemon_complain("%s", err.message);
}

static void watch_fd(struct daemon *daemon, struct watch *watch, int fd, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = watch };

	if (epoll_ctl(daemon->epoll_fd, EPOLL_CTL_MOD, fd, &event) < 0 &&
	    epoll_ctl(daemon->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0)
		daemon_complain("cannot wait on a socket: %s", strerror(errno));
}

void daemon_watch(struct daemon *daemon, struct watch *watch, const struct channel *channel)
{
	watch_fd(daemon, watch, channel->fd, channel_events(channel));
}

void daemon_unwatch(struct daemon *daemon, struct channel *channel)
{
	epoll_ctl(daemon->epoll_fd, EPOLL_CTL_DEL, channel->fd, NULL);
}

void daemon_leave(struct daemon *daemon, char *actor)
{
	if (daemon->leaving) {
		free(actor);
		return;
	}
	daemon->leaving = true;
	daemon->stopped_by = actor;
	/* A caller from now on starts the next agent, which waits for our lock. */
	unlinkat(daemon->state_fd, AGENT_SOCKET, 0);
	wards_dismiss(daemon, false);
	pools_leave(daemon);
}

static void on_call(struct daemon *daemon, _unused_ struct watch *watch)
{
	clients_accept(daemon);
}

static void obey_signal(struct daemon *daemon, const struct signalfd_siginfo *info)
{
	_cleanup_free_ char *actor = xasprintf("signal %u from uid %u, pid %u", info->ssi_signo,
	                                       info->ssi_uid, info->ssi_pid);
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	struct error err;

	/* The kernel's own SIGHUP says that our terminal has closed. */
	if (info->ssi_signo != SIGHUP || info->ssi_code == SI_KERNEL) {
		/* A second signal does not wait for a supervisor that is stuck. */
		daemon->impatient |= daemon->leaving;
		daemon_leave(daemon, TAKE_PTR(actor));
	} else if (daemon_reload(daemon, 0, actor, &reply, &err) < 0) {
		actions_log_refusal(daemon, &(struct peer){ .actor = actor }, "reload",
		                    err.message);
		daemon_complain("nothing was changed: %s", err.message);
	}
}

static void on_signal(struct daemon *daemon, _unused_ struct watch *watch)
{
	struct signalfd_siginfo info;

	if (read(daemon->signal_fd, &info, sizeof(info)) != sizeof(info))
		return;
	if (info.ssi_signo != SIGCHLD)
		obey_signal(daemon, &info);
	while (waitpid(-1, NULL, WNOHANG) > 0)
		;
}

/* One batch from each spool in turn, so that a flood in one holds up no other. */
static void work_off_backlog(struct daemon *daemon, uint64_t now)
{
	struct ward *ward;

	daemon->backlog = daemon->monitoring.append_failing = false;
	TAILQ_FOREACH(ward, &daemon->wards, link) {
		int count = ward->announced && ward->spool ? ward_drain(daemon, ward) : 0;

		if (count > 0)
			daemon->backlog = true;
		if (count < 0)
			daemon->commit_at = now + LOG_RETRY_NS;
		daemon->monitoring.append_failing |= count < 0;
	}
}

static void commit(struct daemon *daemon, uint64_t now)
{
	struct error err;
	struct ward *ward;

	daemon->commit_at = 0;
	daemon->monitoring.commit_failing = log_commit(daemon->log, &err) < 0;
	if (daemon->monitoring.commit_failing) {
		daemon_complain("%s", err.message);
		daemon->commit_at = now + LOG_RETRY_NS;
		return;
	}
	TAILQ_FOREACH(ward, &daemon->wards, link) {
		if (ward->spool)
			spool_reader_committed(ward->spool, daemon->log);
		daemon->backlog |= ward->announced != 0;
	}
}

/* A firewall's reload takes our rules with it, and running sandboxes would go quiet. */
static void repair_network(struct daemon *daemon, uint64_t now)
{
	struct error err;

	if (net_host_refresh(daemon->network, &err) < 0)
		daemon_complain("%s", err.message);
	daemon->repair_at = now + REPAIR_INTERVAL_NS;
}

static bool is_idle(const struct daemon *daemon)
{
	const struct ward *ward;

	TAILQ_FOREACH(ward, &daemon->wards, link)
		if (ward->info)
			return false;
	return LIST_EMPTY(&daemon->clients) && TAILQ_EMPTY(&daemon->pools.list) &&
	       !daemon->gpu_sweep.running && !daemon->gpu_sweep.due_at;
}

static bool may_go(const struct daemon *daemon)
{
	const struct ward *ward;

	TAILQ_FOREACH(ward, &daemon->wards, link)
		if (!ward->staying)
			return false;
	return !daemon->backlog;
}

static bool is_due(uint64_t time, uint64_t now)
{
	return time && time <= now;
}

/* Does what is due, and returns the milliseconds until more is. */
static int run_timers(struct daemon *daemon)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC), next = UINT64_MAX;
	const uint64_t *timers[] = {
		&daemon->commit_at,
		&daemon->refill_at,
		&daemon->repair_at,
		&daemon->idle_at,
		&daemon->sealing.due_at,
		&daemon->shipping.due_at,
		&daemon->storage.wake_at,
		&daemon->actions.due_at,
		&daemon->monitoring.server.due_at,
		&daemon->pools.due_at,
		&daemon->chains.due_at,
		&daemon->member.due_at,
		&daemon->patrol.due_at,
		&daemon->gpu_sweep.due_at,
	};

	if (daemon->backlog)
		work_off_backlog(daemon, now);
	storage_tick(daemon, now);
	if (is_due(daemon->actions.due_at, now))
		actions_log_skipped(daemon);
	member_tick(daemon, now);
	sealing_tick(daemon, now);
	shipping_tick(daemon, now);
	monitoring_tick(daemon, now);
	pools_tick(daemon, now);
	chains_tick(daemon, now);
	patrol_tick(daemon, now);
	gpu_sweep_tick(daemon, now);
	if (is_due(daemon->commit_at, now))
		commit(daemon, now);
	if (!daemon->commit_at && log_needs_commit(daemon->log))
		daemon->commit_at = now + COMMIT_DELAY_NS;
	if (is_due(daemon->refill_at, now)) {
		daemon->refill_at = 0;
		wards_refill(daemon);
	}
	if (daemon->repair_at <= now)
		repair_network(daemon, now);
	if (!daemon->on_demand || daemon->leaving || !is_idle(daemon))
		daemon->idle_at = 0;
	else if (!daemon->idle_at)
		daemon->idle_at = now + daemon->config.idle_ms * NS_PER_MS;
	else if (daemon->idle_at <= now)
		daemon_leave(daemon, NULL);

	for (size_t i = 0; i < ARRAY_SIZE(timers); i++)
		next = MIN(next, *timers[i] ?: UINT64_MAX);
	return daemon->backlog ? 0 : (int)MIN((next - MIN(next, now)) / NS_PER_MS + 1, INT_MAX);
}

int daemon_run(struct daemon *daemon, struct error *err)
{
	static struct watch calls = { on_call }, signals = { on_signal };

	watch_fd(daemon, &calls, daemon->listen_fd, EPOLLIN);
	watch_fd(daemon, &signals, daemon->signal_fd, EPOLLIN);
	gpu_sweep_start(daemon);
	if (!daemon->on_demand)
		wards_refill(daemon);

	for (;;) {
		int timeout = run_timers(daemon), count;
		struct epoll_event event;

		if (daemon->impatient || (daemon->leaving && may_go(daemon)))
			return 0;
		/* One at a time: a handler may free what a later event points to. */
		count = epoll_wait(daemon->epoll_fd, &event, 1, timeout);
		if (count < 0 && errno != EINTR)
			return error_errno(err, errno, "cannot wait for work");
		if (count == 1)
			((struct watch *)event.data.ptr)->ready(daemon, event.data.ptr);
	}
}
