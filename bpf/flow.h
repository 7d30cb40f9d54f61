/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A sandbox's table of flows: counting their bytes, reporting them, and seeing them end. */
#pragma once

#include <linux/errno.h>

#include "bpf/conntrack.h"

INNER_MAP(chunk_table, BPF_MAP_TYPE_HASH, struct hello_chunk_key, struct hello_chunk, 1);
PER_SANDBOX(hello_chunks, struct chunk_table);

#define LOCK_TRIES (1 << 15)
#define SHORT_NAME_SIZE 48

/* Besides a reason, two ways for a packet to stop that are no violation. */
#define CHECK_NOT_NOW REASON_COUNT        /* it cannot be checked yet; TCP will send it again */
#define CHECK_TOO_LATE (REASON_COUNT + 1) /* the server has hung up, or as good as */

/* What a new element starts as. */
static const union {
	struct flow flow;
	struct hello_chunk chunk;
} zeroed;

static __always_inline bool flow_is(const struct flow *flow, const struct flow_key *key)
{
	return address_equal(&flow->key.remote, &key->remote) &&
	       flow->key.remote_port == key->remote_port &&
	       flow->key.local_port == key->local_port && flow->key.protocol == key->protocol;
}

static __always_inline void flow_unlock(struct flow *flow)
{
	__sync_lock_test_and_set(&flow->busy, 0);
}

struct lock_wait {
	struct flow *flow;
	bool taken;
};

static long lock_try(__u32 round __attribute__((unused)), struct lock_wait *wait)
{
	wait->taken = !__sync_val_compare_and_swap(&wait->flow->busy, 0, 1);
	return wait->taken || *(volatile __u32 *)&wait->flow->phase == FLOW_NEW;
}

/*
 * A veth hands each packet to its sender's CPU, so one flow's packets can meet here. The holder
 * cannot sleep and is done in microseconds; should it not be, the packet is dropped.
 */
static __always_inline bool flow_lock(struct flow *flow, const struct flow_key *key)
{
	struct lock_wait wait = { .flow = flow };

	bpf_loop(LOCK_TRIES, lock_try, &wait, 0);
	if (!wait.taken)
		return false;
	if (flow->phase != FLOW_NEW && flow_is(flow, key))
		return true;
	flow_unlock(flow);
	return false;
}

/* A name is padded with zeros, and most are short. */
static __always_inline __u32 name_size(const struct name_key *name)
{
	if (!name->name[0])
		return 0;
	return name->name[SHORT_NAME_SIZE - 1] ? sizeof(*name) : SHORT_NAME_SIZE;
}

/* Global, so that the verifier walks its copies once and not for each caller. */
__noinline int flow_send_report(struct sandbox *sandbox, struct kernel_report *report,
                                const struct flow *flow)
{
	if (!sandbox || !report)
		return 0;
	report->text.name[0] = '\0';
	if (flow) {
		report->event.rule = flow->rule;
		report->event.flow.bytes_sent = flow->sent.bytes;
		report->event.flow.bytes_received = flow->received.bytes;
		report->event.flow.duration_ns = bpf_ktime_get_ns() - flow->opened_ns;
		report->event.flow.far_port = flow->far.port;
		report->event.flow.via = flow->via;
		report->text = *flow_text(flow, report->event.reason);
	}
	sandbox_report(sandbox, report, name_size(&report->text));
	return 0;
}

/* `flow` is NULL for a packet that has none. */
static __noinline void flow_report(struct filter *filter, const struct flow *flow,
                                   enum kernel_event_type type, enum action action,
                                   enum reason reason)
{
	struct kernel_report *report = &filter->scratch->report;

	report->event = (struct kernel_event){
		.type = type,
		.action = action,
		.reason = reason,
		.rule = NO_RULE,
		.flow.key = filter->scratch->packet.key,
	};
	flow_send_report(filter->sandbox, report, flow);
}

/* Enters the packet's flow, as FLOW_NEW. NULL if the table is `full`, or another CPU was first. */
static __always_inline struct flow *flow_add(struct filter *filter, bool *full)
{
	const struct flow_key *key = &filter->scratch->packet.key;
	/* Linux 6.1 does not extend its sign. */
	int error = (int)bpf_map_update_elem(filter->flows, key, &zeroed.flow, BPF_NOEXIST);
	struct flow *flow = error ? NULL : bpf_map_lookup_elem(filter->flows, key);

	*full = error == -E2BIG;
	if (flow) {
		flow->key = *key;
		flow->opened_ns = flow->active_ns = bpf_ktime_get_ns();
	}
	return flow;
}

struct chunk_walk {
	void *chunks;
	struct hello_chunk_key key;
};

static long chunk_delete(__u32 index, struct chunk_walk *walk)
{
	walk->key.index = index;
	bpf_map_delete_elem(walk->chunks, &walk->key);
	return 0;
}

static __always_inline void flow_forget_checked_bytes(struct filter *filter, struct flow *flow)
{
	struct chunk_walk walk = {
		.chunks = bpf_map_lookup_elem(&hello_chunks, &filter->sandbox->slot),
		.key.flow = flow->key,
	};

	if (walk.chunks && flow->phase == FLOW_CHECKING)
		bpf_loop(flow->hello.offset / HELLO_CHUNK_SIZE + 1, chunk_delete, &walk, 0);
}

/* With the lock held, which dies with the flow. */
static __noinline void flow_delete(struct filter *filter, struct flow *flow)
{
	flow_forget_checked_bytes(filter, flow);
	conntrack_retire(filter->skb, filter->sandbox, &filter->scratch->packet.key);
	flow->phase = FLOW_NEW; /* releases whoever waits for it */
	bpf_map_delete_elem(filter->flows, &filter->scratch->packet.key);
}

static __always_inline bool flow_close(struct filter *filter, struct flow *flow)
{
	if (!flow_lock(flow, &filter->scratch->packet.key))
		return false;
	if (flow->phase != FLOW_CUT)
		flow_report(filter, flow, EVENT_FLOW_CLOSED, flow->action, flow->reason);
	flow_delete(filter, flow);
	return true;
}

/* Accounts for a packet that passes. A flow ends on a reset, or once both FINs are acknowledged. */
static __always_inline void flow_track(struct filter *filter, struct flow *flow,
                                       enum direction direction)
{
	const struct packet *packet = &filter->scratch->packet;
	struct flow_side *sender = direction == OUTBOUND ? &flow->sent : &flow->received;
	struct flow_side *receiver = direction == OUTBOUND ? &flow->received : &flow->sent;

	if (packet->payload_size)
		__sync_fetch_and_add(&sender->bytes, packet->payload_size);
	flow->active_ns = bpf_ktime_get_coarse_ns();

	if (packet->tcp_flags & TCP_FIN) {
		sender->fin_end = packet->sequence + packet->payload_size + 1;
		sender->fin_sent = 1;
	}
	if (receiver->fin_sent && packet->acknowledgement == receiver->fin_end)
		receiver->fin_acknowledged = 1;
	if ((packet->tcp_flags & TCP_RST) ||
	    (sender->fin_acknowledged && receiver->fin_acknowledged))
		flow_close(filter, flow);
}
