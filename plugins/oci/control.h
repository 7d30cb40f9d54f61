/* SPDX-License-Identifier: Apache-2.0 */
/* The host's end of the conversation with init. What comes from there may be the workload's. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "plugins/plugin.h"
#include "schemas/init_protocol.h"
#include "wire/launch.h"

struct control {
	int fd; /* a stream socket */
	bool started;
	bool takes_execs;
	size_t received;
	struct init_message incoming;
};

/* All but the filters and the writable paths. It borrows from the spec. */
struct launch launch_of_spec(const struct corpoclaw_spec *spec);
/* Never blocks. */
int control_send(const struct control *control, enum init_message_type type, uint16_t value,
                 uint16_t detail);
/*
 * Never blocks, and reads two messages at most. Returns the command's status, -EAGAIN, -EPIPE when
 * the other end closed without one, or another error that `err` explains.
 */
int control_receive_status(struct control *control, struct error *err);
/*
 * Its two halves. The first gives 0 once control->incoming is whole; the second -EAGAIN for a
 * start.
 */
int control_receive(struct control *control);
int control_judge(struct control *control, struct error *err);
