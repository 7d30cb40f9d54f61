/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/program.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "agent/confine/confine.h"
#include "base/alloc.h"
#include "base/pidfd.h"
#include "base/spawn.h"

#define MEMORY_MAX (512u << 20)

/* The child inherits the limit, and its filter has no call to raise it. Returns the pid. */
static pid_t spawn_bounded(const char *path, const char *argument, int channel)
{
	_cleanup_free_ char *id = xasprintf("%u", HELPER_FIRST_ID + getpid());
	const char *const argv[] = { strrchr(path, '/') + 1, id, argument, NULL };
	struct rlimit own;
	pid_t pid;

	if (getrlimit(RLIMIT_DATA, &own) < 0 ||
	    setrlimit(RLIMIT_DATA,
	              &(struct rlimit){ MIN(MEMORY_MAX, own.rlim_cur), own.rlim_max }) < 0)
		return -errno;
	pid = spawn_program(path, argv, &channel, 1, getenv("CORPOCLAW_DEBUG"));
	setrlimit(RLIMIT_DATA, &own);
	return pid;
}

int broker_spawn(const char *lib_dir, const char *program, const char *argument,
                 struct channel *channel, struct error *err)
{
	_cleanup_free_ char *path = xasprintf("%s/%s", lib_dir, program);
	_cleanup_close_ int theirs = -1;
	int r = spawn_socket_pair(SOCK_STREAM, &channel->fd, &theirs)
	                ?: spawn_bounded(path, argument, theirs);
	int pidfd = r < 0 ? r : pidfd_open(r, 0);

	return pidfd < 0 ? error_errno(err, r < 0 ? r : errno, "cannot start %s", path) : pidfd;
}
