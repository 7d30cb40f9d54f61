/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The verdict on a flow's first packet, and the last word on any that its rule allows. */
#pragma once

#include "bpf/doors.h"
#include "bpf/reject.h"
#include "bpf/restraint.h"

/* For what `audit` cannot let through. */
static __always_inline enum action blocking_action(struct filter *filter)
{
	return violation_action(filter->sandbox, &filter->scratch->packet.key) == ACTION_KILL
	               ? ACTION_KILL
	               : ACTION_DENY;
}

/* After a kill there is no reply, so that the offender stays in its call until it is gone. */
static __always_inline int refuse(struct filter *filter, enum action action, enum reason reason)
{
	flow_report(filter, NULL, EVENT_FLOW_REFUSED, action, reason);
	return action == ACTION_KILL ? DROP : packet_reject(filter->skb, &filter->scratch->packet);
}

/* The last word on a packet that its rule allows. A flow that is stopped here is over. */
static __noinline int flow_restrain(struct filter *filter, struct flow *flow)
{
	const struct packet *packet = &filter->scratch->packet;
	bool opened = flow->phase == FLOW_OPEN || flow->hello.hellos;
	enum reason reason = REASON_NARROWED;
	enum action action = ACTION_DENY;

	/* The change waits for a new flow, which began before it did. */
	if (flow->phase != FLOW_NEW && *(volatile __u32 *)&filter->sandbox->changing)
		return DROP;
	if (!flow_is_closed_off(filter->sandbox, flow)) {
		action = flow_charge(filter->sandbox, flow, packet);
		reason = REASON_UPLOAD_BUDGET;
	}
	if (action == ACTION_ALLOW)
		return PASS;
	/* One that is still being filled in is this packet's alone. */
	if (flow->phase != FLOW_NEW && !flow_lock(flow, &packet->key))
		return DROP;
	flow_report(filter, flow, opened ? EVENT_FLOW_CLOSED : EVENT_FLOW_REFUSED, action, reason);
	flow_delete(filter, flow);
	return action == ACTION_KILL ? DROP : packet_reject(filter->skb, packet);
}

static __always_inline int flow_create(struct filter *filter, __u32 rule, enum action action,
                                       enum reason reason)
{
	const struct packet *packet = &filter->scratch->packet;
	bool full;
	struct flow *flow = flow_add(filter, &full);

	if (!flow)
		return full ? refuse(filter, ACTION_DENY, REASON_FLOW_LIMIT) : DROP;
	flow->rule = rule;
	flow->action = action;
	flow->reason = reason;
	flow->via = reason == REASON_NO_TUNNEL ? VIA_PROXY : VIA_NOTHING;
	flow->client_start = packet->sequence + 1;
	if (flow_is_restrained(filter->sandbox, flow)) {
		int verdict = flow_restrain(filter, flow);

		if (verdict != PASS)
			return verdict;
	}
	if (!needs_checking(reason))
		flow_report(filter, flow, EVENT_FLOW_OPENED, action, reason);
	flow->sent.bytes = packet->payload_size;
	__sync_lock_test_and_set(&flow->phase, needs_checking(reason) ? FLOW_CHECKING : FLOW_OPEN);
	return PASS;
}

/* Once narrowed, an address that was open to anything may still be open to a name. */
static __always_inline bool only_names_stay_open(struct sandbox *sandbox,
                                                 const struct flow_key *key)
{
	return sandbox->narrowed && key->protocol == IPPROTO_TCP &&
	       match_scope(sandbox, key, SCOPE_OPEN, TARGET_STAYS_OPEN, 0) == NO_RULE &&
	       match_scope(sandbox, key, SCOPE_ANY_NAME, TARGET_STAYS_OPEN, 0) != NO_RULE;
}

/* Decides on the first packet of a flow. */
static __noinline int flow_begin(struct filter *filter)
{
	const struct packet *packet = &filter->scratch->packet;
	struct sandbox *sandbox = filter->sandbox;
	bool tcp = packet->key.protocol == IPPROTO_TCP;
	__u32 kind = tcp ? 0 : TARGET_UDP;
	__u32 rule = match_scope(sandbox, &packet->key, SCOPE_PROXY, kind, 0);
	__u32 scope = rule == NO_RULE ? SCOPE_OPEN : SCOPE_PROXY;
	enum reason reason = rule == NO_RULE ? REASON_RULE : REASON_NO_TUNNEL;
	enum action action = ACTION_ALLOW;

	if (rule == NO_RULE)
		rule = match_scope(sandbox, &packet->key, SCOPE_OPEN, kind, 0);

	if (rule == NO_RULE) {
		if (match_scope(sandbox, &packet->key, SCOPE_ANY_NAME, 0, 0) != NO_RULE) {
			/* Refused without a kill, so that the client falls back to TCP. */
			if (!tcp)
				return refuse(filter, ACTION_DENY, REASON_QUIC);
			reason = REASON_NO_HELLO;
		} else if (match_scope(sandbox, &packet->key, SCOPE_ELSEWHERE, kind, 0) !=
		           NO_RULE) {
			return refuse(filter, ACTION_DENY, REASON_ELSEWHERE);
		} else if (sandbox->settings.egress_action == ACTION_AUDIT &&
		           address_classify(&packet->key.remote) == ADDRESS_PUBLIC) {
			action = ACTION_AUDIT;
			reason = REASON_UNLISTED;
		} else {
			return refuse(filter, blocking_action(filter), REASON_UNLISTED);
		}
	} else if (scope == SCOPE_OPEN && only_names_stay_open(sandbox, &packet->key)) {
		rule = NO_RULE;
		reason = REASON_NO_HELLO;
	}

	/* A straggler of a flow that has ended. */
	if (tcp && (packet->tcp_flags & (TCP_SYN | TCP_ACK | TCP_RST | TCP_FIN)) != TCP_SYN)
		return packet_reject(filter->skb, packet);
	/* Fast Open: the client sends the SYN again without its data. */
	if (needs_checking(reason) && packet->payload_size)
		return DROP;

	if (address_is_door(&packet->key.remote)) {
		if (!door_socket_port(sandbox, &packet->key))
			return refuse(filter, ACTION_DENY, REASON_NOT_FORWARDED);
	} else if (!host_would_forward(filter->skb, sandbox, packet)) {
		rule = match_scope(sandbox, &packet->key, scope, kind, TARGET_EXACT);
		if (rule == NO_RULE)
			return refuse(filter, ACTION_DENY, REASON_NOT_FORWARDED);
	}
	return flow_create(filter, rule, action, reason);
}
