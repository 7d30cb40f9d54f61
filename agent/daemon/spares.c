/* SPDX-License-Identifier: Apache-2.0 */
/* Finding a supervisor for a run, and keeping some ready for the next. */
#include <poll.h>

#include "agent/api/replies.h"
#include "agent/daemon/daemon.h"
#include "base/clock.h"
#include "base/fd.h"

/* A spare is made once a short run is over, or a longer one has got going: not while it starts. */
#define REFILL_DELAY_NS (250 * NS_PER_MS)

static int ward_start(struct daemon *daemon, struct ward *ward, Corpoclaw__PoolPlace *place,
                      struct ward **out, struct error *err)
{
	int r = ward_spawn(daemon, ward, place, err);

	if (r < 0) {
		ward_free(daemon, ward);
		return r;
	}
	daemon_watch(daemon, &ward->watch, &ward->channel);
	*out = ward;
	return 0;
}

int ward_create(struct daemon *daemon, bool ahead, Corpoclaw__PoolPlace *place, struct ward **out,
                struct error *err)
{
	struct ward *ward = ward_new(daemon);

	ward->ahead = ahead;
	return ward_start(daemon, ward, place, out, err);
}

/* A spare's copy of the mounts would keep the volumes of other pods in use. */
static int create_for_pod(struct daemon *daemon, struct ward **out, struct error *err)
{
	struct ward *ward = ward_new(daemon);

	ward->for_pod = true;
	return ward_start(daemon, ward, NULL, out, err);
}

static bool is_spare(const struct ward *ward)
{
	return !ward->info && !ward->dismissed && !ward->pooled.state;
}

/*
 * A spare's mount namespace is a copy, and may lack a workspace that was mounted since. Mounts that
 * came and went, as one does for each container that runc starts, cost no spare. A pooled
 * supervisor takes a new copy by itself.
 */
static void dismiss_outdated_spares(struct daemon *daemon)
{
	_cleanup_buffer_ struct buffer mounts = {};

	if (daemon->mounts.data &&
	    poll(&(struct pollfd){ .fd = daemon->mounts_fd, .events = POLLPRI }, 1, 0) == 0)
		return;
	lseek(daemon->mounts_fd, 0, SEEK_SET);
	if (fd_read_all(daemon->mounts_fd, SIZE_MAX, &mounts) == 0 && daemon->mounts.data &&
	    !strcmp(mounts.data, daemon->mounts.data))
		return;
	buffer_free(&daemon->mounts);
	buffer_append(&daemon->mounts, mounts.data, mounts.size);
	wards_dismiss(daemon, true);
}

static int find_spare(struct daemon *daemon, struct ward **out, struct error *err)
{
	dismiss_outdated_spares(daemon);
	daemon->refill_at = daemon->refill_at ?: clock_ns(CLOCK_MONOTONIC) + REFILL_DELAY_NS;
	TAILQ_FOREACH(*out, &daemon->wards, link)
		if (is_spare(*out))
			return 0;
	return ward_create(daemon, false, NULL, out, err);
}

static void hand_over(struct daemon *daemon, struct ward *ward, Corpoclaw__Assign assign,
                      int *client_fd)
{
	Corpoclaw__Order order = CORPOCLAW__ORDER__INIT;
	Corpoclaw__SandboxInfo info = *assign.info;

	/* Without a task, each sandbox is a task of its own. */
	info.sandbox = ward->id;
	info.task = *assign.request->task ? assign.request->task : ward->id;
	assign.info = &info;
	order.type_case = CORPOCLAW__ORDER__TYPE_ASSIGN;
	order.assign = &assign;
	ward_set_info(ward, &info);
	ward_send(daemon, ward, &order, client_fd);
}

int wards_assign(struct daemon *daemon, Corpoclaw__Order *order, int *client_fd, struct error *err)
{
	int r = member_admit(daemon, order->assign, err);
	struct ward *ward = r ? NULL : pools_hand_out(daemon, order->assign);

	if (!r && !ward)
		r = (order->assign->pod ? create_for_pod : find_spare)(daemon, &ward, err);
	if (!r)
		hand_over(daemon, ward, *order->assign, client_fd);
	return r;
}

void ward_take_back(struct daemon *daemon, struct ward *ward, Corpoclaw__Assign *assign)
{
	_cleanup_(
		channel_close) struct channel client = { .fd = channel_take_fd(&ward->channel, 0) };
	struct ward *spare;

	ward_set_info(ward, NULL);
	if (!assign || client.fd < 0)
		return;
	if (ward->doomed) {
		channel_send(
			&client,
			&REPLY_FAILURE("the sandbox was killed before its command started")->base);
		return;
	}
	/* Failing this, the client finds its connection closed, and calls again. */
	if (!daemon->leaving && find_spare(daemon, &spare, NULL) == 0)
		hand_over(daemon, spare, *assign, &client.fd);
}

void wards_refill(struct daemon *daemon)
{
	unsigned int spares = 0;
	struct ward *ward;
	struct error err;

	dismiss_outdated_spares(daemon);
	TAILQ_FOREACH(ward, &daemon->wards, link)
		spares += is_spare(ward);
	for (; spares < daemon->config.spare_slots && !daemon->leaving; spares++) {
		if (ward_create(daemon, true, NULL, &ward, &err) < 0) {
			daemon_complain("%s", err.message);
			return;
		}
	}
}

void wards_dismiss(struct daemon *daemon, bool spares_only)
{
	Corpoclaw__Order order = CORPOCLAW__ORDER__INIT;
	struct ward *ward;

	order.type_case = CORPOCLAW__ORDER__TYPE_LEAVING;
	order.leaving = true;
	TAILQ_FOREACH(ward, &daemon->wards, link) {
		if (is_spare(ward) || (ward->info && !spares_only))
			ward_send(daemon, ward, &order, NULL);
		ward->dismissed = !ward->info;
	}
}
