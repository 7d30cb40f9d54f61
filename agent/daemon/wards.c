/* SPDX-License-Identifier: Apache-2.0 */
/* The agent's list of supervisors: spare, pooled, running, and adopted from an earlier agent. */

#include "agent/daemon/daemon.h"
#include "base/alloc.h"
#include "base/clock.h"

static void ward_ready(struct daemon *daemon, struct watch *watch);

struct ward *ward_new(struct daemon *daemon)
{
	struct ward *ward = xcalloc(1, sizeof(*ward));

	*ward = (struct ward){ .watch.ready = ward_ready, .dir = -1, .channel = CHANNEL_INIT };
	TAILQ_INSERT_TAIL(&daemon->wards, ward, link);
	return ward;
}

void ward_free(struct daemon *daemon, struct ward *ward)
{
	TAILQ_REMOVE(&daemon->wards, ward, link);
	daemon_unwatch(daemon, &ward->channel);
	channel_close(&ward->channel);
	if (ward->spool)
		spool_reader_close(ward->spool);
	closep(&ward->dir);
	message_free(ward->info);
	message_free(ward->look.report);
	free(ward->adopted_pins);
	free(ward);
}

/* If the supervisor is gone, the loop learns that from the end of its stream. */
int ward_send(struct daemon *daemon, struct ward *ward, const Corpoclaw__Order *order,
              int *client_fd)
{
	if (client_fd && ward->channel.sending_count)
		return -EBUSY;
	channel_send_fds(&ward->channel, &order->base,
	                 &(int){ client_fd ? TAKE_FD(*client_fd) : -1 }, client_fd ? 1 : 0);
	daemon_watch(daemon, &ward->watch, &ward->channel);
	return 0;
}

void ward_bury(struct daemon *daemon, struct ward *ward)
{
	struct error err;

	if (ward_clean_up(daemon, ward, &err) < 0) {
		daemon_complain("sandbox %s is left for the next agent: %s", ward->id, err.message);
		daemon->unrecovered = true;
	}
	if (ward->info && ward->info->in_pod)
		patrol_follow_up(daemon, ward->id);
	pools_lose(daemon, ward);
	gpu_sweep_start(daemon);
	ward_free(daemon, ward);
	clients_settle_kills(daemon);
}

int ward_drain(struct daemon *daemon, struct ward *ward)
{
	Corpoclaw__Order order = CORPOCLAW__ORDER__INIT;
	struct error err;
	int count = spool_reader_drain(ward->spool, daemon->log, &err);

	if (count > 0)
		return count;
	count = count ?: log_flush(daemon->log, &err);
	if (count < 0) {
		daemon_complain("cannot log the events of sandbox %s: %s", ward->id, err.message);
		return count;
	}
	if (ward->announced) {
		order.type_case = CORPOCLAW__ORDER__TYPE_LOGGED;
		order.logged = ward->announced;
		ward->announced = 0;
		ward_send(daemon, ward, &order, NULL);
		/* No sooner: the user waits for this word, and a spare holds the agent up. */
		if (ward->ended && daemon->refill_at)
			daemon->refill_at = clock_ns(CLOCK_MONOTONIC);
	}
	return 0;
}

void ward_set_info(struct ward *ward, const Corpoclaw__SandboxInfo *info)
{
	message_free(ward->info);
	ward->info = info ? message_copy(&info->base) : NULL;
}

static void ward_ready(struct daemon *daemon, struct watch *watch)
{
	_cleanup_message_ Corpoclaw__Report *report = NULL;
	struct ward *ward = (struct ward *)watch;
	int r;

	if (ward->channel.out.size) {
		channel_flush(&ward->channel, 0);
		daemon_watch(daemon, watch, &ward->channel);
	}
	r = channel_receive(&ward->channel, &corpoclaw__report__descriptor, 0, (void *)&report);
	if (r < 0) {
		bool adopted = ward->adopted_pins;

		if (r == -EAGAIN)
			return;
		ward_bury(daemon, ward);
		if (adopted)
			wards_prune_pins(daemon);
		return;
	}
	switch (report->type_case) {
	case CORPOCLAW__REPORT__TYPE_STARTED:
		ward_set_info(ward, report->started->info);
		if (!report->started->pod)
			daemon->layer_bytes = report->started->layer_bytes;
		break;
	case CORPOCLAW__REPORT__TYPE_SPOOLED:
		ward->announced = report->spooled;
		daemon->backlog = true;
		break;
	case CORPOCLAW__REPORT__TYPE_ENDED:
		ward->ended = true;
		ward->staying = false;
		clients_settle_kills(daemon);
		break;
	case CORPOCLAW__REPORT__TYPE_STAYING:
		ward->staying = true;
		break;
	case CORPOCLAW__REPORT__TYPE_ACTIVITY:
		overview_hear(daemon, ward, report->activity);
		break;
	default:
		pools_hear(daemon, ward, report);
		break;
	}
}

bool wards_any_running(const struct daemon *daemon)
{
	const struct ward *ward;

	TAILQ_FOREACH(ward, &daemon->wards, link)
		if (ward_is_running(ward))
			return true;
	return false;
}

void ward_kill(struct daemon *daemon, struct ward *ward, const char *actor)
{
	Corpoclaw__Order order = CORPOCLAW__ORDER__INIT;

	order.type_case = CORPOCLAW__ORDER__TYPE_KILL_BY;
	order.kill_by = (char *)actor;
	ward->doomed = true;
	ward_send(daemon, ward, &order, NULL);
}
