/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The way to a sandbox's broker. Its flows are kept as the workload sees them, at a door's address.
 * The socket is at the host's end of the link, on whatever port was free there.
 */
#pragma once

#include "bpf/packet.h"

/* The port of the socket behind a destination, or 0. */
__noinline __u32 door_socket_port(const struct sandbox *sandbox, const struct flow_key *key)
{
	for (__u32 i = 0; sandbox && key && i < DOORS_MAX && sandbox->doors[i].socket_port; i++)
		if (sandbox->doors[i].address == key->remote.words[3] &&
		    sandbox->doors[i].port == key->remote_port)
			return sandbox->doors[i].socket_port;
	return 0;
}

/* Gives the frame another remote end than the one that `packet` has read. False if it fails. */
static __always_inline bool frame_move_remote(struct __sk_buff *skb, const struct packet *packet,
                                              enum direction direction, __be32 address, __be16 port)
{
	__u32 address_at = ETH_HLEN + (direction == OUTBOUND ? offsetof(struct iphdr, daddr)
	                                                     : offsetof(struct iphdr, saddr));
	__u32 port_at = direction == OUTBOUND ? offsetof(struct tcphdr, dest)
	                                      : offsetof(struct tcphdr, source);
	__u32 check_at = packet->transport_offset + offsetof(struct tcphdr, check);
	__be32 old = packet->key.remote.words[3];

	return !bpf_l4_csum_replace(skb, check_at, old, address,
	                            BPF_F_PSEUDO_HDR | sizeof(address)) &&
	       !bpf_l4_csum_replace(skb, check_at, bpf_htons(packet->key.remote_port), port,
	                            sizeof(port)) &&
	       !bpf_l3_csum_replace(skb, ETH_HLEN + offsetof(struct iphdr, check), old, address,
	                            sizeof(address)) &&
	       !bpf_skb_store_bytes(skb, address_at, &address, sizeof(address), 0) &&
	       !bpf_skb_store_bytes(skb, packet->transport_offset + port_at, &port, sizeof(port),
	                            0);
}

/* For a packet to a door that may pass. */
__noinline int door_enter(struct __sk_buff *skb, const struct sandbox *sandbox,
                          const struct packet *packet)
{
	__u32 port;

	if (!sandbox || !packet)
		return DROP;
	port = door_socket_port(sandbox, &packet->key);
	return port && frame_move_remote(skb, packet, OUTBOUND,
	                                 address_of_slot4(sandbox->slot, SANDBOX_END_HOST).words[3],
	                                 bpf_htons(port))
	               ? PASS
	               : DROP;
}

/* True if the packet is from a door's socket. It and its frame are then from the door. */
__noinline int door_leave(struct __sk_buff *skb, const struct sandbox *sandbox,
                          struct packet *packet)
{
	struct door door = {};

	if (!sandbox || !packet || packet->ipv6 || packet->key.protocol != IPPROTO_TCP ||
	    !link_has_address(sandbox, SANDBOX_END_HOST, &packet->key.remote))
		return false;
	for (__u32 i = 0; i < DOORS_MAX && sandbox->doors[i].socket_port; i++) {
		if (sandbox->doors[i].socket_port == packet->key.remote_port) {
			door = sandbox->doors[i];
			break;
		}
	}
	if (!door.port ||
	    !frame_move_remote(skb, packet, INBOUND, door.address, bpf_htons(door.port)))
		return false;
	packet->key.remote.words[3] = door.address;
	packet->key.remote_port = door.port;
	return true;
}
