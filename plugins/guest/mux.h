/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Several byte streams over one, for both ends of a guest's channel. Each stream may have
 * MUX_WINDOW bytes on their way, so one that nobody reads holds up no other, and a hostile peer can
 * make us hold no more than that. Nothing here blocks.
 */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "schemas/guest_protocol.h"

#define MUX_WINDOW (512u << 10)
#define MUX_FRAME_MAX FUSE_MESSAGE_MAX
#define MUX_POLL_FDS (2 + 2 * STREAM_COUNT)

enum mux_frame_type {
	MUX_DATA = 1, /* value: how many bytes follow */
	MUX_CREDIT,   /* value: how many more of the stream's bytes have reached their reader */
	MUX_END,      /* the sender has no more for this stream */
	MUX_REFUSE,   /* the stream's reader has gone */
	MUX_BYE,      /* the sender's last frame */
};

struct mux_frame {
	uint16_t type;
	uint16_t stream;
	uint32_t value;
};

enum {
	MUX_READS = 1 << 0,
	MUX_WRITES = 1 << 1,
	/* Each write is one message, which starts with its length as a uint32_t: /dev/fuse. */
	MUX_WHOLE_MESSAGES = 1 << 2,
};

/* A run of bytes that is taken from the front in linear time. */
struct mux_queue {
	struct buffer bytes;
	size_t start;
};

struct mux_stream {
	int source; /* what it yields goes to the peer; -1 before mux_attach() and after its end */
	int sink;
	bool whole_messages;
	bool draining;      /* the source ends when it is next found empty */
	bool peer_ended;    /* the sink is closed once it has all */
	bool discarding;    /* the sink has gone */
	uint32_t unsettled; /* sent, and not yet credited */
	uint32_t owed;      /* written or dropped, and not yet credited */
	struct mux_queue arrived;
};

struct mux {
	int fd;
	int output_fd; /* the same, unless the channel is a pair of pipes */
	bool said_bye;
	bool heard_bye;
	struct mux_queue input;
	struct mux_queue output;
	struct mux_stream streams[STREAM_COUNT];
};

/* Borrows the descriptor, which must not block. */
void mux_init(struct mux *mux, int fd);
void mux_free(struct mux *mux);
/* Takes the descriptor. What arrives for a stream before this waits for it. */
int mux_attach(struct mux *mux, enum guest_stream index, int fd, unsigned int flags);
/* Sends what the stream's source has now, and then its end, though others may still write to it. */
void mux_drain(struct mux *mux, enum guest_stream stream);
/* Whether the source has ended, and all of its bytes have reached their reader. */
bool mux_is_settled(const struct mux *mux, enum guest_stream stream);
void mux_say_bye(struct mux *mux);
/* Whether both have said it, and nothing is left to send. */
bool mux_has_parted(const struct mux *mux);

void mux_prepare_poll(const struct mux *mux, struct pollfd fds[static MUX_POLL_FDS]);
/* Moves what poll() found ready. -EPIPE when the channel has closed, -EBADMSG for a bad frame. */
int mux_serve(struct mux *mux, const struct pollfd fds[static MUX_POLL_FDS]);
