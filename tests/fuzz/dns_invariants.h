/* SPDX-License-Identifier: Apache-2.0 */
/* What must hold for any input to the resolver's parsers. The property tests check it too. */
#pragma once

#include <string.h>

#include "agent/dns/message.h"
#include "agent/dns/servers.h"

static inline bool dns_query_holds_up(const void *data, size_t size)
{
	struct dns_lookup full = {};
	uint8_t reply[DNS_REPLY_MAX];
	struct dns_query query, echo;
	size_t reply_size;

	if (!dns_query_parse(data, size, &query))
		return true;
	if (query.name[strspn(query.name, "abcdefghijklmnopqrstuvwxyz0123456789-_.\\+")])
		return false;
	if (query.type == ns_t_a || query.type == ns_t_aaaa)
		full.address_count = DNS_ADDRESSES_MAX;
	dns_reply_build(&query, &full, 1, sizeof(reply), reply);
	if (reply[2] & 0x02) /* TCP has no way to go on after a truncated reply */
		return false;
	reply_size = dns_reply_build(&query, &full, 1, query.udp_limit, reply);
	if (reply_size > query.udp_limit || dns_query_parse(reply, reply_size, &echo))
		return false;
	/* Without its reply bit, a reply reads as the same question. */
	reply[2] &= 0x7f;
	return query.error || (dns_query_parse(reply, reply_size, &echo) && !echo.error &&
	                       echo.id == query.id && echo.type == query.type &&
	                       echo.edns == query.edns && !strcmp(echo.name, query.name));
}

static inline bool dns_servers_hold_up(const char *text)
{
	struct ares_addr_port_node list[SERVERS_MAX];
	struct error err = {};

	if (servers_parse(text, list, &err) < 0)
		return *err.message && !strchr(err.message, '\33');
	for (const struct ares_addr_port_node *one = list; one; one = one->next)
		if (one->udp_port < 1 || one->udp_port > UINT16_MAX)
			return false;
	return true;
}
