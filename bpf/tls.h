/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Holding a flow that was allowed by name to that name, until it can take the fast path.
 *
 * The filter and the server must read the same stream. So nothing but a SYN passes until the server
 * has answered that very SYN, bytes pass only in order, and bytes sent again must be the same
 * bytes: the first copy may have been made to die on the way.
 */
#pragma once

#include "bpf/hello.h"
#include "bpf/restraint.h"
#include "bpf/tunnel.h"

#define SERVER_RANDOM_OFFSET 11
#define TLS_ALERT_RECORD_SIZE 7
#define SYN_COOKIE_SLACK 8

/* The walk over one segment. scratch->cursor and scratch->end are offsets in the stream. */
struct segment_walk {
	struct __sk_buff *skb;
	struct scratch *scratch;
	struct flow *flow;
	void *chunks;
	struct hello_chunk *chunk;
	struct hello_chunk_key key;
};

/* 1 <= *size <= limit, put so that the verifier of Linux 6.1 learns the lower bound too. */
static __always_inline bool size_is_within(__u64 *size, __u64 limit)
{
	__u64 last = *size - 1;

	barrier_var(last);
	if (last >= limit)
		return false;
	barrier_var(last);
	*size = last + 1;
	return true;
}

__noinline int hello_feed(struct hello_parser *parser, __u32 byte, __u32 available)
{
	if (parser)
		hello_step(parser, byte, available);
	return 0;
}

static long piece_parse(__u32 step __attribute__((unused)), struct segment_walk *walk)
{
	struct hello_parser *parser = &walk->flow->hello;
	__u32 offset = parser->offset, end = walk->scratch->cursor;
	__u8 byte = walk->chunk->bytes[offset % HELLO_CHUNK_SIZE];

	if (offset >= end || parser->error || walk->scratch->problem)
		return 1;
	if (tunnel_is_pending(walk->flow))
		walk->scratch->problem = tunnel_feed(walk->flow, byte);
	else
		hello_feed(parser, byte, end - offset);
	return 0;
}

static long piece_compare(__u32 index, struct segment_walk *walk)
{
	struct scratch *scratch = walk->scratch;
	__u64 sent = index, kept = scratch->cursor + index;

	barrier_var(sent);
	barrier_var(kept);
	if (scratch->bytes[sent % HELLO_PIECE_SIZE] == walk->chunk->bytes[kept % HELLO_CHUNK_SIZE])
		return 0;
	scratch->problem = REASON_CHANGED_BYTES;
	return 1;
}

static __always_inline struct hello_chunk *chunk_get(struct segment_walk *walk)
{
	struct hello_chunk *chunk;

	walk->key.index = walk->scratch->cursor / HELLO_CHUNK_SIZE;
	chunk = bpf_map_lookup_elem(walk->chunks, &walk->key);
	if (chunk)
		return chunk;
	bpf_map_update_elem(walk->chunks, &walk->key, &zeroed.chunk, BPF_NOEXIST);
	return bpf_map_lookup_elem(walk->chunks, &walk->key);
}

/* Takes the next piece of the segment: within one chunk, and all old or all new. */
static long segment_step(__u32 step __attribute__((unused)), struct segment_walk *outer)
{
	struct segment_walk walk = *outer;
	struct scratch *scratch = walk.scratch;
	__u32 cursor = scratch->cursor, checked = walk.flow->hello.offset;
	__u32 source = scratch->packet.payload_offset + scratch->packet.payload_size -
	               (scratch->end - cursor);
	bool old = cursor < checked;
	__u64 size = (old && checked < scratch->end ? checked : scratch->end) - cursor;

	if (size > HELLO_PIECE_SIZE - cursor % HELLO_PIECE_SIZE)
		size = HELLO_PIECE_SIZE - cursor % HELLO_PIECE_SIZE;
	if (!size_is_within(&size, HELLO_PIECE_SIZE))
		return 1;
	walk.chunk = chunk_get(&walk);
	if (!walk.chunk)
		return 1;

	if (old) {
		if (bpf_skb_load_bytes(walk.skb, source, scratch->bytes, size))
			return 1;
		bpf_loop(size, piece_compare, &walk, 0);
		scratch->cursor += size;
	} else {
		if (bpf_skb_load_bytes(walk.skb, source,
		                       &walk.chunk->bytes[cursor % HELLO_CHUNK_SIZE], size))
			return 1;
		scratch->cursor += size;
		bpf_loop(size, piece_parse, &walk, 0);
	}
	return scratch->problem || walk.flow->hello.error;
}

static __always_inline __u32 tls_read_segment(struct filter *filter, struct flow *flow)
{
	struct scratch *scratch = filter->scratch;
	struct segment_walk walk = {
		.skb = filter->skb,
		.scratch = scratch,
		.flow = flow,
		.chunks = bpf_map_lookup_elem(&hello_chunks, &filter->sandbox->slot),
		.key.flow = flow->key,
	};

	scratch->problem = REASON_NONE;
	scratch->cursor = scratch->packet.sequence - flow->client_start;
	scratch->end = scratch->cursor + scratch->packet.payload_size;
	if (!walk.chunks || scratch->cursor > flow->hello.offset || scratch->end > HELLO_STREAM_MAX)
		return CHECK_NOT_NOW;

	bpf_loop(HELLO_STREAM_MAX / HELLO_PIECE_SIZE + 2, segment_step, &walk, 0);
	switch (flow->hello.error) {
	case HELLO_NOT_TLS:
		return REASON_NOT_TLS;
	case HELLO_MALFORMED:
		return REASON_BAD_HELLO;
	case HELLO_NAMELESS:
		return REASON_NO_NAME;
	default:
		return scratch->problem
		               ?: scratch->cursor == scratch->end ? REASON_NONE
		                                                  : CHECK_NOT_NOW;
	}
}

/* The name is judged as soon as it is whole, which may be segments before the hello is. */
static __always_inline __u32 tls_judge(struct filter *filter, struct flow *flow)
{
	struct sandbox *sandbox = filter->sandbox;
	__u32 size = filter->scratch->packet.payload_size;

	if (flow->via == VIA_PROXY && flow->hello.offset == flow->hello.start)
		return tunnel_judge(sandbox, flow);
	if (flow->hello.name_known && !flow->name_allowed) {
		enum reason obstacle;

		if (flow->via != VIA_PROXY)
			flow->rule = match_server_name(sandbox, flow);
		else if (!tunnel_names_agree(flow))
			return REASON_INNER_NAME;
		if (flow->rule == NO_RULE)
			return REASON_WRONG_NAME;
		flow->name_allowed = 1;
		obstacle = flow_obstacle(sandbox, flow);
		if (obstacle)
			return obstacle;
	}
	if (flow->reason == REASON_RULE)
		return REASON_NONE;

	if (flow->hello.hellos) {
		__sync_fetch_and_sub(&sandbox->unfinished_hello_bytes, flow->unjudged);
		flow->reason = REASON_RULE;
		flow_report(filter, flow, EVENT_FLOW_OPENED, ACTION_ALLOW, REASON_RULE);
		return REASON_NONE;
	}
	flow->reason = REASON_UNFINISHED_HELLO;
	if (__sync_add_and_fetch(&sandbox->unfinished_hello_bytes, size) >
	    UNFINISHED_HELLO_BUDGET) {
		/* Or enough refusals would wrap the count. */
		__sync_fetch_and_sub(&sandbox->unfinished_hello_bytes, size);
		return REASON_HELLO_BUDGET;
	}
	flow->unjudged += size;
	return REASON_NONE;
}

/* Whether the server has all the hellos that it will ever read. */
static __always_inline bool tls_settled(const struct flow *flow)
{
	/* RFC 8446, 4.1.3: a HelloRetryRequest is a ServerHello whose random starts like this. */
	const __u64 retry_random = bpf_cpu_to_be64(0xcf21ad74e59a6111);
	const __u8 *prefix = flow->server_prefix;
	__u64 random;

	/* Some TLS 1.2 servers warn of a name that they do not know, and carry on. */
	if (prefix[0] == TLS_ALERT && prefix[3] == 0 && prefix[4] == 2)
		prefix += TLS_ALERT_RECORD_SIZE;
	if (flow->reason != REASON_RULE || flow->server_prefix_size < SERVER_HELLO_PREFIX ||
	    prefix[0] != TLS_HANDSHAKE || prefix[5] != TLS_SERVER_HELLO ||
	    (prefix[3] << 8 | prefix[4]) < SERVER_HELLO_PREFIX - 5)
		return false;
	__builtin_memcpy(&random, prefix + SERVER_RANDOM_OFFSET, sizeof(random));
	if (random != retry_random)
		return flow->acknowledged >= flow->hello.hello_ends[0];
	return flow->hello.hellos == 2 && flow->acknowledged >= flow->hello.hello_ends[1];
}

/* With the flow locked. Returns REASON_NONE if the packet may pass. */
static __always_inline __u32 tls_check_client(struct filter *filter, struct flow *flow)
{
	const struct packet *packet = &filter->scratch->packet;
	__u32 offset = packet->sequence - flow->client_start;

	if (!packet->payload_size && (packet->tcp_flags & TCP_RST))
		return REASON_NONE;
	/*
	 * With SYN cookies a server answers any number of SYNs, so the acknowledgement must show
	 * that the client goes on with ours. Urgent data is cut out of the server's stream.
	 */
	if (!flow->accepted || (packet->tcp_flags & TCP_URG) ||
	    packet->acknowledgement - flow->server_start > flow->server_end - flow->server_start)
		return CHECK_NOT_NOW;
	/*
	 * A cookie also holds for a sequence number a few bytes off, and the server's stream would
	 * start there. It may even bring back a connection that the server has closed.
	 */
	if (!flow->acknowledged && offset && offset < SYN_COOKIE_SLACK)
		return CHECK_NOT_NOW;
	if (!packet->payload_size)
		return tunnel_check_fin(flow, packet);
	/* The proxy has opened the tunnel, but has yet to acknowledge the request. */
	if (flow->tunnel.stage == TUNNEL_OPEN && !flow->tunnel.wants_tls)
		return CHECK_NOT_NOW;
	if (flow->received.fin_sent)
		return CHECK_TOO_LATE;
	/* gVisor probes a closed window with a junk byte, in place of one that the server has. */
	if (packet->payload_size == 1 && flow->acknowledged && offset + 1 == flow->acknowledged)
		return tunnel_check_fin(flow, packet);
	return tls_read_segment(filter, flow) ?: tls_judge(filter, flow) ?: tunnel_check_fin(flow, packet);
}

/* Keeps the server's first bytes. False if they come out of order, and must be sent again. */
static __always_inline bool tls_keep_server_prefix(struct filter *filter, struct flow *flow)
{
	const struct packet *packet = &filter->scratch->packet;
	__u32 start = packet->sequence - flow->server_start - flow->tunnel.answer_offset;
	__u32 before = -start < packet->payload_size ? -start : 0; /* the end of a proxy's answer */
	__u64 offset = start + before, size = packet->payload_size - before;
	__u32 known = flow->server_prefix_size;

	barrier_var(offset);
	if (offset >= SERVER_HELLO_PREFIX || known >= SERVER_HELLO_PREFIX || !size)
		return true;
	if (offset > known)
		return false;
	if (size > SERVER_HELLO_PREFIX - offset)
		size = SERVER_HELLO_PREFIX - offset;
	if (size_is_within(&size, SERVER_HELLO_PREFIX) &&
	    !bpf_skb_load_bytes(filter->skb, packet->payload_offset + before,
	                        flow->server_prefix + offset, size) &&
	    offset + size > known)
		flow->server_prefix_size = offset + size;
	return true;
}

/* Notes what the server says, for tls_check_client() and tls_settled(). False drops the packet. */
static __always_inline bool tls_watch_server(struct filter *filter, struct flow *flow)
{
	const struct packet *packet = &filter->scratch->packet;
	__u32 acknowledged = packet->acknowledgement - flow->client_start;
	__u32 end = packet->sequence + packet->payload_size + !!(packet->tcp_flags & TCP_FIN);

	if (!(packet->tcp_flags & TCP_ACK))
		return true;
	if (packet->tcp_flags & TCP_SYN) {
		/* Of two answers to a SYN that was sent twice, the client takes the first. */
		if (!acknowledged && !flow->accepted) {
			flow->server_start = flow->server_end = packet->sequence + 1;
			flow->accepted = 1;
		}
		return true;
	}
	if (!flow->accepted)
		return true;
	if ((__s32)(end - flow->server_end) > 0)
		flow->server_end = end;
	if (acknowledged > flow->acknowledged && acknowledged <= flow->hello.offset + 1)
		flow->acknowledged = acknowledged;
	if (flow->via == VIA_PROXY && !tunnel_watch_proxy(filter, flow))
		return false;
	return tunnel_is_pending(flow) || tls_keep_server_prefix(filter, flow);
}
