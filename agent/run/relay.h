/* SPDX-License-Identifier: Apache-2.0 */
/* Copying one of the command's standard streams between the caller's descriptor and its pipe. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>

#define RELAY_SPARE 16 /* of `bytes`, which a read of input leaves for keys that were held back */

struct relay {
	int from; /* negative once the stream has ended */
	int to;
	bool outward; /* from the sandbox: `from` is the pipe, which the relay owns; else `to` is */
	int error;    /* why output was lost, unless it is that its reader has gone */
	size_t write_max;
	size_t start;
	size_t end;
	char bytes[65536];
};

/* `pipe` may be negative, for a stream that the command does not have. */
void relay_init(struct relay *relay, int own, int pipe);
struct pollfd relay_poll(const struct relay *relay);
void relay_step(struct relay *relay);
/* For an outward stream: writes out what it has read. */
void relay_settle(struct relay *relay);
/* For an outward stream: writes out what the pipe holds now. */
void relay_flush(struct relay *relay);
