/* SPDX-License-Identifier: Apache-2.0 */
/* Ranges of addresses and of ports. */
#pragma once

#include "policy-compiler/policy.h"

#define IPV4_MAPPED_BITS 96
#define HTTPS_PORT 443
#define ALL_PORTS ((struct port_range){ 0, UINT16_MAX })

struct address range_network(const struct address *address, unsigned int prefix_bits);
/* An IPv6 range holds no IPv4 address, not even ::/0. */
bool range_contains(const struct egress_rule *rule, const struct address *address);

static inline bool ranges_overlap(const struct egress_rule *a, const struct egress_rule *b)
{
	return range_contains(a, &b->network) || range_contains(b, &a->network);
}

static inline bool range_covers(const struct egress_rule *outer, const struct egress_rule *inner)
{
	return outer->prefix_bits <= inner->prefix_bits && range_contains(outer, &inner->network);
}

/* A total order of the rules' ranges, in which a rule without one comes first. */
int range_compare(const struct egress_rule *a, const struct egress_rule *b);
/* The least restricted class among the range's addresses; public and private count as one. */
enum address_class range_class(const struct egress_rule *rule);
/* Whether every address in the range is public. */
bool range_is_public(const struct egress_rule *rule);
/* Whether it lies within one private block. */
bool range_is_private(const struct egress_rule *rule);
/* Only such a rule reaches a guarded address, or one of the host's own. */
static inline bool range_is_exact(const struct egress_rule *rule)
{
	return !rule->name && rule->prefix_bits == ADDRESS_BITS && !rule->spares_host;
}
/* "192.0.2.0/24" */
void range_format(const struct address *network, unsigned int prefix_bits, struct buffer *out);

/* The block_bits of the widest aligned block that starts at `first` and ends by `last`. */
static inline unsigned int port_block_bits(uint32_t first, uint32_t last)
{
	return MIN(__builtin_ctz(first | 0x10000), 31 - __builtin_clz(last - first + 1));
}
