/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/run/relay.h"

#include <limits.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/fd.h"

void relay_init(struct relay *relay, int own, int pipe)
{
	struct stat status;

	relay->outward = own != STDIN_FILENO;
	relay->from = relay->outward || pipe < 0 ? pipe : own;
	relay->to = relay->outward ? own : pipe;
	relay->start = relay->end = 0;
	/* Only this much is sure to fit when poll() says so; a blocked write would hold up signals.
	 */
	relay->write_max = relay->outward && !(fstat(own, &status) == 0 && S_ISREG(status.st_mode))
	                           ? PIPE_BUF
	                           : sizeof(relay->bytes);
	if (pipe >= 0)
		fd_set_nonblocking(pipe);
}

/* Closing the pipe passes an end of input, or a reader that has gone, on to the command. */
static void relay_close(struct relay *relay)
{
	closep(relay->outward ? &relay->from : &relay->to);
	relay->from = -1;
	relay->start = relay->end = 0;
}

static void relay_fail(struct relay *relay, int error)
{
	if (relay->outward && error != EPIPE)
		relay->error = error;
	relay_close(relay);
}

struct pollfd relay_poll(const struct relay *relay)
{
	if (relay->start < relay->end)
		return (struct pollfd){ .fd = relay->to, .events = POLLOUT };
	return (struct pollfd){ .fd = relay->from, .events = POLLIN };
}

/* The caller's descriptors are shared with others, so they are left blocking. */
void relay_step(struct relay *relay)
{
	bool writing = relay->start < relay->end;
	ssize_t moved = writing ? write(relay->to, relay->bytes + relay->start,
	                                MIN(relay->end - relay->start, relay->write_max))
	                        : read(relay->from, relay->bytes,
	                               sizeof(relay->bytes) - (relay->outward ? 0 : RELAY_SPARE));

	if (moved > 0 && writing) {
		relay->start += moved;
	} else if (moved > 0) {
		relay->start = 0;
		relay->end = moved;
	} else if (!moved || (errno != EAGAIN && errno != EINTR)) {
		relay_fail(relay, moved ? errno : 0);
	}
}

void relay_settle(struct relay *relay)
{
	int r = fd_write_all(relay->to, relay->bytes + relay->start, relay->end - relay->start);

	relay->start = relay->end = 0;
	if (r < 0)
		relay_fail(relay, -r);
}

void relay_flush(struct relay *relay)
{
	int waiting = 0;

	ioctl(relay->from, FIONREAD, &waiting);
	for (relay_settle(relay); relay->from >= 0 && waiting > 0; relay_settle(relay)) {
		ssize_t got = read(relay->from, relay->bytes, sizeof(relay->bytes));

		if (got <= 0)
			return;
		relay->end = got;
		waiting -= got;
	}
}
