/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Reading a frame's headers into what the filter decides on. */
#pragma once

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/pkt_cls.h>
#include <linux/tcp.h>
#include <linux/udp.h>

#include "bpf/sandbox.h"

#include <bpf/bpf_endian.h>

#define PASS TC_ACT_UNSPEC /* on to the next program, under tcx and clsact alike */
#define DROP TC_ACT_SHOT

#define TCP_FIN 0x01
#define TCP_SYN 0x02
#define TCP_RST 0x04
#define TCP_ACK 0x10
#define TCP_URG 0x20
#define TCP_FLAGS_OFFSET 13

#define IP_FRAGMENT_BITS 0x3fff
#define ICMP_UNREACHABLE 3

enum direction {
	OUTBOUND,
	INBOUND,
};

struct packet {
	struct flow_key key;
	struct address local;
	__u32 transport_offset;
	__u32 payload_offset;
	__u32 payload_size;
	__u32 sequence;
	__u32 acknowledgement;
	__u8 tcp_flags;
	__u8 icmp_type;
	bool ipv6;
};

/* Space too large for the stack. tc programs run with bottom halves off, so one per CPU does. */
struct scratch {
	struct packet packet;
	struct kernel_report report;
	__u32 cursor;
	__u32 end;
	__u32 problem;
	__u8 bytes[HELLO_PIECE_SIZE] __attribute__((aligned(8)));
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct scratch);
} scratch_space SEC(".maps");

/* One run of the filter. */
struct filter {
	struct __sk_buff *skb;
	struct sandbox *sandbox;
	struct scratch *scratch;
	void *flows;
};

static __always_inline void packet_set_addresses(struct packet *packet, enum direction direction,
                                                 const struct address *source,
                                                 const struct address *destination)
{
	packet->local = direction == OUTBOUND ? *source : *destination;
	packet->key.remote = direction == OUTBOUND ? *destination : *source;
}

/* The parsers leave payload_size counting from transport_offset, until the last one corrects it. */
static __always_inline enum reason packet_parse_ipv4(struct __sk_buff *skb, struct packet *packet,
                                                     enum direction direction)
{
	struct address source, destination;
	struct iphdr ip;
	__u32 size;

	if (bpf_skb_load_bytes(skb, ETH_HLEN, &ip, sizeof(ip)))
		return REASON_BAD_PACKET;
	source = address_from_ipv4(ip.saddr);
	destination = address_from_ipv4(ip.daddr);
	packet_set_addresses(packet, direction, &source, &destination);
	packet->key.protocol = ip.protocol;

	/* A GSO packet of over 64 KiB has no length of its own. */
	size = bpf_ntohs(ip.tot_len) ?: skb->len - ETH_HLEN;
	if (ip.version != 4 || ip.ihl != 5 || size < sizeof(ip) || size > skb->len - ETH_HLEN)
		return REASON_BAD_PACKET;
	packet->transport_offset = ETH_HLEN + sizeof(ip);
	packet->payload_size = size - sizeof(ip);
	return ip.frag_off & bpf_htons(IP_FRAGMENT_BITS) ? REASON_FRAGMENT : REASON_NONE;
}

static __always_inline enum reason packet_parse_ipv6(struct __sk_buff *skb, struct packet *packet,
                                                     enum direction direction)
{
	struct ipv6hdr ip;
	__u32 room = skb->len - ETH_HLEN - sizeof(ip);

	if (bpf_skb_load_bytes(skb, ETH_HLEN, &ip, sizeof(ip)))
		return REASON_BAD_PACKET;
	packet_set_addresses(packet, direction, (struct address *)&ip.saddr,
	                     (struct address *)&ip.daddr);
	packet->key.protocol = ip.nexthdr;
	packet->ipv6 = true;
	packet->transport_offset = ETH_HLEN + sizeof(ip);
	packet->payload_size = bpf_ntohs(ip.payload_len) ?: room;

	/* On the wire, a mapped address would pass for the IPv4 one. */
	if (ip.version != 6 || packet->payload_size > room || address_is_ipv4(&packet->local) ||
	    address_is_ipv4(&packet->key.remote))
		return REASON_BAD_PACKET;
	return ip.nexthdr == IPPROTO_FRAGMENT ? REASON_FRAGMENT : REASON_NONE;
}

static __always_inline bool packet_is_icmp(const struct packet *packet)
{
	return packet->key.protocol == (packet->ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP);
}

static __always_inline enum reason
packet_parse_transport(struct __sk_buff *skb, struct packet *packet, enum direction direction)
{
	struct tcphdr header; /* UDP has its ports in the same place */
	__u32 header_size = sizeof(struct udphdr);

	if (packet->key.protocol == IPPROTO_TCP) {
		if (bpf_skb_load_bytes(skb, packet->transport_offset, &header, sizeof(header)) ||
		    header.doff < 5)
			return REASON_BAD_PACKET;
		header_size = header.doff * 4;
		packet->sequence = bpf_ntohl(header.seq);
		packet->acknowledgement = bpf_ntohl(header.ack_seq);
		packet->tcp_flags = ((__u8 *)&header)[TCP_FLAGS_OFFSET];
	} else if (packet->key.protocol == IPPROTO_UDP) {
		if (bpf_skb_load_bytes(skb, packet->transport_offset, &header, header_size))
			return REASON_BAD_PACKET;
	} else {
		bpf_skb_load_bytes(skb, packet->transport_offset, &packet->icmp_type, 1);
		return REASON_PROTOCOL;
	}
	if (header_size > packet->payload_size)
		return REASON_BAD_PACKET;

	packet->key.local_port = bpf_ntohs(direction == OUTBOUND ? header.source : header.dest);
	packet->key.remote_port = bpf_ntohs(direction == OUTBOUND ? header.dest : header.source);
	packet->payload_offset = packet->transport_offset + header_size;
	packet->payload_size -= header_size;
	return REASON_NONE;
}

/* REASON_NONE means plain, whole TCP or UDP. Otherwise `packet` has what could be read. */
static __always_inline enum reason packet_parse(struct __sk_buff *skb, struct packet *packet,
                                                enum direction direction)
{
	enum reason problem = REASON_BAD_PACKET;

	*packet = (struct packet){};
	if (skb->vlan_present)
		return REASON_BAD_PACKET;
	if (skb->protocol == bpf_htons(ETH_P_IP))
		problem = packet_parse_ipv4(skb, packet, direction);
	else if (skb->protocol == bpf_htons(ETH_P_IPV6))
		problem = packet_parse_ipv6(skb, packet, direction);
	return problem ?: packet_parse_transport(skb, packet, direction);
}

static __always_inline __u32 packet_checksum_offset(const struct packet *packet)
{
	return packet->key.protocol == IPPROTO_TCP ? offsetof(struct tcphdr, check)
	                                           : offsetof(struct udphdr, check);
}

/* Whether `address` is that end of the sandbox's link. The host's end of a pod's has none. */
static __always_inline bool link_has_address(const struct sandbox *sandbox, __u32 end,
                                             const struct address *address)
{
	struct address host;

	if (end == SANDBOX_END_INSIDE)
		return address_is_ipv4(address) ? address_equal(address, &sandbox->inside[0])
		                                : address_equal(address, &sandbox->inside[1]);
	host = address_is_ipv4(address) ? address_of_slot4(sandbox->slot, end)
	                                : address_of_slot6(sandbox->slot, end);
	return address_equal(address, &host) && !sandbox->pod_link.ifindex;
}
