/* SPDX-License-Identifier: Apache-2.0 */
#include <signal.h>
#include <sys/socket.h>

#include "agent/api/replies.h"
#include "agent/daemon/daemon.h"
#include "agent/gpu/handover.h"
#include "base/backoff.h"
#include "base/clock.h"
#include "base/pidfd.h"
#include "base/spawn.h"

#define PATIENCE_MS 30000

/* A sandbox's folder goes only after its last process has. */
static bool is_orphaned(const struct daemon *daemon, const char *address, struct loan *loan)
{
	return loan_read(daemon->state_dir, address, loan, NULL) == 0 && !*loan->withheld &&
	       !sysfs_has("%s/" SANDBOXES_FOLDER "/%s", daemon->state_dir, loan->sandbox.text);
}

static bool any_is_orphaned(const struct daemon *daemon)
{
	_cleanup_(strings_free) struct strings addresses = {};
	struct loan loan;

	loans_list(daemon->state_dir, &addresses);
	for (size_t i = 0; i < addresses.count; i++)
		if (is_orphaned(daemon, addresses.items[i], &loan))
			return true;
	return false;
}

static void send_use(void *events, const struct loan *loan, Corpoclaw__DeviceUse *use)
{
	Corpoclaw__Event event = CORPOCLAW__EVENT__INIT;

	event.time_ns = clock_ns(CLOCK_REALTIME);
	event.sandbox = (char *)loan->sandbox.text;
	event.tenant = (char *)loan->tenant;
	event.type_case = CORPOCLAW__EVENT__TYPE_DEVICE;
	event.device = use;
	channel_send(events, &event.base);
	channel_flush(events, PATIENCE_MS);
}

static _Noreturn void be_child(const struct daemon *daemon, int fd)
{
	struct channel events = { .fd = fd };
	const struct handover handover = { daemon->state_dir, &events, send_use };
	struct strings addresses = {};
	struct error err;
	struct loan loan;

	loans_list(daemon->state_dir, &addresses);
	for (size_t i = 0; i < addresses.count; i++) {
		_cleanup_(claim_release) int claim = -1;

		if (!is_orphaned(daemon, addresses.items[i], &loan))
			continue;
		claim = claim_take(addresses.items[i], CLAIM_RETURNING, NULL);
		if (claim >= 0 && is_orphaned(daemon, addresses.items[i], &loan))
			handover_return(&handover, &loan, &err);
	}
	_exit(EXIT_SUCCESS);
}

/* Logs the child's next event. Fails at its end. */
static int hear_child(struct daemon *daemon, int timeout_ms)
{
	_cleanup_message_ Corpoclaw__Event *event = NULL;
	int r = channel_receive(&daemon->gpu_sweep.events, &corpoclaw__event__descriptor,
	                        timeout_ms, (void *)&event);

	if (r >= 0)
		daemon_log_event(daemon, event);
	return MIN(r, 0);
}

static void look_again(struct gpu_sweep *sweep)
{
	sweep->due_at = clock_ns(CLOCK_MONOTONIC) + backoff_ms(sweep->tries++) * NS_PER_MS;
}

static void finish(struct daemon *daemon)
{
	struct gpu_sweep *sweep = &daemon->gpu_sweep;

	daemon_unwatch(daemon, &sweep->events);
	channel_close(&sweep->events);
	closep(&sweep->pidfd);
	sweep->running = false;
	look_again(sweep);
}

static void on_event(struct daemon *daemon, _unused_ struct watch *watch)
{
	int r = hear_child(daemon, 0);

	if (r < 0 && r != -EAGAIN)
		finish(daemon);
}

static void try_now(struct daemon *daemon)
{
	struct gpu_sweep *sweep = &daemon->gpu_sweep;
	_cleanup_close_ int theirs = -1;
	pid_t child;
	int ours;

	sweep->due_at = 0;
	if (sweep->running || !any_is_orphaned(daemon))
		return;
	if (spawn_socket_pair(SOCK_STREAM, &ours, &theirs) < 0)
		return look_again(sweep);
	child = child_fork("corpoclaw-gpu", theirs);
	if (child == 0)
		be_child(daemon, theirs);
	/* Without a child the stream ends at once, and it is tried again. */
	sweep->running = true;
	sweep->watch.ready = on_event;
	sweep->pidfd = pidfd_open(child, 0);
	sweep->events = (struct channel){ .fd = ours };
	daemon_watch(daemon, &sweep->watch, &sweep->events);
}

void gpu_sweep_start(struct daemon *daemon)
{
	daemon->gpu_sweep.tries = 0;
	try_now(daemon);
}

void gpu_sweep_tick(struct daemon *daemon, uint64_t now)
{
	const struct gpu_sweep *sweep = &daemon->gpu_sweep;

	if (sweep->due_at && sweep->due_at <= now)
		try_now(daemon);
}

void gpu_sweep_close(struct daemon *daemon)
{
	if (!daemon->gpu_sweep.running)
		return;
	while (hear_child(daemon, daemon->impatient ? 0 : PATIENCE_MS) == 0)
		;
	pidfd_send_signal(daemon->gpu_sweep.pidfd, SIGKILL, NULL, 0);
	finish(daemon);
}

static int clear(struct daemon *daemon, const char *address, const char *actor, struct error *err)
{
	struct loan loan;
	int r = loan_read(daemon->state_dir, address, &loan, err);
	bool damaged = r == -EBADMSG;

	if (r == -ENOENT || (!r && !*loan.withheld) || claim_look(address) == CLAIM_RUNNING)
		return error_set(err, ENOENT, "the GPU %s is not withheld", address);
	if (r < 0 && !damaged)
		return r;
	daemon_log_action(daemon, ADMIN_ACTION(.action = "gpu_clear", .actor = (char *)actor,
	                                       .subject = (char *)address,
	                                       .detail = damaged ? err->message : loan.withheld));
	/* Nothing says which driver it had. The next loan resets it all the same. */
	if (damaged)
		return loan_remove(daemon->state_dir, address, err);
	*loan.withheld = '\0';
	return loan_write(daemon->state_dir, &loan, err);
}

int gpu_sweep_serve_clear(struct daemon *daemon, struct client *client, const char *given,
                          struct error *err)
{
	struct pci_address address;
	int r;

	if (client->peer.uid != 0)
		return error_set(err, EPERM, "only root may clear a GPU");
	r = pci_parse_address(given, &address, err)
	            ?: clear(daemon, address.text, client->peer.actor, err);
	if (r < 0)
		return r;
	client_answer(daemon, client, REPLY_NOTED);
	gpu_sweep_start(daemon);
	return 0;
}
