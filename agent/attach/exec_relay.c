/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/attach/exec_relay.h"

#include <seccomp.h>
#include <signal.h>
#include <sys/socket.h>

#include "agent/cli/cli.h"
#include "agent/confine/confine.h"
#include "base/fd.h"
#include "base/packet.h"
#include "wire/lanes.h"

static void tell_status(_unused_ struct lanes *lanes, unsigned int lane, unsigned int status)
{
	const struct exec_packet packet = { lane, status };

	packet_send(EXEC_RELAY_FD_REQUESTS, &packet, sizeof(packet), -1, MSG_NOSIGNAL);
}

static int take_stream(struct lanes *lanes)
{
	static int fds[LANE_STREAMS];
	struct exec_packet packet;
	int fd = -1, r = packet_receive(EXEC_RELAY_FD_REQUESTS, &packet, sizeof(packet), &fd, 0);

	if (r < 0 || packet.lane >= LANES || packet.value >= LANE_STREAMS)
		return r ?: -EINVAL;
	fds[packet.value] = fd;
	if (packet.value == LANE_STREAMS - 1)
		lanes_open(lanes, packet.lane, fds);
	return 0;
}

int command_relay_execs(int argc, char **argv)
{
	static const int calls[] = { SCMP_SYS(fcntl), SCMP_SYS(poll),    SCMP_SYS(ppoll),
		                     SCMP_SYS(read),  SCMP_SYS(recvmsg), SCMP_SYS(sendmsg),
		                     SCMP_SYS(write) };
	const struct confinement confinement = {
		.id = argc == 2 ? strtoul(argv[1], NULL, 10) : 0,
		.parent = getppid(),
		.calls = calls,
		.call_count = ARRAY_SIZE(calls),
	};
	static struct lanes lanes;
	int r = 0;

	signal(SIGPIPE, SIG_IGN);
	if (!confinement.id || fd_set_nonblocking(EXEC_RELAY_FD_LINE) < 0 ||
	    confine_process(&confinement) < 0)
		return cli_fail(EXIT_BAD_INPUT, "only a supervisor starts this");
	lanes_init(&lanes, EXEC_RELAY_FD_LINE, true, tell_status);
	while (!r) {
		struct pollfd fds[1 + LANES_POLL_FDS] = { { EXEC_RELAY_FD_REQUESTS, POLLIN, 0 } };

		poll(fds, 1 + lanes_prepare_poll(&lanes, fds + 1), -1);
		r = (fds[0].revents ? take_stream(&lanes) : 0) ?: lanes_serve(&lanes);
	}
	_exit(-r);
}
