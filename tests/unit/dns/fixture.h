/* SPDX-License-Identifier: Apache-2.0 */
/* What the resolver's tests share: a policy, queries, and an upstream that records what it hears.
 */
#pragma once

#include "agent/dns/message.h"

#define ZONE_SERVER "127.0.0.1:5353"

/* Allows NAME.example for each name in the zone, and ignores noise.example. */
struct policy *dns_test_policy(const char *on_violation);
/* Built by c-ares, with id 0x1234. `edns_size` 0 means no EDNS. */
struct buffer dns_test_query(const char *name, uint16_t type, int edns_size);

/*
 * plain:    203.0.113.10, 2001:db8:1::10, 2001:db8:9::10, ::ffff:203.0.113.10
 * mixed:    10.1.2.3, 127.0.0.1, 169.254.169.254, 203.0.113.11 (and the same for inner, unlisted)
 * rotating: 203.0.113.N for query number N, with TTL 0
 * chain:    12 long CNAMEs, a record of another name, 100 addresses; too large for UDP
 * broken:   SERVFAIL. silent: no reply. Any other name: NXDOMAIN.
 */
struct zone {
	int udp_fd;
	int tcp_fd;
	unsigned int query_count;
	struct buffer last_query;
};

void zone_open(struct zone *zone);
/* Answers what is waiting. */
void zone_serve(struct zone *zone);
