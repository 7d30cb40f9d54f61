/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Holding a flow to a proxy to one allowed CONNECT at a time. bpf/tls.h keeps the client's bytes in
 * order and unchanged, and takes over once the proxy has opened the tunnel.
 */
#pragma once

#include "bpf/connect.h"
#include "bpf/flow.h"
#include "bpf/match.h"

#define HTTP_SWITCHING_PROTOCOLS 101

static __always_inline bool tunnel_is_pending(const struct flow *flow)
{
	return flow->via == VIA_PROXY && flow->tunnel.stage != TUNNEL_OPEN;
}

/* Takes the client's next byte. Returns what stops its packet, if anything does. */
__noinline __u32 tunnel_feed(struct flow *flow, __u32 byte)
{
	struct tunnel *tunnel;

	if (!flow)
		return CHECK_NOT_NOW;
	tunnel = &flow->tunnel;
	switch (tunnel->stage) {
	case TUNNEL_WAITING:
		return REASON_BAD_CONNECT;
	case TUNNEL_REFUSING:
		return CHECK_NOT_NOW;
	case TUNNEL_LOST:
		return CHECK_TOO_LATE;
	case TUNNEL_REFUSED:
		flow->far = (struct far_end){};
		*tunnel = (struct tunnel){ .answer_offset = tunnel->answer_offset };
		break;
	default:
		break;
	}

	request_step(&tunnel->head, &flow->far, byte);
	flow->hello.start = ++flow->hello.offset;
	switch (tunnel->head.error) {
	case HEAD_NOT_CONNECT:
		return REASON_NOT_CONNECT;
	case HEAD_MALFORMED:
		return REASON_BAD_CONNECT;
	case HEAD_ADDRESS:
		return REASON_ADDRESS_TARGET;
	default:
		break;
	}
	if (tunnel->head.field == HEAD_DONE) {
		tunnel->head = (struct head_parser){};
		tunnel->stage = TUNNEL_WAITING;
	}
	return REASON_NONE;
}

/* The target is judged as soon as it is whole, before the proxy has the end of that line. */
static __always_inline __u32 tunnel_judge(struct sandbox *sandbox, struct flow *flow)
{
	__u32 scope, rule;

	if (!flow->far.port || flow->tunnel.allowed)
		return REASON_NONE;

	scope = match_name(sandbox, &flow->far.name);
	rule = match_target(sandbox, scope, flow->far.port, TARGET_TUNNEL);
	if (rule == NO_RULE) {
		rule = match_target(sandbox, scope, flow->far.port, TARGET_TUNNEL | TARGET_TLS);
		flow->tunnel.wants_tls = rule != NO_RULE;
	}
	flow->rule = rule;
	if (scope == SCOPE_IGNORED)
		return REASON_IGNORED;
	if (rule == NO_RULE && sandbox->settings.egress_action != ACTION_AUDIT)
		return REASON_UNLISTED_TARGET;
	flow->action = rule == NO_RULE ? ACTION_AUDIT : ACTION_ALLOW;
	flow->reason = rule == NO_RULE ? REASON_UNLISTED_TARGET : REASON_NO_TUNNEL;
	flow->tunnel.allowed = 1;
	return REASON_NONE;
}

/* A proxy might take the end of the stream for the end of a target that was never judged. */
static __always_inline __u32 tunnel_check_fin(const struct flow *flow, const struct packet *packet)
{
	if (!tunnel_is_pending(flow) || !(packet->tcp_flags & TCP_FIN))
		return REASON_NONE;
	if (packet->sequence + packet->payload_size - flow->client_start > flow->hello.offset)
		return CHECK_NOT_NOW;
	return flow->hello.offset && !flow->tunnel.allowed ? CHECK_TOO_LATE : REASON_NONE;
}

__noinline int tunnel_names_agree(const struct flow *flow)
{
	__u8 difference = 0;

	if (!flow)
		return false;
	for (int i = 0; i < NAME_SIZE; i++)
		difference |= flow->far.name.name[i] ^ flow->hello.name.name[i];
	return !difference;
}

static __always_inline enum tunnel_stage tunnel_stage_after_head(struct tunnel *tunnel)
{
	struct head_parser *head = &tunnel->head;

	if (head->status / 100 == 2)
		return TUNNEL_OPEN;
	if (head->status / 100 == 1 && head->status != HTTP_SWITCHING_PROTOCOLS) {
		*head = (struct head_parser){};
		return TUNNEL_WAITING;
	}
	if (!answer_has_length(head))
		return TUNNEL_LOST;
	return head->number ? TUNNEL_REFUSING : TUNNEL_REFUSED;
}

/* `byte` is the proxy's next, and the first of `available`. A body may echo the request. */
__noinline int tunnel_hear(struct tunnel *tunnel, __u32 byte, __u32 available)
{
	if (!tunnel)
		return 0;
	if (tunnel->stage == TUNNEL_REFUSING) {
		__u32 taken = available < tunnel->head.number ? available : tunnel->head.number;

		tunnel->answer_offset += taken;
		tunnel->head.number -= taken;
		if (!tunnel->head.number)
			tunnel->stage = TUNNEL_REFUSED;
		return 0;
	}
	if (tunnel->stage != TUNNEL_WAITING || !tunnel->allowed) {
		tunnel->stage = TUNNEL_LOST;
		return 0;
	}
	tunnel->answer_offset++;
	answer_step(&tunnel->head, byte);
	if (tunnel->head.error)
		tunnel->stage = TUNNEL_LOST;
	else if (tunnel->head.field == HEAD_DONE)
		tunnel->stage = tunnel_stage_after_head(tunnel);
	return 0;
}

struct answer_walk {
	struct __sk_buff *skb;
	const struct packet *packet;
	struct flow *flow;
};

static long answer_walk_step(__u32 step __attribute__((unused)), struct answer_walk *walk)
{
	const struct packet *packet = walk->packet;
	struct tunnel *tunnel = &walk->flow->tunnel;
	__u32 at = tunnel->answer_offset - (packet->sequence - walk->flow->server_start);
	__u8 byte;

	if (at >= packet->payload_size || tunnel->stage >= TUNNEL_OPEN)
		return 1;
	if (bpf_skb_load_bytes(walk->skb, packet->payload_offset + at, &byte, 1))
		return 1;
	return tunnel_hear(tunnel, byte, packet->payload_size - at);
}

/* Reads the proxy's answer. False if the packet must be sent again. */
static __always_inline bool tunnel_watch_proxy(struct filter *filter, struct flow *flow)
{
	const struct packet *packet = &filter->scratch->packet;
	struct answer_walk walk = { filter->skb, packet, flow };
	struct tunnel *tunnel = &flow->tunnel;

	if (!packet->payload_size || tunnel->stage >= TUNNEL_OPEN)
		return true;
	if ((__s32)(packet->sequence - flow->server_start - tunnel->answer_offset) > 0 ||
	    !flow_lock(flow, &packet->key))
		return false;
	bpf_loop(packet->payload_size, answer_walk_step, &walk, 0);
	if (tunnel->stage == TUNNEL_OPEN && flow->reason == REASON_NO_TUNNEL)
		flow->reason = tunnel->wants_tls ? REASON_NO_HELLO : REASON_RULE;
	flow_unlock(flow);
	return true;
}

/* For a tunnel that may carry anything: whether the proxy has the request that it answered. */
static __always_inline bool tunnel_settled(const struct flow *flow)
{
	return flow->tunnel.stage == TUNNEL_OPEN && !flow->tunnel.wants_tls &&
	       flow->acknowledged >= flow->hello.start;
}
