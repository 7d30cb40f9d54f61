/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The bridge is the host's relay (plugins/guest/relay.h): a small program, without privilege and
 * under seccomp, that alone reads the frames which a guest sends.
 */
#pragma once

#include "base/spawn.h"
#include "plugins/vm/helper.h"
#include "plugins/vm/vmm.h"

#define BRIDGE_PROGRAM "vm-bridge" /* ID FOLDER [VSOCK-SOCKET-IN-IT | BRIDGE_PIPES] */
#define BRIDGE_PIPES "-"

enum {
	BRIDGE_FD_REQUESTS = HELPER_FIRST_FD,
	BRIDGE_FD_CHANNEL, /* unless it is to call a vsock socket */
	BRIDGE_FD_OUTPUT,  /* with BRIDGE_PIPES, the channel is only read */
};

struct bridge {
	int pidfd;
	int requests;
};

#define BRIDGE_INIT { .pidfd = -1, .requests = -1 }

int bridge_start(struct bridge *bridge, const struct vm *vm, struct error *err);
int bridge_start_on_pipes(struct bridge *bridge, const struct corpoclaw_spec *spec, int from_guest,
                          int to_guest, struct error *err);
/* Returns our end of a stream that goes both ways. */
int bridge_open_stream(const struct bridge *bridge, enum guest_stream stream);
/* Takes a spec's. */
int bridge_attach_stdio(const struct bridge *bridge, const int stdio[static 3]);
/* Says goodbye to the guest, and waits for its answer: the channel is then empty. */
int bridge_part(struct bridge *bridge, int timeout_ms, struct error *err);
/* Why it has ended, or 0 if it has not: -EBADMSG for a bad frame, -EPIPE if the VMM has gone. */
int bridge_ending(const struct bridge *bridge);
void bridge_close(struct bridge *bridge);
