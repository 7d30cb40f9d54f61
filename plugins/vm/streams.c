/* SPDX-License-Identifier: Apache-2.0 */
/* Giving each of the channel's streams its end on the host. */
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "plugins/guest/relay.h"
#include "plugins/vm/files/server.h"
#include "plugins/vm/sandbox.h"
#include "schemas/sealed_guest.h"

#define ORDER_PATIENCE_S 60

int streams_watch(const struct corpoclaw_sandbox *sandbox, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return fd >= 0 && epoll_ctl(sandbox->poll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

static int open_control(struct corpoclaw_sandbox *sandbox)
{
	const struct timeval patience = { .tv_sec = ORDER_PATIENCE_S };
	int fd = sandbox->control.fd = bridge_open_stream(&sandbox->bridge, STREAM_CONTROL);

	if (fd < 0)
		return fd;
	return setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0
	               ? -errno
	               : streams_watch(sandbox, fd);
}

int streams_open(struct corpoclaw_sandbox *sandbox, struct error *err)
{
	const struct corpoclaw_machine *machine = sandbox->vm.machine;
	int r = bridge_start(&sandbox->bridge, &sandbox->vm, err);

	/*
	 * The guest's end closes with the last bridge, but not before a snapshot: a clone could
	 * hear of that late, and take it for its own host's leaving.
	 */
	if (!machine->save_to && (!machine->waits || sandbox->rehearsed))
		closep(&sandbox->vm.channel_fd);
	if (r < 0)
		return r;
	r = open_control(sandbox);
	return r < 0 ? error_errno(err, r, "cannot make the guest's channel") : 0;
}

int streams_attach_sensor(const struct corpoclaw_sandbox *sandbox,
                          const struct corpoclaw_spec *spec)
{
	_cleanup_close_ int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	struct sockaddr_un place = { .sun_family = AF_UNIX };

	snprintf(place.sun_path, sizeof(place.sun_path), "%s/" CORPOCLAW_SENSOR_SOCKET,
	         spec->private_dir);
	if (fd < 0 || connect(fd, (struct sockaddr *)&place, sizeof(place)) < 0)
		return -errno;
	return relay_attach(sandbox->bridge.requests, STREAM_SENSOR, fd, MUX_WRITES);
}

int vm_open_exec_line(struct corpoclaw_sandbox *sandbox, struct corpoclaw_message *message)
{
	const char *why = "cannot reach the guest";
	int r = -EOPNOTSUPP;

	if (!sandbox->control.started)
		return -EAGAIN;
	if (sandbox->vm.machine->save_to)
		why = "a template's warm-up runs no further command";
	else if (!sandbox->control.takes_execs)
		why = "this sandbox's template is older than `exec`; build it again";
	else
		r = bridge_open_stream(&sandbox->bridge, STREAM_EXECS);
	snprintf(message->text, sizeof(message->text), "%s", why);
	return r;
}

int vm_open_challenge_line(struct corpoclaw_sandbox *sandbox)
{
	return bridge_open_stream(&sandbox->bridge, STREAM_CHALLENGE);
}

int streams_serve_files(struct corpoclaw_sandbox *sandbox, const struct corpoclaw_spec *spec,
                        struct error *err)
{
	_cleanup_close_ int socket = bridge_open_stream(&sandbox->bridge, STREAM_FILES);

	if (socket < 0)
		return error_errno(err, socket, "cannot give the guest its files");
	sandbox->file_server = file_server_start(spec, socket, err);
	return MIN(sandbox->file_server, 0);
}
