/* SPDX-License-Identifier: Apache-2.0 */
/* A sandbox's open flows, and how fast each has been since the last look. */
#pragma once

#include "agent/sandbox/supervisor.h"

/* A zeroed struct has seen none. */
struct flow_history {
	struct flow_sample *samples; /* sorted by key */
	size_t count;
};

/* Fills in `open_flows` and `flows`, and renews the history, which is `elapsed_ns` old. */
void open_flows_list(const struct supervisor *supervisor, uint64_t elapsed_ns,
                     struct flow_history *history, Corpoclaw__Activity *activity);
void open_flows_free(Corpoclaw__Activity *activity);
