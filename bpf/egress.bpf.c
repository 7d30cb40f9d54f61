/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The filter on the host's end of a sandbox's link: nothing passes unless the policy names it. */
#include "bpf/checked_flow.h"
#include "bpf/labelled_flows.h"
#include "bpf/local.h"
#include "bpf/loopback.h"
#include "bpf/new_flow.h"
#include "bpf/offload.h"
#include "bpf/pod_link.h"

/* Interface index to slot. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 2 * SANDBOX_SLOTS);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
	__type(key, __u32);
	__type(value, __u32);
} links SEC(".maps");

static __always_inline struct sandbox *sandbox_of_link(const struct __sk_buff *skb)
{
	__u32 ifindex = skb->ifindex;
	const __u32 *slot = bpf_map_lookup_elem(&links, &ifindex);

	return slot ? bpf_map_lookup_elem(&sandboxes, slot) : NULL;
}

/* False when the sandbox is not running, is latched, or is held. */
static __always_inline bool filter_begin(struct filter *filter)
{
	if (filter->sandbox->state != SANDBOX_RUNNING || filter->sandbox->held)
		return false;
	filter->scratch = bpf_map_lookup_elem(&scratch_space, &(__u32){ 0 });
	filter->flows = bpf_map_lookup_elem(&flows, &filter->sandbox->slot);
	return filter->scratch && filter->flows;
}

/* Anything but plain TCP or UDP from the sandbox's own address to a single host. */
static __noinline int refuse_odd_packet(struct filter *filter, enum reason reason)
{
	const struct packet *packet = &filter->scratch->packet;
	bool innocent = reason == REASON_FRAGMENT || reason == REASON_MULTICAST;

	if (reason == REASON_PROTOCOL && packet_is_neighbour_discovery(packet))
		return sandbox_is_pod(filter->sandbox)
		               ? answer_solicitation(filter->skb, filter->sandbox, packet, OUTBOUND)
		               : neighbour_discovery_from_sandbox(filter);
	if (!packet_is_kernel_chatter(packet))
		flow_report(filter, NULL, EVENT_FLOW_REFUSED,
		            innocent ? ACTION_DENY : blocking_action(filter), reason);
	return DROP;
}

static __always_inline bool syn_is_repeat(const struct packet *packet, const struct flow *flow)
{
	return packet->sequence + 1 == flow->client_start && !packet->payload_size &&
	       !(packet->tcp_flags & TCP_ACK) && !flow->sent.bytes && !flow->received.bytes &&
	       flow->phase != FLOW_CUT;
}

/* The sandbox's answer to the relay of a published port, or a straggler of such a connection. */
static __always_inline bool packet_answers_host(const struct filter *filter)
{
	const struct packet *packet = &filter->scratch->packet;

	return (packet->tcp_flags & TCP_ACK) &&
	       link_has_address(filter->sandbox, SANDBOX_END_HOST, &packet->key.remote);
}

/* The last step of a packet that has a flow. */
static __always_inline int send_on(const struct filter *filter, int verdict)
{
	const struct packet *packet = &filter->scratch->packet;

	return verdict == PASS && address_is_door(&packet->key.remote)
	               ? door_enter(filter->skb, filter->sandbox, packet)
	               : verdict;
}

SEC("tc")
int from_sandbox(struct __sk_buff *skb)
{
	struct filter filter = { .skb = skb, .sandbox = sandbox_of_link(skb) };
	struct packet *packet;
	enum reason problem;
	struct flow *flow;

	if (!filter.sandbox)
		return PASS;
	if (!filter_begin(&filter))
		return DROP;
	if (!link_is_workloads(&filter))
		return link_is_side(&filter) ? from_side_link(&filter) : DROP;
	if (sandbox_is_pod(filter.sandbox)) {
		if (skb->mark == MARK_OWN_ANSWER) {
			skb->mark = 0;
			return DELIVER;
		}
		if (!pod_pin_macs(&filter))
			return DROP;
	}
	if (skb->protocol == bpf_htons(ETH_P_ARP) && !skb->vlan_present)
		return sandbox_is_pod(filter.sandbox) ? answer_arp(skb, filter.sandbox, OUTBOUND)
		                                      : arp_from_sandbox(&filter);
	/* Cloud Hypervisor announces each restored machine so, and cannot be told not to. */
	if (skb->protocol == bpf_htons(ETH_P_RARP))
		return DROP;

	packet = &filter.scratch->packet;
	problem = packet_parse(skb, packet, OUTBOUND);
	if (!problem && packet_is_multicast(packet))
		problem = REASON_MULTICAST;
	if (!problem && !link_has_address(filter.sandbox, SANDBOX_END_INSIDE, &packet->local))
		problem = REASON_FORGED_SOURCE;
	if (!problem && checksum_is_misplaced(skb, packet))
		problem = REASON_BAD_PACKET;
	if (problem)
		return refuse_odd_packet(&filter, problem);

	flow = bpf_map_lookup_elem(filter.flows, &packet->key);
	if (flow && (!(packet->tcp_flags & TCP_SYN) ||
	             ((packet->tcp_flags & TCP_ACK) && via_is_inbound(flow->via)))) {
		int verdict;

		pod_note_missed_reply(&filter, flow);
		verdict = flow->phase == FLOW_OPEN && flow_is(flow, &packet->key)
		                  ? PASS
		                  : flow_check(&filter, flow);

		if (verdict == PASS && flow_is_restrained(filter.sandbox, flow))
			verdict = flow_restrain(&filter, flow);
		if (verdict == PASS)
			flow_track(&filter, flow, OUTBOUND);
		return send_on(&filter, verdict);
	}

	if (flow && !via_is_inbound(flow->via) && syn_is_repeat(packet, flow))
		return send_on(&filter,
		               filter.sandbox->narrowed ? flow_restrain(&filter, flow) : PASS);
	/* A port used again starts over, with nothing of the old flow's verdict. */
	if (flow && !flow_close(&filter, flow))
		return DROP;
	if (packet_is_dns(&filter, OUTBOUND))
		return dns_swap_port(&filter, OUTBOUND);
	if (sandbox_is_pod(filter.sandbox) && packet->key.remote_port == DNS_PORT)
		return pod_send_to_resolver(&filter);
	if (sandbox_is_pod(filter.sandbox) ? pod_packet_answers_client(&filter)
	                                   : packet_answers_host(&filter))
		return packet_reject(skb, packet);
	if ((packet->tcp_flags & TCP_RST) || filter.sandbox->changing)
		return DROP;
	return send_on(&filter, flow_begin(&filter));
}

/* Only answers come in, and connections to published ports. */
SEC("tc")
int to_sandbox(struct __sk_buff *skb)
{
	struct filter filter = { .skb = skb, .sandbox = sandbox_of_link(skb) };
	struct packet *packet;
	enum reason problem;
	struct flow *flow;
	bool turned_back;

	if (!filter.sandbox)
		return PASS;
	if (!filter_begin(&filter))
		return DROP;
	if (!link_is_workloads(&filter))
		return link_is_side(&filter) &&
		                       skb->ingress_ifindex == filter.sandbox->pod_link.ifindex
		               ? PASS
		               : DROP;
	turned_back = skb->ingress_ifindex == skb->ifindex; /* as our own replies are */
	if (!sandbox_is_pod(filter.sandbox)) {
		if (skb->protocol == bpf_htons(ETH_P_ARP) || turned_back)
			return PASS;
	} else if (skb->ingress_ifindex == filter.sandbox->ifindex) {
		return DELIVER;
	} else if (skb->protocol == bpf_htons(ETH_P_ARP)) {
		return turned_back ? DELIVER : answer_arp(skb, filter.sandbox, INBOUND);
	}

	packet = &filter.scratch->packet;
	problem = packet_parse(skb, packet, INBOUND);
	if (sandbox_is_pod(filter.sandbox)) {
		if (problem == REASON_PROTOCOL)
			return pod_take_odd_packet(&filter);
		/* A bridge floods what is meant for others. */
		if (!link_has_address(filter.sandbox, SANDBOX_END_INSIDE, &packet->local))
			return DROP;
	}
	if (problem)
		return problem == REASON_PROTOCOL && (packet_is_icmp_error(packet) ||
		                                      packet_is_neighbour_discovery(packet))
		               ? PASS
		               : DROP;

	flow = bpf_map_lookup_elem(filter.flows, &packet->key);
	if (!flow && sandbox_is_pod(filter.sandbox))
		return pod_take_stray_packet(&filter);
	if (!flow && packet_is_dns(&filter, INBOUND))
		return dns_swap_port(&filter, INBOUND);
	if (!flow && door_leave(skb, filter.sandbox, packet))
		flow = bpf_map_lookup_elem(filter.flows, &packet->key);
	if (!flow)
		return DROP;
	if ((packet->tcp_flags & (TCP_SYN | TCP_ACK)) == TCP_SYN && !via_is_inbound(flow->via))
		return DROP;
	if (flow->phase == FLOW_CUT)
		return packet_turn_into_reset(skb, packet);
	if (flow->phase == FLOW_CHECKING && !tls_watch_server(&filter, flow))
		return DROP;
	if (!flow_deliver_labels(&filter, flow))
		return DROP;
	flow->answered = 1;
	flow_track(&filter, flow, INBOUND);
	return PASS;
}
