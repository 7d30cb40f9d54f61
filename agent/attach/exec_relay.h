/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The host's end of the exec line. What comes from there may be the workload's, so it is read by a
 * process of its own, under seccomp, which holds only the line and the commands' pipes.
 */
#pragma once

#include <stdint.h>

#include "base/spawn.h"

enum {
	EXEC_RELAY_FD_REQUESTS = SPAWN_FIRST_FD, /* SOCK_SEQPACKET */
	EXEC_RELAY_FD_LINE,
};

struct exec_packet {
	uint32_t lane;
	/*
	 * To the relay, the stream whose descriptor this is; with the last, the lane opens. From
	 * it, the command's status.
	 */
	uint32_t value;
};

/* The hidden command, whose argument is the id to become. */
int command_relay_execs(int argc, char **argv);
