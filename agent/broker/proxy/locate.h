/* SPDX-License-Identifier: Apache-2.0 */
/* Where a route's name leads: the addresses that its rule could pass, through c-ares. */
#pragma once

#include "agent/broker/proxy/plan.h"

#define ATTEMPT_MS 4000 /* to connect, while another address is left to try */

/* Reads the host's configuration, so it comes before the confinement. */
int locate_open(void);
/* As CORPOCLAW_DNS spells them; "" for the host's. */
int locate_use_servers(const char *servers, struct error *err);

struct location;

/* `found` is called once, on a later turn of the loop. With no address, `failure` says why. */
struct location *locate(struct route *route,
                        void (*found)(void *context, const struct addresses *addresses,
                                      const char *failure),
                        void *context);
/* Only before `found` is called. */
void locate_cancel(struct location *location);

/* Starts to connect. Returns a socket that does not block. */
int location_connect(struct address address, uint16_t port);

/* By the rule alone, which does not know the host's own addresses. */
bool route_may_use(const Broker__Route *route, const struct address *address);
