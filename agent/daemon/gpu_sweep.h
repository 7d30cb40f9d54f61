/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Giving back the GPUs of sandboxes that are gone. A child does it, since a reset takes seconds and
 * a driver may hang.
 */
#pragma once

#include "agent/api/channel.h"
#include "agent/daemon/watch.h"
#include "base/error.h"

struct client;

struct gpu_sweep {
	struct watch watch;
	bool running;
	int pidfd;
	struct channel events;
	uint64_t due_at; /* for what had to be left, or 0 */
	unsigned int tries;
};

/* At the start, and after each sandbox. */
void gpu_sweep_start(struct daemon *daemon);
void gpu_sweep_tick(struct daemon *daemon, uint64_t now);
/* Waits for the child, though not for long. */
void gpu_sweep_close(struct daemon *daemon);
/* `gpu clear`. After a success the client may be gone. */
int gpu_sweep_serve_clear(struct daemon *daemon, struct client *client, const char *given,
                          struct error *err);
