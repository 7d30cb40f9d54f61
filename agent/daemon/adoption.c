/* SPDX-License-Identifier: Apache-2.0 */
/* Taking over the supervisors that an earlier agent has left. */
#include <poll.h>

#include "agent/api/socket.h"
#include "agent/daemon/daemon.h"
#include "agent/enforce/pins.h"
#include "base/alloc.h"
#include "base/clock.h"

#define GREETING_PATIENCE_MS 1000

static bool pins_are_in_use(void *context, const char *directory)
{
	const struct daemon *daemon = context;
	const struct ward *ward;

	TAILQ_FOREACH(ward, &daemon->wards, link)
		if (ward->adopted_pins && !strcmp(ward->adopted_pins, directory))
			return true;
	return daemon->unrecovered || !strcmp(daemon->programs.directory, directory);
}

void wards_prune_pins(struct daemon *daemon)
{
	pins_prune(daemon->pins_root, pins_are_in_use, daemon);
}

static void adopt(struct daemon *daemon, const char *id)
{
	_cleanup_message_ Corpoclaw__SandboxRecord *record = NULL;
	struct ward *ward = ward_new(daemon);
	struct error err;

	memcpy(ward->id, id, SANDBOX_ID_LENGTH);
	ward->dir = openat(daemon->sandboxes_fd, id, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	record = record_read(ward->dir);
	ward_set_info(ward, record ? record->info : NULL);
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
			ward->watch.ready(daemon, &ward->watch);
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
	wards_prune_pins(daemon);
	return 0;
}
