/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One direction of a WebSocket without extensions, passed through a sieve. A message that came in
 * one frame leaves in one; a fragmented one may be cut elsewhere.
 */
#pragma once

#include "agent/broker/proxy/needles.h"

#define WEBSOCKET_KEY_SIZE 4

/* Starts zeroed but for the first. */
struct websocket {
	bool from_client; /* and so masked */
	struct sieve sieve;
	struct buffer piece;
	bool in_frame;
	bool in_message;
	bool final;
	uint8_t opcode; /* of the next data frame to leave */
	uint8_t their_key[WEBSOCKET_KEY_SIZE], our_key[WEBSOCKET_KEY_SIZE];
	uint64_t left, taken, given; /* of the frame's payload */
};

/* Moves what it can from `in` to `out`. NULL, or what is wrong with a frame. */
const char *websocket_pass(struct websocket *socket, struct needles *needles, struct buffer *in,
                           struct buffer *out);
void websocket_clear(struct websocket *socket);
