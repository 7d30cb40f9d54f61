/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Between a feeder and its sink's process, in the host's byte order. Blocks go down a stream: first
 * the SinkConfig, then batches. All else is packets on a second socket, so that it waits behind no
 * batch.
 */
#pragma once

#include "evidence/hash.h"

#define SINK_PROGRAM "corpoclaw-sink"
/* Its first argument; then come the id to take, and "ship" or "probe". */
#define SINK_PROTOCOL "1"
#define ENVELOPE_VERSION 1
#define SINK_STREAM_FD 3
#define SINK_CONTROL_FD 4

struct sink_block {
	uint64_t size; /* of what follows */
	uint64_t count;
};

/* A batch is `count` of these, each followed by its packed Envelope. */
struct sink_item {
	uint32_t size;
	struct hash id;
};

enum sink_order_kind {
	SINK_HURRY = 1, /* cut the back-off short */
	SINK_STOP,      /* exit rather than make another attempt */
	SINK_FILE,      /* comes with the descriptor, or with why there is none */
};

/* Parcels are accounted for in order, each once, by SINK_DELIVERED or SINK_REFUSED. */
enum sink_reply_kind {
	SINK_DELIVERED = 16, /* the next `count` */
	SINK_REFUSED,        /* the next one */
	SINK_FAILED,         /* an attempt; more follow unless the process exits */
	SINK_PROBED,
	SINK_WANTS_FILE,
	SINK_OPENED,
};

struct sink_packet {
	uint32_t kind;
	uint32_t count;
	char text[504];
};
