/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Looking a destination up in the policy, in the order that schemas/policy_maps.h lays down. */
#pragma once

#include "bpf/kernel_types.h"
#include "bpf/packet.h"

#define POLICIES_MAX (2 * SANDBOX_SLOTS)
#define LOOPBACK_IFINDEX 1

/* A map that all sandboxes with one policy share, found by its digest. */
#define PER_POLICY(name, inner)                          \
	struct {                                         \
		__uint(type, BPF_MAP_TYPE_HASH_OF_MAPS); \
		__uint(map_flags, BPF_F_NO_PREALLOC);    \
		__uint(max_entries, POLICIES_MAX);       \
		__uint(pinning, LIBBPF_PIN_BY_NAME);     \
		__uint(key_size, POLICY_DIGEST_SIZE);    \
		__array(values, inner);                  \
	} name SEC(".maps")

INNER_MAP(target_trie, BPF_MAP_TYPE_LPM_TRIE, struct target_key, struct target, 1);
INNER_MAP(name_table, BPF_MAP_TYPE_HASH, struct name_key, __u32, 1);
PER_POLICY(policy_targets, struct target_trie);
PER_POLICY(policy_names, struct name_table);
PER_SANDBOX(grants, struct target_trie);

struct match {
	struct target_key key;
	struct target found;
	__u32 required_flags;
	__u32 port;
	__u32 block_sizes;
	void *targets;
	void *grants;
};

static __always_inline bool match_in(struct match *match, void *trie)
{
	const struct target *target = bpf_map_lookup_elem(trie, &match->key);

	if (!target || (target->flags & match->required_flags) != match->required_flags)
		return false;
	match->found = *target;
	return true;
}

static long match_block(__u32 block_bits, struct match *match)
{
	if (!(match->block_sizes >> block_bits & 1))
		return 0;
	match->key.block_bits = block_bits;
	match->key.first_port = match->port >> block_bits << block_bits;
	return match_in(match, match->targets) || match_in(match, match->grants);
}

static __always_inline __u32 match_port(struct sandbox *sandbox, struct match *match)
{
	__u8 digest[POLICY_DIGEST_SIZE] __attribute__((aligned(8)));
	__u32 slot = sandbox->slot;

	__builtin_memcpy(digest, sandbox->policy, sizeof(digest));
	match->targets = bpf_map_lookup_elem(&policy_targets, digest);
	match->grants = bpf_map_lookup_elem(&grants, &slot);
	if (!match->targets || !match->grants)
		return NO_RULE;

	match->found.rule = NO_RULE;
	match->key.prefix_bits = TARGET_FIXED_BITS + ADDRESS_BITS;
	match->block_sizes = sandbox->settings.block_sizes;
	bpf_loop(17, match_block, match, 0);
	return match->found.rule | sandbox->policy_tag;
}

/*
 * The rule in `scope` that covers the packet's destination, or NO_RULE. This and the other global
 * functions are verified once, not once for each caller.
 */
__noinline __u32 match_scope(struct sandbox *sandbox, const struct flow_key *destination,
                             __u32 scope, __u32 kind, __u32 required_flags)
{
	struct match match = { .required_flags = required_flags };
	enum address_class class;

	if (!sandbox || !destination)
		return NO_RULE;
	class = address_classify(&destination->remote);
	if (address_is_door(&destination->remote))
		match.required_flags |= TARGET_DOOR;
	else if (class == ADDRESS_NEVER)
		return NO_RULE;
	if (class == ADDRESS_GUARDED)
		match.required_flags |= TARGET_EXACT;

	match.key.scope = scope;
	match.key.kind = kind | (address_is_ipv4(&destination->remote) ? TARGET_IPV4 : 0);
	match.key.address = destination->remote;
	match.port = destination->remote_port;
	return match_port(sandbox, &match);
}

/* The rule that allows a port behind a proxy to the name with that scope, or NO_RULE. */
__noinline __u32 match_target(struct sandbox *sandbox, __u32 scope, __u32 port, __u32 kind)
{
	struct match match = { .key.scope = scope, .key.kind = kind, .port = port };

	return sandbox ? match_port(sandbox, &match) : NO_RULE;
}

/* The name's scope, or SCOPE_OPEN if it has none. */
static __always_inline __u32 match_name(struct sandbox *sandbox, const struct name_key *name)
{
	void *names = bpf_map_lookup_elem(&policy_names, sandbox->policy);
	const __u32 *scope = names ? bpf_map_lookup_elem(names, name) : NULL;

	return scope ? *scope : SCOPE_OPEN;
}

static __always_inline __u32 match_server_name(struct sandbox *sandbox, struct flow *flow)
{
	__u32 scope = match_name(sandbox, &flow->hello.name);

	return scope == SCOPE_OPEN ? NO_RULE : match_scope(sandbox, &flow->key, scope, 0, 0);
}

/* What a flow to there gets if no rule allows it. */
__noinline __u32 violation_action(struct sandbox *sandbox, const struct flow_key *destination)
{
	struct target_key key = { .prefix_bits = TARGET_FIXED_BITS + ADDRESS_BITS,
		                  .scope = SCOPE_FORGIVEN };
	void *trie;

	if (!sandbox || !destination)
		return ACTION_DENY;
	if (sandbox->settings.egress_action != ACTION_KILL ||
	    bpf_ktime_get_ns() >= sandbox->grace_ends_ns)
		return sandbox->settings.egress_action;
	key.address = destination->remote;
	trie = bpf_map_lookup_elem(&grants, &(__u32){ sandbox->slot });
	return trie && bpf_map_lookup_elem(trie, &key) ? ACTION_DENY : ACTION_KILL;
}

/* These are translated before they are routed, and IPVS makes them the host's own. */
static __always_inline bool is_service_address(const struct pod_link *pod,
                                               const struct address *address)
{
	for (__u32 i = 0; i < POD_SERVICE_RANGES_MAX && i < pod->service_count; i++) {
		__u32 differs = 0;

		for (int word = 0; word < 4; word++)
			differs |= (address->words[word] & pod->services[i].mask.words[word]) ^
			           pod->services[i].network.words[word];
		if (!differs)
			return true;
	}
	return false;
}

/* False for the host's own addresses, which only the routing table knows, and without a route. */
__noinline int host_would_forward(struct __sk_buff *skb, const struct sandbox *sandbox,
                                  const struct packet *packet)
{
	struct bpf_fib_lookup route = {};
	long result;

	if (!sandbox || !packet)
		return false;
	if (is_service_address(&sandbox->pod_link, &packet->key.remote))
		return true;
	route.ifindex = sandbox->pod_link.router_ifindex ?: skb->ifindex;
	route.l4_protocol = packet->key.protocol;
	route.sport = bpf_htons(packet->key.local_port);
	route.dport = bpf_htons(packet->key.remote_port);
	route.tot_len = 64; /* keeps the MTU out of it */
	if (packet->ipv6) {
		route.family = AF_INET6;
		__builtin_memcpy(route.ipv6_src, &packet->local, sizeof(route.ipv6_src));
		__builtin_memcpy(route.ipv6_dst, &packet->key.remote, sizeof(route.ipv6_dst));
	} else {
		route.family = AF_INET;
		route.ipv4_src = packet->local.words[3];
		route.ipv4_dst = packet->key.remote.words[3];
	}
	result = bpf_fib_lookup(skb, &route, sizeof(route), 0);
	/* The helper wants IPv6's per-interface switch, which agent/net sets on loopback alone. */
	if (result == BPF_FIB_LKUP_RET_FWD_DISABLED && packet->ipv6) {
		route.ifindex = LOOPBACK_IFINDEX;
		result = bpf_fib_lookup(skb, &route, sizeof(route), 0);
	}
	return result == BPF_FIB_LKUP_RET_SUCCESS || result == BPF_FIB_LKUP_RET_NO_NEIGH ||
	       result == BPF_FIB_LKUP_RET_UNSUPP_LWT;
}
