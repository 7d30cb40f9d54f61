/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The listening sockets by which a sandbox reaches its broker. The workload connects to a door's
 * address (schemas/address.h), and the filter passes that flow to the socket.
 */
#pragma once

#include "agent/enforce/enforcer.h"
#include "schemas/broker.pb-c.h"

/* Starts zeroed. It keeps each socket, so that nobody else gets its port if the broker dies. */
struct doors {
	struct enforcer *enforcer; /* borrowed */
	int fds[DOORS_MAX];
	struct door *places[DOORS_MAX]; /* in the filter's table, which another set may share */
	size_t count;
};

/* `port` is the one that the workload sees. The socket is borrowed, and does not block. */
typedef int door_fn(void *context, Broker__Service service, uint16_t port, int fd);

/*
 * Opens the doors that the policy needs and that are not open yet, and gives each to `take`. A door
 * that a later policy does not need stays, and the filter lets nothing through to it.
 */
int doors_open(struct doors *doors, struct enforcer *enforcer, const struct policy *policy,
               door_fn *take, void *context, struct error *err);
/* Opens one door, and returns its socket, borrowed. -EEXIST if it is open, -E2BIG if none is left.
 */
int doors_add(struct doors *doors, const struct address *address, uint16_t port);
/* Before the enforcer is destroyed. */
void doors_close(struct doors *doors);
