/* SPDX-License-Identifier: Apache-2.0 */
/* The connect() calls that a sensor or a tracepoint reports. The host's filter judges their
 * packets. */
#pragma once

#include "agent/sensor/record.h"

#define ATTEMPTS_KEPT 64

struct supervisor;

struct attempt {
	struct process_info process;
	struct sensor_peer peer;
	bool is_tcp; /* a sensor does not say */
};

/* The latest. A zeroed struct has none. */
struct attempts {
	struct attempt kept[ATTEMPTS_KEPT];
	uint64_t count;
};

/* Takes a SENSOR_CONNECT record. */
void attempts_take(struct supervisor *supervisor, const struct sensor_record *record);
/* Takes what the host's kernel saw. The filter's own event is all that is logged of it. */
void attempts_take_hosts(struct supervisor *supervisor, const struct connect_report *report);
/* Who connected to the flow's address and port, if only one process has lately; or NULL. */
const struct process_info *attempts_blame(const struct attempts *attempts,
                                          const struct flow_key *flow);
