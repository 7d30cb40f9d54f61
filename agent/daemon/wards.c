/* SPDX-License-Identifier: Apache-2.0 */
/* The agent's list of supervisors: spare, pooled, running, and adopted from an earlier agent. */
#include <poll.h>

#include "agent/api/socket.h"
#include "agent/daemon/daemon.h"
#include "agent/enforce/pins.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"

/* A spare is made once a short run is over, or a longer one has got going: not while it starts. */
#define REFILL_DELAY_NS (250 * NS_PER_MS)
#define GREETING_PATIENCE_MS 1000

static void ward_ready(struct daemon *daemon, struct watch *watch);

static struct ward *ward_new(struct daemon *daemon)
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

static bool pins_are_in_use(void *context, const char *directory)
{
	const struct daemon *daemon = context;
	const struct ward *ward;

	TAILQ_FOREACH(ward, &daemon->wards, link)
		if (ward->adopted_pins && !strcmp(ward->adopted_pins, directory))
			return true;
	return daemon->unrecovered || !strcmp(daemon->programs.directory, directory);
}

static void ward_bury(struct daemon *daemon, struct ward *ward)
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

static void set_info(struct ward *ward, const Corpoclaw__SandboxInfo *info)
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
			pins_prune(daemon->pins_root, pins_are_in_use, daemon);
		return;
	}
	switch (report->type_case) {
	case CORPOCLAW__REPORT__TYPE_STARTED:
		set_info(ward, report->started->info);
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
	set_info(ward, &info);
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
	Corpoclaw__Failure failure = CORPOCLAW__FAILURE__INIT;
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;
	struct ward *spare;

	set_info(ward, NULL);
	if (!assign || client.fd < 0)
		return;
	if (ward->doomed) {
		failure.message = "the sandbox was killed before its command started";
		reply.type_case = CORPOCLAW__REPLY__TYPE_FAILURE;
		reply.failure = &failure;
		channel_send(&client, &reply.base);
		return;
	}
	/* Failing this, the client finds its connection closed, and calls again. */
	if (!daemon->leaving && find_spare(daemon, &spare, NULL) == 0)
		hand_over(daemon, spare, *assign, &client.fd);
}

bool wards_any_running(const struct daemon *daemon)
{
	const struct ward *ward;

	TAILQ_FOREACH(ward, &daemon->wards, link)
		if (ward_is_running(ward))
			return true;
	return false;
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

void ward_kill(struct daemon *daemon, struct ward *ward, const char *actor)
{
	Corpoclaw__Order order = CORPOCLAW__ORDER__INIT;

	order.type_case = CORPOCLAW__ORDER__TYPE_KILL_BY;
	order.kill_by = (char *)actor;
	ward->doomed = true;
	ward_send(daemon, ward, &order, NULL);
}

static void adopt(struct daemon *daemon, const char *id)
{
	_cleanup_message_ Corpoclaw__SandboxRecord *record = NULL;
	struct ward *ward = ward_new(daemon);
	struct error err;

	memcpy(ward->id, id, SANDBOX_ID_LENGTH);
	ward->dir = openat(daemon->sandboxes_fd, id, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	record = record_read(ward->dir);
	set_info(ward, record ? record->info : NULL);
	ward->adopted_pins = record ? xstrdup(record->pins) : NULL;
	ward->dismissed = !ward->info; /* a spare goes with its agent; a pooled VM speaks up */
	if (spool_reader_open(ward->dir, daemon->log, &ward->spool, &err) < 0 && ward->info)
		daemon_complain("sandbox %s: %s", id, err.message);

	ward->channel.fd = socket_connect_at(ward->dir, SUPERVISOR_SOCKET);
	if (ward->channel.fd < 0) {
		ward_bury(daemon, ward);
		return;
	}
	daemon_watch(daemon, &ward->watch, &ward->channel);
	while (ward->spool && ward_drain(daemon, ward) > 0)
		;
	if (ward->info)
		daemon_note(daemon, "adopt", id, "");
}

/* So that the run for which this agent may have been started finds its pool as it was left. */
static void await_greetings(struct daemon *daemon)
{
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) / NS_PER_MS + GREETING_PATIENCE_MS;

	for (struct ward *ward = TAILQ_FIRST(&daemon->wards), *next; ward; ward = next) {
		uint64_t now = clock_ns(CLOCK_MONOTONIC) / NS_PER_MS;
		struct pollfd wait = { .fd = ward->channel.fd, .events = POLLIN };

		next = TAILQ_NEXT(ward, link);
		if (!ward->info && poll(&wait, 1, (int)(deadline - MIN(deadline, now))) > 0)
			ward_ready(daemon, &ward->watch);
	}
}

int wards_adopt(struct daemon *daemon, struct error *err)
{
	struct dirent **entries;
	int count = scandirat(daemon->sandboxes_fd, ".", &entries, NULL, NULL);

	if (count < 0)
		return error_errno(err, errno, "cannot list %s/" SANDBOXES_FOLDER,
		                   daemon->state_dir);
	for (int i = 0; i < count; i++) {
		if (strspn(entries[i]->d_name, "0123456789abcdef") == SANDBOX_ID_LENGTH &&
		    !entries[i]->d_name[SANDBOX_ID_LENGTH])
			adopt(daemon, entries[i]->d_name);
		free(entries[i]);
	}
	free((void *)entries);
	if (!TAILQ_EMPTY(&daemon->pools.list))
		await_greetings(daemon);
	pins_prune(daemon->pins_root, pins_are_in_use, daemon);
	return 0;
}
