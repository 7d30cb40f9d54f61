/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The streams of further commands over one byte stream, the exec line, for both of its ends. Each
 * command has a lane. A stream has one chunk on its way at most, so one that nobody reads holds up
 * no other, and a hostile peer can make us hold no more than that. Nothing here blocks.
 */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"

#define LANES 16
#define LANE_CHUNK (64u << 10)
#define LANES_POLL_FDS (1 + LANES * LANE_STREAMS)

/* In the order of init's descriptors. Only output and errors leave the sandbox. */
enum lane_stream_index {
	LANE_INPUT,
	LANE_OUTPUT,
	LANE_ERRORS,
	LANE_CONTROL,
	LANE_LAUNCH,
	LANE_STREAMS,
};

/* A template holds the init of the release that made it, so these are never renumbered. */
enum lane_frame_type {
	LANE_OPEN = 1, /* from the host */
	LANE_CLOSE,    /* from init, as the lane's last; value: the status */
	LANE_DATA,     /* value: how many bytes follow */
	LANE_TAKEN,    /* the last chunk has reached its reader */
	LANE_END,
	LANE_REFUSE, /* the stream's reader has gone */
};

struct lane_frame {
	uint16_t type;
	uint8_t lane;
	uint8_t stream;
	uint32_t value;
};

struct lane_stream {
	int fd;
	bool untaken;
	struct buffer arrived;
};

struct lane {
	bool open;
	int status;        /* in init, once the command has ended; else -1 */
	size_t drain_left; /* of what may be read after that */
	struct lane_stream streams[LANE_STREAMS];
};

struct lanes {
	int fd;
	bool is_host;
	/* In init, a lane has been opened. On the host, one has closed with that status. */
	void (*changed)(struct lanes *lanes, unsigned int lane, unsigned int status);
	struct buffer input;
	struct buffer output;
	struct lane all[LANES];
};

/* Takes the descriptor, which must not block. */
void lanes_init(struct lanes *lanes, int fd, bool is_host,
                void (*changed)(struct lanes *lanes, unsigned int lane, unsigned int status));
void lanes_free(struct lanes *lanes);
/* On the host. It takes the descriptors, of which any may be negative. */
void lanes_open(struct lanes *lanes, unsigned int lane, const int fds[static LANE_STREAMS]);
/* In init, as the answer to `changed`. Likewise. */
void lanes_accept(struct lanes *lanes, unsigned int lane, const int fds[static LANE_STREAMS]);
/* In init: the lane closes once what the command wrote has been taken. */
void lanes_finish(struct lanes *lanes, unsigned int lane, int status);

/* Fills in as many as are needed, and returns that count. */
size_t lanes_prepare_poll(const struct lanes *lanes, struct pollfd fds[static LANES_POLL_FDS]);
/* Moves what can move. -EPIPE when the line has closed, -EBADMSG if the peer breaks the rules. */
int lanes_serve(struct lanes *lanes);
