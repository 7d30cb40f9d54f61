/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Development servers listen on 127.0.0.1 or ::1. This program sits on the sandbox's own end of the
 * link, and gives such a server the connections that the filter has let in. It drops nothing.
 */
#pragma once

#include "bpf/packet.h"

static __always_inline struct bpf_sock *listener_at(struct __sk_buff *skb,
                                                    struct bpf_sock_tuple *tuple, __u32 size)
{
	return bpf_skc_lookup_tcp(skb, tuple, size, BPF_F_CURRENT_NETNS, 0);
}

SEC("tc")
int to_loopback(struct __sk_buff *skb)
{
	struct bpf_sock_tuple ipv4 = {}, ipv6 = {};
	struct bpf_sock *listener;
	struct packet packet;

	if (packet_parse(skb, &packet, INBOUND) || packet.ipv6 ||
	    (packet.tcp_flags & (TCP_SYN | TCP_ACK)) != TCP_SYN)
		return PASS;
	ipv4.ipv4.saddr = packet.key.remote.words[3];
	ipv4.ipv4.daddr = packet.local.words[3];
	ipv4.ipv4.sport = bpf_htons(packet.key.remote_port);
	ipv4.ipv4.dport = ipv6.ipv6.dport = bpf_htons(packet.key.local_port);
	listener = listener_at(skb, &ipv4, sizeof(ipv4.ipv4));
	if (listener) {
		bpf_sk_release(listener);
		return PASS;
	}

	ipv4.ipv4.daddr = bpf_htonl(INADDR_LOOPBACK);
	ipv6.ipv6.daddr[3] = bpf_htonl(1);
	listener = listener_at(skb, &ipv4, sizeof(ipv4.ipv4))
	                   ?: listener_at(skb, &ipv6, sizeof(ipv6.ipv6));
	if (listener) {
		bpf_sk_assign(skb, listener, 0);
		bpf_sk_release(listener);
	}
	return PASS;
}
