/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/identity/renewal.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/socket.h>

#include "agent/confine/confine.h"
#include "agent/paths/paths.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/spawn.h"

static int start(struct renewal *renewal, const struct authority_place *place, struct error *err)
{
	const Corpoclaw__IdentitySettings *settings = place->settings;
	_cleanup_free_ char *path = xasprintf("%s/" SPIRE_PROGRAM, paths_lib_dir());
	_cleanup_free_ char *lifetime = xasprintf("%" PRIu64, settings->svid_lifetime_ms);
	const char *const argv[] = { SPIRE_PROGRAM,
		                     place->state_dir,
		                     settings->trust_domain,
		                     settings->spire_server,
		                     settings->spire_socket,
		                     lifetime,
		                     NULL };
	_cleanup_close_ int ours = -1, theirs = -1;
	int r = spawn_socket_pair(SOCK_SEQPACKET, &ours, &theirs);

	r = r < 0 ? r : spawn_program(path, argv, &theirs, 1, false);
	if (r < 0)
		return error_errno(err, r, "cannot start %s", path);
	*renewal = (struct renewal){ .pid = r, .report_fd = TAKE_FD(ours) };
	return 0;
}

static bool has_ended(const struct renewal *renewal, int patience_ms)
{
	struct pollfd wait = { renewal->report_fd, POLLIN, 0 };

	return renewal->pid && TEMP_FAILURE_RETRY(poll(&wait, 1, patience_ms)) > 0;
}

/* The report is one packet: a string with its NUL, empty after a success. */
int renewal_finish(struct renewal *renewal, int patience_ms, struct error *err)
{
	char report[sizeof(err->message)] = "";
	ssize_t size = 0;

	if (!renewal->pid)
		return 0;
	if (has_ended(renewal, patience_ms))
		size = recv(renewal->report_fd, report, sizeof(report) - 1, MSG_DONTWAIT);
	confine_end_child(&renewal->pid);
	closep(&renewal->report_fd);
	if (size > 0 && !*report)
		return 0;
	return error_set(err, EIO, "SPIRE: %s", *report ? report : "no answer in time");
}

int renewal_open_authority(struct renewal *renewal, struct authority_place *place, int patience_ms,
                           Corpoclaw__Authority **out, struct error *trouble, struct error *err)
{
	_cleanup_authority_ Corpoclaw__Authority *authority = NULL;
	int r;

	if (has_ended(renewal, 0))
		renewal_finish(renewal, 0, trouble);
	r = authority_open(place, &authority, err);
	if (r < 0)
		return r;
	if (*place->settings->spire_server && authority_is_ageing(authority, place->now) &&
	    !renewal->pid)
		r = start(renewal, place, authority_signer(authority, place->now) ? trouble : err);
	if (!*place->settings->spire_server || authority_signer(authority, place->now)) {
		*out = TAKE_PTR(authority);
		return 0;
	}
	if (!r && !has_ended(renewal, patience_ms))
		r = error_set(err, EINPROGRESS, "SPIRE has not answered yet");
	place->now = clock_ns(CLOCK_REALTIME) / NS_PER_SECOND;
	return r ?: renewal_finish(renewal, 0, err) ?: authority_open(place, out, err);
}
