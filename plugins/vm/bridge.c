/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/vm/bridge.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/pidfd.h"
#include "plugins/guest/relay.h"
#include "plugins/vm/helper.h"

/* The first of the descriptors is left for the requests. */
static int start(struct bridge *bridge, const struct corpoclaw_spec *spec, const char *folder,
                 const char *name, int *fds, size_t count, struct error *err)
{
	_cleanup_free_ char *id = xasprintf("%u", spec->host_id + 1);
	_cleanup_close_ int requests = -1;
	int r = spawn_socket_pair(SOCK_SEQPACKET, &bridge->requests, &requests);

	if (r < 0)
		return error_errno(err, r, "cannot make the guest's channel");
	fds[0] = requests;
	bridge->pidfd =
		helper_start(spec, (const char *const[]){ BRIDGE_PROGRAM, id, folder, name, NULL },
	                     fds, count, err);
	return MIN(bridge->pidfd, 0);
}

int bridge_start(struct bridge *bridge, const struct vm *vm, struct error *err)
{
	const char *name = vm->vsock_path ? strrchr(vm->vsock_path, '/') + 1 : NULL;
	_cleanup_free_ char *folder = name ? xstrndup(vm->vsock_path, name - vm->vsock_path)
	                                   : xstrdup(vm->spec->private_dir);

	return start(bridge, vm->spec, folder, name, (int[]){ -1, vm->channel_fd }, name ? 1 : 2,
	             err);
}

int bridge_start_on_pipes(struct bridge *bridge, const struct corpoclaw_spec *spec, int from_guest,
                          int to_guest, struct error *err)
{
	return start(bridge, spec, spec->private_dir, BRIDGE_PIPES,
	             (int[]){ -1, from_guest, to_guest }, 3, err);
}

int bridge_open_stream(const struct bridge *bridge, enum guest_stream stream)
{
	_cleanup_close_ int ours = -1, theirs = -1;
	int r = spawn_socket_pair(SOCK_STREAM, &ours, &theirs)
	                ?: relay_attach(bridge->requests, stream, theirs, MUX_READS | MUX_WRITES);

	return r ?: TAKE_FD(ours);
}

int bridge_attach_stdio(const struct bridge *bridge, const int stdio[static 3])
{
	int relay = bridge->requests, errors = stdio[stdio[2] < 0 ? 1 : 2];

	return relay_attach(relay, STREAM_STDIN, stdio[0], MUX_READS) ?:
	       relay_attach(relay, STREAM_STDOUT, stdio[1], MUX_WRITES) ?:
	       relay_attach(relay, STREAM_STDERR, errors, MUX_WRITES);
}

int bridge_ending(const struct bridge *bridge)
{
	siginfo_t ending = {};

	if (waitid(P_PIDFD, bridge->pidfd, &ending, WEXITED | WNOHANG | WNOWAIT) < 0)
		return -errno;
	if (!ending.si_pid)
		return 0;
	return ending.si_code == CLD_EXITED ? -ending.si_status : -EINTR;
}

int bridge_part(struct bridge *bridge, int timeout_ms, struct error *err)
{
	int r;

	closep(&bridge->requests);
	r = poll(&(struct pollfd){ .fd = bridge->pidfd, .events = POLLIN }, 1, timeout_ms) > 0
	            ? bridge_ending(bridge)
	            : -ETIMEDOUT;
	return r < 0 ? error_errno(err, r, "the guest did not leave its channel") : 0;
}

void bridge_close(struct bridge *bridge)
{
	closep(&bridge->requests);
	pidfd_end(&bridge->pidfd);
}
