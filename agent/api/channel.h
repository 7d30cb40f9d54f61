/* SPDX-License-Identifier: Apache-2.0 */
/* Protobuf messages, with descriptors, over a Unix stream socket. It never blocks unless asked to.
 */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/message.h"

#define API_VERSION 1
#define CHANNEL_MESSAGE_MAX (80u << 20)
#define CHANNEL_FDS_MAX 3
#define CHANNEL_FOREVER (-1)

struct channel {
	int fd;
	size_t receive_max; /* 0 for CHANNEL_MESSAGE_MAX */
	struct buffer in;   /* at most one message, so that the socket can be handed on */
	struct buffer out;
	bool reads_ahead; /* then `in` has many, and poll() does not tell of them */
	size_t in_at;     /* where the next one starts */
	bool wipes_sent;  /* for secrets; it leaves no copy if each is flushed before the next */
	int received_fds[CHANNEL_FDS_MAX];
	size_t received_count;
	int sending_fds[CHANNEL_FDS_MAX];
	size_t sending_count;
	size_t sending_at; /* the byte of `out` that they travel with */
};

#define CHANNEL_INIT { .fd = -1 }

/* Queues the message and sends what the socket takes. It takes the descriptors, even on failure. */
int channel_send_fds(struct channel *channel, const ProtobufCMessage *message, const int *fds,
                     size_t count);
int channel_send(struct channel *channel, const ProtobufCMessage *message);
/* -EAGAIN if some is still queued after `timeout_ms`. */
int channel_flush(struct channel *channel, int timeout_ms);
/* What to poll for. */
short channel_events(const struct channel *channel);

/*
 * The caller frees the message with message_free(). -EAGAIN if none is whole after `timeout_ms`,
 * -EPIPE at the end of the stream.
 */
int channel_receive(struct channel *channel, const ProtobufCMessageDescriptor *type, int timeout_ms,
                    void *out);
/* Whether one that was read ahead is whole. */
bool channel_has_message(const struct channel *channel);
/* Descriptor number `index` of the last message, or -1. */
int channel_take_fd(struct channel *channel, size_t index);
void channel_close(struct channel *channel);
