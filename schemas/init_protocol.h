/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What a plugin and the init in its sandbox say to each other. Both ends run on one machine, so
 * numbers are in its byte order. The control descriptor is any byte stream.
 */
#pragma once

#include <stdint.h>

#define INIT_PROTOCOL_VERSION 1
/* What stands for INIT_EXITED when init is gone without a word. Only SIGKILL does that. */
#define INIT_STATUS_KILLED 137

/* The descriptors that init starts with. 0 to 2 are the runtime's; the command never sees them. */
enum {
	INIT_FD_STDIN = 3,
	INIT_FD_STDOUT,
	INIT_FD_STDERR,
	INIT_FD_CONTROL,
	INIT_FD_LAUNCH, /* a struct launch, encoded; complete once INIT_GO arrives */
	INIT_FD_EXECS,  /* with LAUNCH_EXECS, the line of wire/lanes.h */
	INIT_FD_END,
};

enum init_message_type {
	/* To init. */
	INIT_GO = 1,
	INIT_SIGNAL, /* value: its number */
	INIT_RESIZE, /* value: rows; detail: columns */
	/* From init. */
	INIT_STARTED, /* value: 1 if it serves INIT_FD_EXECS */
	INIT_EXITED,  /* value: the status as a shell gives it */
	INIT_FAILED,  /* value: an enum init_step; detail: errno */
};

enum init_step {
	INIT_STEP_LAUNCH,
	INIT_STEP_DIRECTORY,
	INIT_STEP_PRIVILEGES,
	INIT_STEP_LIMITS,
	INIT_STEP_TERMINAL,
	INIT_STEP_LANDLOCK,
	INIT_STEP_SECCOMP,
	INIT_STEP_FORK,
	INIT_STEP_WAIT,
	INIT_STEP_COUNT,
};

struct init_message {
	uint16_t version;
	uint16_t type;
	uint16_t value;
	uint16_t detail;
};
