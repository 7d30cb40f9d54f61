/* SPDX-License-Identifier: Apache-2.0 */
/* The resolver's child. It sends a struct dns_lookup for each query, and gets one byte back. */
#pragma once

#include "agent/dns/resolver.h"

#define SERVER_STREAMS_MAX 32

/* Confines this process, and serves until the channel closes. Returns only to be exited from. */
int server_run(const struct resolver *sockets, const struct resolver_options *options,
               pid_t parent);
