/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/identity/renewal.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/socket.h>

#include "agent/confine/confine.h"
#include "agent/paths/paths.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/spawn.h"

int renewal_start(struct renewal *renewal, const Corpoclaw__IdentitySettings *settings,
                  const char *state_dir, struct error *err)
{
	_cleanup_free_ char *path = xasprintf("%s/" SPIRE_PROGRAM, paths_lib_dir());
	_cleanup_free_ char *lifetime = xasprintf("%" PRIu64, settings->svid_lifetime_ms);
	const char *const argv[] = { SPIRE_PROGRAM,
		                     state_dir,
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

bool renewal_has_ended(const struct renewal *renewal, int patience_ms)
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
	if (renewal_has_ended(renewal, patience_ms))
		size = recv(renewal->report_fd, report, sizeof(report) - 1, MSG_DONTWAIT);
	confine_end_child(&renewal->pid);
	closep(&renewal->report_fd);
	if (size > 0 && !*report)
		return 0;
	return error_set(err, EIO, "SPIRE: %s", *report ? report : "no answer in time");
}
