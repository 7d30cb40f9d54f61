/* SPDX-License-Identifier: Apache-2.0 OR BSD-2-Clause OR GPL-2.0-only */
/* Addresses, and the ranges that rules treat specially. Shared by the kernel and user space. */
#pragma once

#include <linux/types.h>

/* Either way. The kernel's own headers swap with assembly that BPF cannot use. */
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define NET32(word) __builtin_bswap32(word)
#else
#define NET32(word) (word)
#endif

/* IPv6, or IPv4 in its mapped form ::ffff:a.b.c.d. */
struct address {
	union {
		__u8 bytes[16];
		__be32 words[4];
	};
};

/*
 * Sandbox number N has the /30 at SANDBOX_NET4 + 4N and the /64 at fdcc:c1a0:0:N::. In each, the
 * host's end is 1 and the sandbox's is 2. Link-local space collides with no network of the host's.
 */
#define SANDBOX_SLOTS 4096
#define SANDBOX_NET4 0xa9fe4000u /* 169.254.64.0/18 */
#define SANDBOX_NET6 0xfdccc1a0u /* fdcc:c1a0::/32 */
#define SANDBOX_END_HOST 1
#define SANDBOX_END_INSIDE 2

/* Unlisted names resolve into 240.204.0.0/16, which is reserved and routed nowhere. */
#define SINKHOLE_NET4 0xf0cc0000u
#define SINKHOLE_SIZE 0x10000u

/*
 * The workload finds its broker at 192.88.99.252/30. RFC 7526 has withdrawn that network from use,
 * and unlike a link-local or private one it passes the usual guards against forged requests.
 */
#define DOOR_NET4 0xc05863fcu
#define DOOR_SERVICE_PORT 7000 /* at the doors that are not for HTTPS */

/* Another sandbox's service is behind a door in 241.0.0.0/8, which is reserved too. */
#define SERVICE_NET4 0xf1000000u

enum door_kind {
	DOOR_HTTPS, /* what a brokered name resolves to */
	DOOR_SSH_AGENT,
	DOOR_TOOLS,
	DOOR_KINDS,
};

enum address_class {
	ADDRESS_PUBLIC,  /* with the documentation and benchmarking ranges */
	ADDRESS_PRIVATE, /* RFC 1918, CGNAT, ULA: by name only where the rule says `cidr` */
	ADDRESS_GUARDED, /* link-local and metadata: never by name, and only by a rule for it alone
	                  */
	ADDRESS_NEVER, /* loopback, multicast, reserved, the sinkhole, sandboxes: no rule applies */
};

#define ADDRESS_BITS 128

#define ADDRESS_INLINE static inline __attribute__((always_inline))

ADDRESS_INLINE struct address address_from_ipv4(__be32 ipv4)
{
	return (struct address){ .words = { 0, 0, NET32(0xffff), ipv4 } };
}

ADDRESS_INLINE int address_is_ipv4(const struct address *address)
{
	return !address->words[0] && !address->words[1] && address->words[2] == NET32(0xffff);
}

ADDRESS_INLINE int address_equal(const struct address *a, const struct address *b)
{
	return !((a->words[0] ^ b->words[0]) | (a->words[1] ^ b->words[1]) |
	         (a->words[2] ^ b->words[2]) | (a->words[3] ^ b->words[3]));
}

ADDRESS_INLINE struct address address_of_slot4(__u32 slot, __u32 end)
{
	return address_from_ipv4(NET32(SANDBOX_NET4 + slot * 4 + end));
}

ADDRESS_INLINE struct address address_of_slot6(__u32 slot, __u32 end)
{
	return (struct address){ .words = { NET32(SANDBOX_NET6), NET32(slot), 0, NET32(end) } };
}

ADDRESS_INLINE struct address address_of_door(enum door_kind kind)
{
	return address_from_ipv4(NET32(DOOR_NET4 + kind));
}

ADDRESS_INLINE int address_is_service(const struct address *address)
{
	return (address->words[3] & NET32(0xff000000u)) == NET32(SERVICE_NET4) &&
	       address_is_ipv4(address);
}

ADDRESS_INLINE int address_is_broker_door(const struct address *address)
{
	return (address->words[3] & NET32(~3u)) == NET32(DOOR_NET4) && address_is_ipv4(address);
}

ADDRESS_INLINE int address_is_door(const struct address *address)
{
	return address_is_broker_door(address) || address_is_service(address);
}

struct mac {
	__u8 bytes[6];
} __attribute__((aligned(2)));

ADDRESS_INLINE struct mac mac_of_slot(__u32 slot, __u32 end)
{
	return (struct mac){ { 0x02, 0xcc, 0x1a, slot >> 8, slot & 0xff, end } };
}

#define IPV4_IN(ip, network, bits) (((ip) ^ (network)) >> (32 - (bits)) == 0)

ADDRESS_INLINE enum address_class address_classify_ipv4(__u32 ip)
{
	if (IPV4_IN(ip, 0, 8) || IPV4_IN(ip, 0x7f000000u, 8) || IPV4_IN(ip, 0xe0000000u, 3) ||
	    IPV4_IN(ip, SANDBOX_NET4, 18) || IPV4_IN(ip, DOOR_NET4, 30))
		return ADDRESS_NEVER;
	/* Link-local, IETF assignments (Oracle's metadata), Alibaba's metadata, Azure's wire
	 * server. */
	if (IPV4_IN(ip, 0xa9fe0000u, 16) || IPV4_IN(ip, 0xc0000000u, 24) || ip == 0x646464c8u ||
	    ip == 0xa83f8110u)
		return ADDRESS_GUARDED;
	if (IPV4_IN(ip, 0x0a000000u, 8) || IPV4_IN(ip, 0xac100000u, 12) ||
	    IPV4_IN(ip, 0xc0a80000u, 16) || IPV4_IN(ip, 0x64400000u, 10))
		return ADDRESS_PRIVATE;
	return ADDRESS_PUBLIC;
}

ADDRESS_INLINE enum address_class address_classify(const struct address *address)
{
	__u32 first = NET32(address->words[0]), second = NET32(address->words[1]);

	/* NAT64 and 6to4 lead to the IPv4 address inside them. */
	if (address_is_ipv4(address) || (first == 0x0064ff9bu && !second && !address->words[2]))
		return address_classify_ipv4(NET32(address->words[3]));
	if (first >> 16 == 0x2002)
		return address_classify_ipv4(first << 16 | second >> 16);
	if (first == SANDBOX_NET6)
		return ADDRESS_NEVER;
	/* The metadata services of AWS and Google. */
	if (first == 0xfd000ec2u || first == 0xfd2000ceu)
		return ADDRESS_GUARDED;
	/* Unique local, the old site-local range, and NAT64 for local use. */
	if (first >> 25 == 0xfc >> 1 || first >> 22 == 0xfec0 >> 6 ||
	    (first == 0x0064ff9bu && second >> 16 == 1))
		return ADDRESS_PRIVATE;
	return first >> 29 == 1 ? ADDRESS_PUBLIC : ADDRESS_NEVER;
}
