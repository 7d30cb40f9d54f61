/* SPDX-License-Identifier: Apache-2.0 */
/* Queries of our own making to the host's resolvers, through c-ares, with a short cache. */
#pragma once

#include <poll.h>

#include "agent/dns/names.h"

#define UPSTREAM_PENDING_MAX 128
#define UPSTREAM_SOCKETS_MAX 16

struct upstream;

/* The addresses are those that the policy lets the name have. */
typedef void upstream_done(void *context, const struct dns_lookup *lookup, uint32_t ttl);

/* Reads the host's configuration, and gives `names` its search domains. It is never closed. */
int upstream_open(struct upstream **out, const char *servers, struct names *names,
                  upstream_done *done, void *context);
/* `done` follows, perhaps at once. Questions that overlap share one query and one call. */
void upstream_ask(struct upstream *upstream, const char *name, uint16_t type);
/* Fills in what to wait for, and returns for how many milliseconds, or -1. */
int upstream_prepare(struct upstream *upstream, struct pollfd fds[static UPSTREAM_SOCKETS_MAX]);
void upstream_process(struct upstream *upstream,
                      const struct pollfd fds[static UPSTREAM_SOCKETS_MAX]);
