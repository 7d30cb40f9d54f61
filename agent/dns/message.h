/* SPDX-License-Identifier: Apache-2.0 */
/* The DNS messages that a sandbox exchanges with its resolver (RFC 1035, RFC 6891). */
#pragma once

#include <arpa/nameser.h>

#include "agent/dns/resolver.h"

#define DNS_QUERY_MAX 4096
#define DNS_REPLY_MAX 2304 /* the longest question, with all the addresses of a lookup */
#define DNS_UDP_MAX 1232   /* fits any link's MTU */
#define DNS_QUESTION_MAX (NS_MAXCDNAME + NS_QFIXEDSZ)

struct dns_query {
	uint16_t id;
	uint16_t flags;
	int error; /* a response code; unless it is 0, nothing is looked up */
	uint8_t question[DNS_QUESTION_MAX]; /* as it was spelled, to be echoed */
	size_t question_size;
	char name[NAME_SIZE]; /* lower case; each byte outside [a-z0-9_-] is written \DDD */
	bool name_cut;        /* too long once escaped; it ends in "\+" */
	uint16_t type;
	uint16_t class;
	bool edns;
	size_t udp_limit;
};

/* False for what deserves no reply at all: less than a header, or itself a reply. */
bool dns_query_parse(const void *data, size_t size, struct dns_query *out);
/*
 * Returns the reply's size. Addresses that would pass `limit` are left out, and the reply is marked
 * as truncated. `lookup` is not read for a query with an error.
 */
size_t dns_reply_build(const struct dns_query *query, const struct dns_lookup *lookup, uint32_t ttl,
                       size_t limit, uint8_t out[static DNS_REPLY_MAX]);
