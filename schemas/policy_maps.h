/* SPDX-License-Identifier: Apache-2.0 OR BSD-2-Clause OR GPL-2.0-only */
/*
 * The maps that a policy compiles into. One digest always gives the same bytes, so sandboxes with
 * one digest share them.
 *
 * A new flow to (protocol, address, port) is looked up like this:
 *
 *  1. ADDRESS_NEVER matches nothing, except that a door matches a value with TARGET_DOOR.
 *  2. For TCP, in SCOPE_PROXY. A match lets the handshake through; the CONNECT's name then gives a
 *     scope through the names map, and its port must match there as TARGET_TUNNEL, with no address.
 *  3. In SCOPE_OPEN. A match passes the flow with any payload.
 *  4. For TCP, in SCOPE_ANY_NAME. A match lets the handshake through; the ClientHello's name then
 *     gives a scope through the names map, and the flow must match in that scope too.
 *  5. For TCP, in SCOPE_ELSEWHERE. A match is denied, and is no violation.
 *
 * Within a scope, port blocks are tried from the narrowest to the widest. For each, the policy's
 * trie is tried before the sandbox's grants, and a trie gives its longest prefix. An
 * ADDRESS_GUARDED address, or one of the host's own, only counts as matched by a value with
 * TARGET_EXACT.
 */
#pragma once

#include "schemas/address.h"

#define POLICY_MAPS_VERSION 1
#define POLICY_DIGEST_SIZE 32
#define NAME_SIZE 256

/* What a sandbox has taken in. With both, it is tainted. */
#define LABEL_PRIVATE 0x1
#define LABEL_UNTRUSTED 0x2
#define LABELS_BOTH (LABEL_PRIVATE | LABEL_UNTRUSTED)

enum scope {
	SCOPE_OPEN,       /* address rules, and name rules with `tls: false` */
	SCOPE_ANY_NAME,   /* what any TLS name rule covers */
	SCOPE_FIRST_NAME, /* and one for each name from here on */
};

#define SCOPE_PROXY 0xfffffffeu   /* what the rules with `proxy: true` cover */
#define SCOPE_IGNORED 0xfffffffdu /* of an ignored name, in a policy with a proxy; it is empty */
/*
 * A name that is brokered on some ports and has SSH on others resolves to the door and to its host,
 * and a client tries each in turn. These are the ports of the one at the address of the other.
 */
#define SCOPE_ELSEWHERE 0xfffffffcu

/* Key of the names hash; the value is the name's scope, a __u32. Lower case, zero-padded. */
struct name_key {
	char name[NAME_SIZE];
} __attribute__((aligned(4))); /* or BPF copies it byte by byte */

/*
 * Key of the targets trie and of a sandbox's grants trie, which holds the addresses that its
 * resolver handed out. A trie matches a prefix in one dimension only, so a port range is cut into
 * aligned blocks of 2^block_bits ports, and everything before the address is matched exactly.
 */
struct target_key {
	__u32 prefix_bits; /* TARGET_FIXED_BITS + the prefix of the 128-bit address */
	__u32 scope;
	__u16 first_port; /* of the block */
	__u8 block_bits;  /* 0 to 16 */
	__u8 kind;        /* TARGET_UDP | TARGET_IPV4; so ::/0 covers no mapped IPv4 address */
	struct address address;
};

#define TARGET_FIXED_BITS 64
#define TARGET_UDP 0x1
#define TARGET_IPV4 0x2
#define TARGET_TUNNEL 0x4 /* a port of a name's behind a proxy */
#define TARGET_TLS 0x8    /* with TARGET_TUNNEL: a hello with that name must follow */
#define TARGET_STAYS_OPEN                                                      \
	0x10 /* a copy of each entry that still counts once egress is narrowed \
	      */
/* With no port, and a struct metered for its value: of an address in SCOPE_OPEN, or of a name. */
#define TARGET_METERED 0x20
/*
 * With one label in place of the port: of a name in its scope, of an address in SCOPE_OPEN, and in
 * SCOPE_ANY_NAME of an address for the flows that show no name.
 */
#define TARGET_LABELLED 0x40

struct target {
	__u32 rule; /* index into the policy's egress rules */
	__u32 flags;
};

#define TARGET_EXACT 0x1 /* an address rule, with no name, for this single address */
#define TARGET_DOOR 0x2

#define METERS_MAX 32

/* Bit N stands for the policy's upload budget N. */
struct metered {
	__u32 always;
	__u32 if_unread; /* for a flow that shows no name at that address */
};

enum action {
	ACTION_ALLOW,
	ACTION_AUDIT, /* passes, and is logged as a violation */
	ACTION_DENY,
	ACTION_KILL,
};

struct policy_settings {
	__u32 block_sizes;     /* bit N: some rule has a port block with block_bits N */
	__u32 egress_action;   /* enum action, for a flow that matches nothing */
	__u64 socket_families; /* bit N: address family N may be used */
};
