/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/trunk/line.h"

#include <errno.h>

/* More than the windows of all strands together. */
#define BACKLOG_MAX (256u << 20)
#define PATIENCE_MS 30000

/* Of a peer that has gone we hear once its last messages are in. */
static void settle(struct line *line, int r)
{
	if (r == -EPIPE || r == -ECONNRESET || r == -ENOTCONN)
		buffer_truncate(&line->channel.out, 0);
	else if (r < 0 || line->channel.out.size > BACKLOG_MAX)
		line->ended(r ?: -ENOBUFS);
	loop_want(&line->watch, EPOLLIN | (line->channel.out.size ? EPOLLOUT : 0));
}

static void ready(void *context, uint32_t events)
{
	struct line *line = context;
	void *message;
	int r;

	if (events & EPOLLOUT) {
		r = channel_flush(&line->channel, 0);
		settle(line, r == -EAGAIN ? 0 : r);
	}
	if (events == EPOLLOUT)
		return;
	/* The loop tells of what the socket still has. */
	do {
		r = channel_receive(&line->channel, line->hears, 0, &message);
		if (!r)
			line->heard(message);
		else if (r != -EAGAIN)
			line->ended(r);
	} while (!r && channel_has_message(&line->channel));
}

void line_open(struct line *line, int fd)
{
	line->channel.fd = fd;
	line->watch = (struct loop_watch){ .ready = ready, .context = line, .fd = fd };
	loop_want(&line->watch, EPOLLIN);
}

void line_send(struct line *line, const ProtobufCMessage *message)
{
	settle(line, channel_send(&line->channel, message));
}

void line_send_now(struct line *line, const ProtobufCMessage *message, int fd)
{
	int r = channel_send_fds(&line->channel, message, &fd, fd >= 0)
	                ?: channel_flush(&line->channel, PATIENCE_MS);

	/* A descriptor that is left waiting would be in the next one's way. */
	if (r < 0 && fd >= 0)
		line->ended(r);
	settle(line, r);
}
