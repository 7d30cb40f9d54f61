/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/ingress/relay.h"

#include <poll.h>
#include <seccomp.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>

#include "agent/confine/confine.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/macro.h"

#define BUFFER_SIZE 65536

enum {
	CLIENT,
	SERVER,
	LINE,
	SOCKETS,
};

#define ENDS LINE /* the two that carry bytes */

/* One socket, and what was read from it for the other. */
struct end {
	int fd;
	bool ending; /* its end of file has yet to be passed on */
	bool finished;
	bool unheard; /* nobody is left to pass its bytes to */
	size_t start, size;
	char bytes[BUFFER_SIZE];
};

struct relay {
	int channel;
	struct end (*connections)[ENDS];  /* a free one has no client */
	size_t used;                      /* none is open from here on */
	int lines[RELAY_CONNECTIONS_MAX]; /* -1 for none */
	struct pollfd waits[RELAY_CONNECTIONS_MAX * SOCKETS + 1];
};

union rights {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(SOCKETS * sizeof(int))];
};

void relay_reset_on_close(int fd, bool reset)
{
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = reset },
	           sizeof(struct linger));
}

static struct msghdr message_with(union rights *rights)
{
	static char byte;
	static struct iovec payload = { &byte, 1 };

	return (struct msghdr){ .msg_iov = &payload,
		                .msg_iovlen = 1,
		                .msg_control = rights,
		                .msg_controllen = sizeof(*rights) };
}

int relay_hand_over(int channel, int client, int server, int line)
{
	const int fds[SOCKETS] = { client, server, line };
	size_t size = (line < 0 ? ENDS : SOCKETS) * sizeof(int);
	union rights rights = {};
	struct msghdr message = message_with(&rights);

	rights.header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(size),
		                          .cmsg_level = SOL_SOCKET,
		                          .cmsg_type = SCM_RIGHTS };
	memcpy(CMSG_DATA(&rights.header), fds, size);
	message.msg_controllen = CMSG_SPACE(size);
	relay_reset_on_close(client, true);
	relay_reset_on_close(server, true);
	return sendmsg(channel, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

void relay_say_farewell(int line)
{
	send(line, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void hang_up(int *line)
{
	if (*line >= 0)
		shutdown(*line, SHUT_RDWR);
	closep(line);
}

static bool is_open(const struct end *ends)
{
	return ends[CLIENT].fd >= 0;
}

static void close_ends(struct relay *relay, size_t place, bool reset)
{
	struct end *ends = relay->connections[place];

	hang_up(&relay->lines[place]);
	for (int i = 0; i < ENDS; i++) {
		relay_reset_on_close(ends[i].fd, reset);
		closep(&ends[i].fd);
	}
}

/* The sandbox is gone, so reading from it gives what is queued and then the end. */
static void wind_down(struct relay *relay)
{
	relay->channel = -1;
	for (size_t i = 0; i < relay->used; i++) {
		shutdown(relay->connections[i][SERVER].fd, SHUT_RD);
		relay->connections[i][CLIENT].finished = true;
	}
}

/* The client's sandbox is gone, or has been cut off. False unless it has said farewell. */
static bool hear_line(struct relay *relay, size_t place)
{
	char byte;

	if (recv(relay->lines[place], &byte, 1, MSG_DONTWAIT) != 1)
		return false;
	hang_up(&relay->lines[place]);
	shutdown(relay->connections[place][CLIENT].fd, SHUT_RD);
	/* It is still read from, or one that writes before it reads would hold the place for good.
	 */
	relay->connections[place][SERVER].unheard = true;
	relay->connections[place][SERVER].size = 0;
	return true;
}

static void take_connection(struct relay *relay)
{
	union rights rights = {};
	struct msghdr message = message_with(&rights);
	int fds[SOCKETS] = { -1, -1, -1 };
	size_t place = 0;

	if (recvmsg(relay->channel, &message, 0) <= 0)
		return wind_down(relay);
	if (rights.header.cmsg_len > CMSG_LEN(0))
		memcpy(fds, CMSG_DATA(&rights.header), rights.header.cmsg_len - CMSG_LEN(0));
	while (place < relay->used && is_open(relay->connections[place]))
		place++;
	if (place == RELAY_CONNECTIONS_MAX || fds[SERVER] < 0) {
		closep(&fds[CLIENT]);
		closep(&fds[SERVER]);
		hang_up(&fds[LINE]);
		return;
	}
	relay->used = MAX(relay->used, place + 1);
	relay->lines[place] = fds[LINE];
	for (int i = 0; i < ENDS; i++) {
		struct end *end = &relay->connections[place][i];

		end->fd = fds[i];
		end->finished = end->ending = end->unheard = false;
		end->size = 0;
	}
}

/* False if `from` was reset. One that cannot be written to may still have an answer to give. */
static bool pump(struct end *from, const struct end *to)
{
	ssize_t size;

	if (from->finished)
		return true;
	if (!from->size) {
		size = recv(from->fd, from->bytes, sizeof(from->bytes), 0);
		if (size < 0)
			return errno == EAGAIN;
		if (size && from->unheard)
			return true;
		from->start = 0;
		from->size = size;
	}
	size = from->size ? send(to->fd, from->bytes + from->start, from->size, MSG_NOSIGNAL) : 0;
	if (size > 0) {
		from->start += size;
		from->size -= size;
	} else if (!size || errno != EAGAIN) {
		/* shutdown() would abort a connection that is still being made. */
		if (!size && send(to->fd, "", 0, MSG_NOSIGNAL) < 0 && errno == EAGAIN) {
			from->ending = true;
			return true;
		}
		shutdown(to->fd, SHUT_WR);
		from->finished = true;
	}
	return true;
}

static struct pollfd wait_of(const struct end *end, const struct end *other)
{
	short events = (!end->finished && !end->size && !end->ending ? POLLIN : 0) |
	               (!other->finished && (other->size || other->ending) ? POLLOUT : 0);

	return (struct pollfd){ .fd = events ? end->fd : -1, .events = events };
}

/* Returns whether there is more to do. */
static bool serve(struct relay *relay)
{
	struct pollfd *channel = &relay->waits[relay->used * SOCKETS];
	bool busy = false;

	for (size_t i = 0; i < relay->used; i++) {
		struct end *ends = relay->connections[i];

		if (is_open(ends) && ends[CLIENT].finished &&
		    (ends[SERVER].finished || ends[SERVER].unheard))
			close_ends(relay, i, false);
		busy |= is_open(ends);
		relay->waits[i * SOCKETS + CLIENT] = wait_of(&ends[CLIENT], &ends[SERVER]);
		relay->waits[i * SOCKETS + SERVER] = wait_of(&ends[SERVER], &ends[CLIENT]);
		relay->waits[i * SOCKETS + LINE] =
			(struct pollfd){ .fd = relay->lines[i], .events = POLLIN };
	}
	*channel = (struct pollfd){ .fd = relay->channel, .events = POLLIN };
	if ((!busy && relay->channel < 0) || poll(relay->waits, relay->used * SOCKETS + 1, -1) < 0)
		return false;

	for (size_t i = 0; i < relay->used; i++) {
		struct end *ends = relay->connections[i];
		const struct pollfd *waits = &relay->waits[i * SOCKETS];

		if ((waits[LINE].revents && !hear_line(relay, i)) ||
		    ((waits[CLIENT].revents || waits[SERVER].revents) &&
		     !(pump(&ends[CLIENT], &ends[SERVER]) && pump(&ends[SERVER], &ends[CLIENT]))))
			close_ends(relay, i, true);
	}
	if (channel->revents)
		take_connection(relay);
	return true;
}

int ingress_relay_run(int channel, uid_t id, pid_t parent)
{
	static const int calls[] = { SCMP_SYS(poll),    SCMP_SYS(ppoll),      SCMP_SYS(recvfrom),
		                     SCMP_SYS(recvmsg), SCMP_SYS(setsockopt), SCMP_SYS(shutdown) };
	const struct confinement confinement = {
		.id = id,
		.parent = parent,
		.calls = calls,
		.call_count = ARRAY_SIZE(calls),
		.sends_on_connections = true,
	};
	static struct relay relay;
	int r = confine_shed_inheritance(&channel, 1);

	/* Pages that no connection touches cost nothing. */
	relay.connections = xcalloc(RELAY_CONNECTIONS_MAX, sizeof(*relay.connections));
	relay.channel = channel;
	r = r ?: confine_process(&confinement);
	while (!r && serve(&relay))
		;
	return r;
}
