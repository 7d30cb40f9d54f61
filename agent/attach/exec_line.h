/* SPDX-License-Identifier: Apache-2.0 */
/* A supervisor's way to have its sandbox's init run a further command. */
#pragma once

#include "agent/attach/exec_relay.h"
#include "base/error.h"
#include "schemas/api.pb-c.h"

struct supervisor;

struct exec_line {
	int requests; /* to the relay; -1 until the first command */
	pid_t relay;
};

/* -EAGAIN while the runtime cannot tell yet whether its init takes commands. */
int exec_line_open(struct exec_line *line, const struct supervisor *supervisor, struct error *err);
/*
 * `ends` become the far ends of the lane's streams up to LANE_CONTROL, or -1. The caller closes
 * them, also after a failure.
 */
int exec_line_start(const struct exec_line *line, const struct supervisor *supervisor,
                    unsigned int lane, const Corpoclaw__ExecRequest *request, int *ends);
void exec_line_close(struct exec_line *line);
