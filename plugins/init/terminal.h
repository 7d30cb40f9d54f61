/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The command's terminal. It is made inside the sandbox and relayed over two pipes, so the workload
 * never holds a terminal of the host's.
 */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TERMINAL_POLL_FDS 2

/* Bytes on their way from one descriptor to another. */
struct relay {
	int from; /* -1 once the relay has ended */
	int to;
	size_t start;
	size_t end;
	char data[16384];
};

struct terminal {
	int master;
	int slave; /* init's own, which never blocks; the command opens `name` */
	char name[32];
	bool partial; /* see LAUNCH_PARTIAL_TERMINAL */
	struct relay keys;
	struct relay screen;
};

/* It becomes the controlling terminal of a session that the caller leads. */
int terminal_open(struct terminal *terminal, int keys_fd, int screen_fd, bool partial);
void terminal_resize(const struct terminal *terminal, uint16_t rows, uint16_t columns);
void terminal_prepare_poll(const struct terminal *terminal, struct pollfd *fds);
/* Moves what poll() found ready. Never blocks. */
void terminal_relay(struct terminal *terminal, const struct pollfd *fds);
/* Blocks until what the command wrote is in the pipe. */
void terminal_drain(struct terminal *terminal);
