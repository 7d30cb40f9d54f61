/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What differs on a pod's veth, which another plugin made. The slot's own link is then a side link:
 * the pod's lookups are sent down it to the resolver, and only the answers come back.
 */
#pragma once

#include "bpf/flow.h"
#include "bpf/neighbours.h"

/* For our own frames, which the programs of the pod's network would not know what to make of. */
#define DELIVER TC_ACT_OK

#define REFUSAL_EVERY_NS 1000000000

static __always_inline bool sandbox_is_pod(const struct sandbox *sandbox)
{
	return sandbox->pod_link.ifindex;
}

/* A pod's veth can outlast its slot, which may then be another sandbox's. */
static __always_inline bool link_is_workloads(const struct filter *filter)
{
	const struct sandbox *sandbox = filter->sandbox;

	return filter->skb->ifindex == (sandbox->pod_link.ifindex ?: sandbox->ifindex);
}

/* A bridge would hand a frame for an allowed address to whichever neighbour its MAC names. */
static __always_inline bool pod_pin_macs(const struct filter *filter)
{
	const __u32 *wanted = (const __u32 *)&filter->sandbox->pod_link.router_mac;
	__u32 macs[3];

	if (bpf_skb_load_bytes(filter->skb, 0, macs, sizeof(macs)))
		return false;
	return (macs[0] == wanted[0] && macs[1] == wanted[1] && macs[2] == wanted[2]) ||
	       !bpf_skb_store_bytes(filter->skb, 0, wanted, sizeof(macs), 0);
}

static __always_inline int pod_send_to_resolver(const struct filter *filter)
{
	const struct sandbox *sandbox = filter->sandbox;
	const struct mac resolver = mac_of_slot(sandbox->slot, SANDBOX_END_INSIDE);

	if (bpf_skb_store_bytes(filter->skb, 0, &resolver, sizeof(resolver), 0))
		return DROP;
	return (int)bpf_redirect(sandbox->ifindex, 0);
}

static __always_inline bool link_is_side(const struct filter *filter)
{
	return sandbox_is_pod(filter->sandbox) && filter->skb->ifindex == filter->sandbox->ifindex;
}

static __noinline int from_side_link(struct filter *filter)
{
	const struct pod_link *pod = &filter->sandbox->pod_link;
	const struct mac macs[2] = { pod->pod_mac, pod->router_mac };
	struct packet *packet = &filter->scratch->packet;

	if (packet_parse(filter->skb, packet, INBOUND) || packet->key.remote_port != DNS_PORT ||
	    !link_has_address(filter->sandbox, SANDBOX_END_INSIDE, &packet->local) ||
	    bpf_skb_store_bytes(filter->skb, 0, macs, sizeof(macs), 0))
		return DROP;
	return (int)bpf_redirect(pod->ifindex, 0);
}

/* The index in pod_link.ports, or NO_RULE. */
__noinline __u32 pod_find_port(const struct sandbox *sandbox, __u32 port, __u32 from_node)
{
	for (__u32 i = 0; sandbox && i < POD_PORTS_MAX && sandbox->pod_link.ports[i].port; i++)
		if (sandbox->pod_link.ports[i].port == port &&
		    sandbox->pod_link.ports[i].node_only <= from_node)
			return i;
	return NO_RULE;
}

/* For a port that is in the list. One that is both published and probed is there twice. */
__noinline __u32 pod_find_probe(const struct sandbox *sandbox, __u32 port)
{
	for (__u32 i = POD_PORTS_MAX; sandbox && i--;)
		if (sandbox->pod_link.ports[i].port == port)
			return i < sandbox->pod_link.published_count ? NO_RULE : i;
	return NO_RULE;
}

/* Without a flow: a straggler of a connection that came in, which anyone could have provoked. */
static __always_inline bool pod_packet_answers_client(const struct filter *filter)
{
	const struct packet *packet = &filter->scratch->packet;

	return (packet->tcp_flags & TCP_ACK) &&
	       ((packet->tcp_flags & TCP_SYN) ||
	        pod_find_port(filter->sandbox, packet->key.local_port, true) != NO_RULE);
}

/* An answer that the pod has had and we have not seen was put straight into its namespace. */
static __always_inline void pod_note_missed_reply(const struct filter *filter,
                                                  const struct flow *flow)
{
	const struct packet *packet = &filter->scratch->packet;

	if (!flow->answered && flow->phase != FLOW_CUT && packet->sequence == flow->client_start &&
	    (packet->tcp_flags & (TCP_ACK | TCP_RST)) == TCP_ACK)
		filter->sandbox->pod_link.replies_missed = 1;
}

/* A stranger must not be able to push the pod's own events out of the ring. */
static __always_inline int pod_refuse_client(struct filter *filter, enum reason reason)
{
	struct kernel_report *report = &filter->scratch->report;
	struct pod_link *pod = &filter->sandbox->pod_link;
	__u64 now = bpf_ktime_get_ns();

	if (now < pod->next_refusal_ns)
		return DROP;
	pod->next_refusal_ns = now + REFUSAL_EVERY_NS;
	report->event = (struct kernel_event){
		.type = EVENT_FLOW_REFUSED,
		.action = ACTION_DENY,
		.reason = reason,
		.rule = NO_RULE,
		.flow = { .key = filter->scratch->packet.key, .via = VIA_POD_PORT },
	};
	sandbox_report(filter->sandbox, report, 0);
	return DROP;
}

/*
 * A SYN on its way in. It is the node's if it came in by no interface: its source address would
 * not tell, since kube-proxy gives the node's to what it forwards.
 */
static __noinline int pod_take_client(struct filter *filter)
{
	const struct packet *packet = &filter->scratch->packet;
	__u32 index = pod_find_port(filter->sandbox, packet->key.local_port,
	                            !filter->skb->ingress_ifindex);
	struct flow *flow;
	bool full;

	if (index >= POD_PORTS_MAX)
		return pod_refuse_client(filter, REASON_UNPUBLISHED);
	if (filter->sandbox->narrowed) {
		index = pod_find_probe(filter->sandbox, packet->key.local_port);
		if (index >= POD_PORTS_MAX || filter->skb->ingress_ifindex)
			return pod_refuse_client(filter, REASON_NARROWED);
	}
	flow = flow_add(filter, &full);
	if (!flow)
		return full ? pod_refuse_client(filter, REASON_FLOW_LIMIT) : DROP;
	flow->rule = index;
	flow->reason =
		index < filter->sandbox->pod_link.published_count ? REASON_PUBLISHED : REASON_PROBE;
	flow->via = VIA_POD_PORT;
	flow->answered = 1;
	flow_report(filter, flow, EVENT_FLOW_OPENED, ACTION_ALLOW, flow->reason);
	__sync_lock_test_and_set(&flow->phase, FLOW_OPEN);
	return PASS;
}

/* To a pod, and neither TCP nor UDP. */
static __always_inline int pod_take_odd_packet(const struct filter *filter)
{
	const struct packet *packet = &filter->scratch->packet;
	struct __sk_buff *skb = filter->skb;

	if (packet_is_neighbour_discovery(packet))
		return skb->ingress_ifindex == skb->ifindex
		               ? DELIVER
		               : answer_solicitation(skb, filter->sandbox, packet, INBOUND);
	if (!packet_is_icmp_error(packet) ||
	    !link_has_address(filter->sandbox, SANDBOX_END_INSIDE, &packet->local))
		return DROP;
	return skb->ingress_ifindex == skb->ifindex ? DELIVER : PASS;
}

/* To a pod, with no flow. A Service can lead a pod's own packets back, so not all are ours. */
static __always_inline int pod_take_stray_packet(struct filter *filter)
{
	__u8 flags = filter->scratch->packet.tcp_flags;

	if (flags & TCP_RST)
		return filter->skb->ingress_ifindex == filter->skb->ifindex ? DELIVER : DROP;
	return (flags & (TCP_SYN | TCP_ACK | TCP_FIN)) == TCP_SYN ? pod_take_client(filter) : DROP;
}
