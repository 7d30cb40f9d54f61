/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Traffic that ends at the link's other end: neighbour discovery, and the sandbox's resolver. */
#pragma once

#include "bpf/packet.h"

#define DNS_PORT 53
#define ARP_SENDER_OFFSET (ETH_HLEN + 14)
#define ARP_TARGET_OFFSET (ETH_HLEN + 24)
#define NEIGHBOUR_TARGET_OFFSET 8

#define ICMP_ECHO 8
#define ICMP_TIME_EXCEEDED 11
#define ICMP6_FIRST_INFORMATIONAL 128
#define ICMP6_ECHO 128
#define ICMP6_NEIGHBOUR_SOLICITATION 135
#define ICMP6_NEIGHBOUR_ADVERTISEMENT 136

/* The sandbox may ask for the host's end, and speak for its own. */
static __always_inline int arp_from_sandbox(struct filter *filter)
{
	struct address sender = address_from_ipv4(0), target = address_from_ipv4(0);

	if (bpf_skb_load_bytes(filter->skb, ARP_SENDER_OFFSET, &sender.words[3], 4) ||
	    bpf_skb_load_bytes(filter->skb, ARP_TARGET_OFFSET, &target.words[3], 4))
		return DROP;
	return link_has_address(filter->sandbox, SANDBOX_END_INSIDE, &sender) &&
	                       link_has_address(filter->sandbox, SANDBOX_END_HOST, &target)
	               ? PASS
	               : DROP;
}

static __always_inline bool packet_is_multicast(const struct packet *packet)
{
	const struct address *remote = &packet->key.remote;

	if (packet->ipv6)
		return remote->bytes[0] == 0xff;
	return remote->bytes[12] >> 4 == 0xe || remote->words[3] == 0xffffffff;
}

static __always_inline bool packet_is_neighbour_discovery(const struct packet *packet)
{
	return packet->ipv6 && packet_is_icmp(packet) &&
	       (packet->icmp_type == ICMP6_NEIGHBOUR_SOLICITATION ||
	        packet->icmp_type == ICMP6_NEIGHBOUR_ADVERTISEMENT);
}

/* As for ARP; and it must not be addressed to anything that the host would forward. */
static __always_inline int neighbour_discovery_from_sandbox(struct filter *filter)
{
	const struct packet *packet = &filter->scratch->packet;
	bool asking = packet->icmp_type == ICMP6_NEIGHBOUR_SOLICITATION;
	struct address target;

	/* Each new source would take an entry in the host's one table of neighbours. */
	if (!link_has_address(filter->sandbox, SANDBOX_END_INSIDE, &packet->local))
		return DROP;
	if (packet->key.remote.words[0] != bpf_htonl(0xff020000) &&
	    !link_has_address(filter->sandbox, SANDBOX_END_HOST, &packet->key.remote))
		return DROP;
	if (bpf_skb_load_bytes(filter->skb, packet->transport_offset + NEIGHBOUR_TARGET_OFFSET,
	                       &target, sizeof(target)))
		return DROP;
	return link_has_address(filter->sandbox, asking ? SANDBOX_END_HOST : SANDBOX_END_INSIDE,
	                        &target)
	               ? PASS
	               : DROP;
}

/* What a kernel sends unasked: group reports, router solicitations, ICMP errors. No violation. */
static __always_inline bool packet_is_kernel_chatter(const struct packet *packet)
{
	if (packet_is_icmp(packet))
		return packet->icmp_type != (packet->ipv6 ? ICMP6_ECHO : ICMP_ECHO);
	return packet_is_multicast(packet) && packet->key.protocol != IPPROTO_UDP;
}

/* Without these, a path with a small MTU would hang. */
static __always_inline bool packet_is_icmp_error(const struct packet *packet)
{
	if (!packet_is_icmp(packet))
		return false;
	if (packet->ipv6)
		return packet->icmp_type < ICMP6_FIRST_INFORMATIONAL;
	return packet->icmp_type == ICMP_UNREACHABLE || packet->icmp_type == ICMP_TIME_EXCEEDED;
}

/* Port 53 on the host may be taken, so the resolver has another, and the filter swaps the two. */
static __always_inline bool packet_is_dns(const struct filter *filter, enum direction direction)
{
	const struct packet *packet = &filter->scratch->packet;
	const struct sandbox *sandbox = filter->sandbox;
	__u16 real =
		packet->key.protocol == IPPROTO_TCP ? sandbox->dns_tcp_port : sandbox->dns_udp_port;

	return packet->key.remote_port == (direction == OUTBOUND ? DNS_PORT : real) &&
	       !packet->ipv6 && link_has_address(sandbox, SANDBOX_END_HOST, &packet->key.remote);
}

static __always_inline int dns_swap_port(struct filter *filter, enum direction direction)
{
	const struct packet *packet = &filter->scratch->packet;
	bool tcp = packet->key.protocol == IPPROTO_TCP;
	__u16 real = tcp ? filter->sandbox->dns_tcp_port : filter->sandbox->dns_udp_port;
	__be16 port = bpf_htons(direction == OUTBOUND ? real : DNS_PORT);
	__u32 port_at = direction == OUTBOUND ? offsetof(struct udphdr, dest)
	                                      : offsetof(struct udphdr, source);
	__u32 check_at = packet_checksum_offset(packet);

	if (bpf_l4_csum_replace(filter->skb, packet->transport_offset + check_at,
	                        bpf_htons(packet->key.remote_port), port,
	                        sizeof(port) | (tcp ? 0 : BPF_F_MARK_MANGLED_0)) ||
	    bpf_skb_store_bytes(filter->skb, packet->transport_offset + port_at, &port,
	                        sizeof(port), 0))
		return DROP;
	return PASS;
}
