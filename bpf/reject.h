/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Turning a refused packet into the reply that makes its sender fail at once, not time out. */
#pragma once

#include "bpf/packet.h"

#define REPLY_HOPS 64
#define ICMP_PORT_UNREACHABLE 3
#define ICMP6_UNREACHABLE 1
#define ICMP6_PORT_UNREACHABLE 4

/* Quotes the IP header and the UDP header of the refused packet. */
struct icmp_error {
	__u8 type;
	__u8 code;
	__sum16 check;
	__u32 unused;
	__u8 quoted[sizeof(struct ipv6hdr) + sizeof(struct udphdr)];
};

union reply_body {
	struct tcphdr tcp;
	struct icmp_error icmp;
};

static __always_inline __sum16 checksum_fold(__u32 sum)
{
	sum = (sum & 0xffff) + (sum >> 16);
	return ~(sum + (sum >> 16));
}

static __always_inline __u32 checksum_pseudo_header(const struct packet *packet, __u8 protocol,
                                                    __u32 size)
{
	struct address addresses[2] = { packet->key.remote, packet->local };

	if (!packet->ipv6)
		addresses[0].words[2] = addresses[1].words[2] = 0;
	return bpf_csum_diff(NULL, 0, (__be32 *)addresses, sizeof(addresses),
	                     bpf_htons(protocol + size));
}

static __always_inline long reply_store_ip(struct __sk_buff *skb, const struct packet *packet,
                                           __u8 protocol, __u32 size)
{
	struct ipv6hdr ip6 = { .version = 6, .nexthdr = protocol, .hop_limit = REPLY_HOPS };
	struct iphdr ip = { .version = 4, .ihl = 5, .protocol = protocol, .ttl = REPLY_HOPS };

	if (packet->ipv6) {
		ip6.payload_len = bpf_htons(size);
		*(struct address *)&ip6.saddr = packet->key.remote;
		*(struct address *)&ip6.daddr = packet->local;
		return bpf_skb_store_bytes(skb, ETH_HLEN, &ip6, sizeof(ip6), 0);
	}
	ip.tot_len = bpf_htons(sizeof(ip) + size);
	ip.saddr = packet->key.remote.words[3];
	ip.daddr = packet->local.words[3];
	ip.check = checksum_fold(bpf_csum_diff(NULL, 0, (__be32 *)&ip, sizeof(ip), 0));
	return bpf_skb_store_bytes(skb, ETH_HLEN, &ip, sizeof(ip), 0);
}

/* Makes the frame a message from the remote end to the sandbox. Nonzero if it fails. */
static __always_inline long reply_store(struct __sk_buff *skb, const struct packet *packet,
                                        __u8 protocol, union reply_body *body, __u32 size)
{
	__u32 sum = protocol == IPPROTO_ICMP ? 0 : checksum_pseudo_header(packet, protocol, size);
	__sum16 check = checksum_fold(bpf_csum_diff(NULL, 0, (__be32 *)body, size, sum));

	if (protocol == IPPROTO_TCP)
		body->tcp.check = check;
	else
		body->icmp.check = check;

	return bpf_skb_change_tail(skb, packet->transport_offset + size, 0) ||
	       reply_store_ip(skb, packet, protocol, size) ||
	       bpf_skb_store_bytes(skb, packet->transport_offset, body, size, 0);
}

static __always_inline int reply_send(struct __sk_buff *skb, const struct packet *packet,
                                      __u8 protocol, union reply_body *body, __u32 size)
{
	__u8 macs[2][ETH_ALEN];

	if (reply_store(skb, packet, protocol, body, size) ||
	    bpf_skb_load_bytes(skb, 0, macs, sizeof(macs)) ||
	    bpf_skb_store_bytes(skb, 0, macs[1], ETH_ALEN, 0) ||
	    bpf_skb_store_bytes(skb, ETH_ALEN, macs[0], ETH_ALEN, 0))
		return DROP;
	return (int)bpf_redirect(skb->ifindex, 0);
}

static __always_inline int reject_tcp(struct __sk_buff *skb, const struct packet *packet)
{
	union reply_body body = { .tcp = { .doff = 5, .rst = 1 } };

	if (packet->tcp_flags & TCP_RST)
		return DROP;
	body.tcp.source = bpf_htons(packet->key.remote_port);
	body.tcp.dest = bpf_htons(packet->key.local_port);
	if (packet->tcp_flags & TCP_ACK) {
		body.tcp.seq = bpf_htonl(packet->acknowledgement);
	} else {
		body.tcp.ack = 1;
		body.tcp.ack_seq = bpf_htonl(packet->sequence + 1);
	}
	return reply_send(skb, packet, IPPROTO_TCP, &body, sizeof(body.tcp));
}

static __always_inline int reject_udp(struct __sk_buff *skb, const struct packet *packet, bool ipv6)
{
	__u32 quoted =
		(ipv6 ? sizeof(struct ipv6hdr) : sizeof(struct iphdr)) + sizeof(struct udphdr);
	union reply_body body = { .icmp = {
					  .type = ipv6 ? ICMP6_UNREACHABLE : ICMP_UNREACHABLE,
					  .code = ipv6 ? ICMP6_PORT_UNREACHABLE
		                                       : ICMP_PORT_UNREACHABLE,
				  } };

	if (bpf_skb_load_bytes(skb, ETH_HLEN, body.icmp.quoted, quoted))
		return DROP;
	return reply_send(skb, packet, ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP, &body,
	                  offsetof(struct icmp_error, quoted) + quoted);
}

/* Only for packets that parsed as TCP or UDP and come from the sandbox's own address. */
__noinline int packet_reject(struct __sk_buff *skb, const struct packet *packet)
{
	if (!packet)
		return DROP;
	if (packet->key.protocol == IPPROTO_TCP)
		return reject_tcp(skb, packet);
	return packet->ipv6 ? reject_udp(skb, packet, true) : reject_udp(skb, packet, false);
}

/* For a packet on its way in, so that a reader is not left waiting on a connection that was cut. */
__noinline int packet_turn_into_reset(struct __sk_buff *skb, const struct packet *packet)
{
	union reply_body body = { .tcp = { .doff = 5, .rst = 1 } };

	if (!packet || packet->key.protocol != IPPROTO_TCP)
		return DROP;
	body.tcp.source = bpf_htons(packet->key.remote_port);
	body.tcp.dest = bpf_htons(packet->key.local_port);
	body.tcp.seq = bpf_htonl(packet->sequence);
	return reply_store(skb, packet, IPPROTO_TCP, &body, sizeof(body.tcp)) ? DROP : PASS;
}
