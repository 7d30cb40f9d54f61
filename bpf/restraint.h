/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What may stop a flow that a rule allows: narrowed egress, and upload budgets. */
#pragma once

#include "bpf/flow.h"
#include "bpf/match.h"

/* A flow with such a reason has only its handshake allowed so far. */
static __always_inline bool needs_checking(enum reason reason)
{
	return reason == REASON_NO_HELLO || reason == REASON_NO_TUNNEL ||
	       reason == REASON_UNFINISHED_HELLO;
}

/*
 * The scope of the name that the flow has been seen to be for, or SCOPE_OPEN. Linux 6.1 takes no
 * key from the arguments of a global function, so those are given this.
 */
static __always_inline __u32 flow_scope(struct sandbox *sandbox, const struct flow *flow)
{
	if (flow->via == VIA_PROXY)
		return flow->tunnel.allowed ? match_name(sandbox, &flow->far.name) : SCOPE_OPEN;
	return flow->name_allowed ? match_name(sandbox, &flow->hello.name) : SCOPE_OPEN;
}

/* Whether a rule with `stays_open` covers the flow, or may turn out to. */
__noinline int flow_stays_open(struct sandbox *sandbox, const struct flow *flow, __u32 scope)
{
	const __u32 tunnel = TARGET_TUNNEL | TARGET_STAYS_OPEN;
	__u32 kind = TARGET_STAYS_OPEN;

	if (!sandbox || !flow || flow->action != ACTION_ALLOW)
		return false;
	/* The kubelet would kill a pod that fails its probes. */
	if (via_is_inbound(flow->via))
		return flow->reason == REASON_PROBE;
	if (flow->via == VIA_PROXY && !flow->tunnel.allowed)
		return match_scope(sandbox, &flow->key, SCOPE_PROXY, kind, 0) != NO_RULE;
	if (flow->via == VIA_PROXY)
		return match_target(sandbox, scope, flow->far.port, tunnel) != NO_RULE ||
		       (flow->tunnel.wants_tls && match_target(sandbox, scope, flow->far.port,
		                                               tunnel | TARGET_TLS) != NO_RULE);

	if (flow->key.protocol == IPPROTO_UDP)
		kind |= TARGET_UDP;
	if (match_scope(sandbox, &flow->key, SCOPE_OPEN, kind, 0) != NO_RULE)
		return true;
	if (!flow->name_allowed && needs_checking(flow->reason))
		scope = SCOPE_ANY_NAME;
	return scope != SCOPE_OPEN && match_scope(sandbox, &flow->key, scope, kind, 0) != NO_RULE;
}

static __always_inline __u32 meters_in(void *trie, const struct target_key *key, bool unread)
{
	const struct metered *found = trie ? bpf_map_lookup_elem(trie, key) : NULL;

	return found ? found->always | (unread ? found->if_unread : 0) : 0;
}

/* Bit N: the flow counts against meter N. */
__noinline __u32 meters_of(struct sandbox *sandbox, const struct flow *flow, __u32 scope)
{
	struct target_key key = { .prefix_bits = TARGET_FIXED_BITS + ADDRESS_BITS,
		                  .scope = scope,
		                  .kind = TARGET_METERED };
	__u8 digest[POLICY_DIGEST_SIZE] __attribute__((aligned(8)));
	__u32 meters, slot;
	void *targets;
	bool unread;

	if (!sandbox || !flow || via_is_inbound(flow->via))
		return 0;
	__builtin_memcpy(digest, sandbox->policy, sizeof(digest));
	slot = sandbox->slot;
	targets = bpf_map_lookup_elem(&policy_targets, digest);
	meters = key.scope == SCOPE_OPEN ? 0 : meters_in(targets, &key, false);

	unread = flow->via == VIA_PROXY || flow->action == ACTION_AUDIT ||
	         (!flow->name_allowed && !needs_checking(flow->reason));
	key.scope = SCOPE_OPEN;
	key.kind |= address_is_ipv4(&flow->key.remote) ? TARGET_IPV4 : 0;
	key.address = flow->key.remote;
	return meters | meters_in(targets, &key, unread) |
	       meters_in(bpf_map_lookup_elem(&grants, &slot), &key, unread);
}

static __always_inline __u32 flow_meters(struct sandbox *sandbox, const struct flow *flow)
{
	return sandbox->meter_count ? meters_of(sandbox, flow, flow_scope(sandbox, flow)) : 0;
}

/*
 * Bytes sent again are free, up to a point: raw frames could fill them with anything, for a
 * receiver that reads the wire.
 */
static __always_inline bool meter_take(struct upload_meter *meter, __u64 fresh, __u64 again)
{
	if (again &&
	    __sync_add_and_fetch(&meter->resent, again) > meter->limit + RESENT_BYTES_SLACK)
		fresh += again;
	if (!fresh)
		return true;
	if (meter->spent)
		return false;
	if (__sync_add_and_fetch(&meter->used, fresh) <= meter->limit)
		return true;
	__sync_fetch_and_sub(&meter->used, fresh);
	meter->spent = 1;
	return false;
}

__noinline __u32 meter_charge(struct sandbox *sandbox, __u32 index, __u32 fresh, __u32 again)
{
	struct upload_meter *meter;

	if (!sandbox)
		return ACTION_DENY;
	meter = &sandbox->meters[index % METERS_MAX];
	if (fresh || again ? meter_take(meter, fresh, again) : !meter->spent)
		return ACTION_ALLOW;
	if (meter->narrows)
		sandbox->narrowed = 1;
	return meter->action;
}

_Static_assert(!ACTION_ALLOW && (ACTION_DENY | ACTION_KILL) == ACTION_KILL, "the strictest wins");

/* ACTION_ALLOW if all these meters have room for the bytes or, with no bytes, none is spent. */
__noinline __u32 meters_charge(struct sandbox *sandbox, __u32 meters, __u32 fresh, __u32 again)
{
	__u32 action = ACTION_ALLOW;

	for (__u32 i = 0; i < METERS_MAX && meters; i++, meters >>= 1)
		if (meters & 1)
			action |= meter_charge(sandbox, i, fresh, again);
	return action;
}

/* Moves the flow's mark past the packet, and returns by how much. A gap counts before it fills. */
__noinline __u32 flow_advance_mark(struct flow *flow, __u32 end)
{
	for (int tries = 0; flow && tries < 4; tries++) {
		__u32 mark = *(volatile __u32 *)&flow->metered_end;

		if ((__s32)(end - mark) <= 0)
			break;
		if (__sync_val_compare_and_swap(&flow->metered_end, mark, end) == mark)
			return end - mark;
	}
	return 0;
}

/* Once for each flow and policy, and for each packet while the flow's name may yet come. */
static __always_inline __u32 flow_learn_terms(struct sandbox *sandbox, struct flow *flow,
                                              __u32 packet_start)
{
	__u32 meters = flow_meters(sandbox, flow), added = meters & ~flow->meters;

	if (flow->phase == FLOW_OPEN && !flow->meters)
		flow->metered_end = packet_start;
	flow->meters = meters;
	if (flow->phase == FLOW_OPEN) {
		flow->epoch = sandbox->epoch;
		return ACTION_ALLOW;
	}
	/* What went out before the name was known was for that name too. */
	return meters_charge(sandbox, added, flow->metered_end, 0);
}

/* Counts a packet that is about to leave. Anything but ACTION_ALLOW means that it must not. */
static __always_inline __u32 flow_charge(struct sandbox *sandbox, struct flow *flow,
                                         const struct packet *packet)
{
	__u32 action = ACTION_ALLOW, start, fresh;

	start = packet->sequence + !!(packet->tcp_flags & TCP_SYN) - flow->client_start;
	if (flow->epoch != sandbox->epoch)
		action = flow_learn_terms(sandbox, flow, start);
	if (action != ACTION_ALLOW || !packet->payload_size)
		return action;
	fresh = flow->key.protocol == IPPROTO_TCP
	                ? flow_advance_mark(flow, start + packet->payload_size)
	                : packet->payload_size;
	return meters_charge(sandbox, flow->meters, fresh,
	                     fresh < packet->payload_size ? packet->payload_size - fresh : 0);
}

static __always_inline bool flow_is_closed_off(struct sandbox *sandbox, struct flow *flow)
{
	if (!sandbox->narrowed || flow->open_epoch == sandbox->epoch + 1)
		return false;
	if (!flow_stays_open(sandbox, flow, flow_scope(sandbox, flow)))
		return true;
	if (flow->phase == FLOW_OPEN)
		flow->open_epoch = sandbox->epoch + 1;
	return false;
}

/* For a flow whose name has just been allowed, before its hello counts as finished. */
static __always_inline enum reason flow_obstacle(struct sandbox *sandbox, struct flow *flow)
{
	if (flow_is_closed_off(sandbox, flow))
		return REASON_NARROWED;
	return meters_charge(sandbox, flow_meters(sandbox, flow), 0, 0) ? REASON_UPLOAD_BUDGET
	                                                                : REASON_NONE;
}

/* All that the fast path pays for this file. */
static __always_inline bool flow_is_restrained(const struct sandbox *sandbox,
                                               const struct flow *flow)
{
	return sandbox->narrowed | flow->meters | (flow->epoch ^ sandbox->epoch);
}
