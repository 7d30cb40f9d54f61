/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The filter on the host's end of a sandbox's link: nothing passes unless the policy names it. */
#include <linux/errno.h>

#include "bpf/doors.h"
#include "bpf/labelled_flows.h"
#include "bpf/local.h"
#include "bpf/loopback.h"
#include "bpf/offload.h"
#include "bpf/pod_link.h"
#include "bpf/reject.h"
#include "bpf/tls.h"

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
	struct flow *flow;
	int error; /* Linux 6.1 does not extend its sign */

	error = (int)bpf_map_update_elem(filter->flows, &packet->key, &zeroed.flow, BPF_NOEXIST);
	if (error == -E2BIG)
		return refuse(filter, ACTION_DENY, REASON_FLOW_LIMIT);
	flow = error ? NULL : bpf_map_lookup_elem(filter->flows, &packet->key);
	if (!flow)
		return DROP;

	flow->key = packet->key;
	flow->rule = rule;
	flow->action = action;
	flow->reason = reason;
	flow->via = reason == REASON_NO_TUNNEL ? VIA_PROXY : VIA_NOTHING;
	flow->client_start = packet->sequence + 1;
	flow->opened_ns = flow->active_ns = bpf_ktime_get_ns();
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

static __always_inline void flow_take_fast_path(struct filter *filter, struct flow *flow)
{
	flow_forget_checked_bytes(filter, flow);
	flow->phase = FLOW_OPEN;
}

/* `audit` passes only what leads to a public address, or into a tunnel that was allowed. */
static __always_inline enum action problem_action(struct filter *filter, const struct flow *flow,
                                                  enum reason problem)
{
	enum action action;

	if (problem == REASON_IGNORED || problem == REASON_NARROWED)
		return ACTION_DENY;
	if (problem == REASON_UPLOAD_BUDGET)
		return meters_charge(filter->sandbox, flow_meters(filter->sandbox, flow), 0, 0);
	action = violation_action(filter->sandbox, &flow->key);
	/* What would have passed before the narrowing is no reason to kill. */
	if (filter->sandbox->narrowed &&
	    (action == ACTION_AUDIT ||
	     (flow->via != VIA_PROXY &&
	      match_scope(filter->sandbox, &flow->key, SCOPE_OPEN, 0, 0) != NO_RULE)))
		return ACTION_DENY;
	if (action != ACTION_AUDIT)
		return action;
	if (flow->via == VIA_PROXY)
		return tunnel_is_pending(flow) || flow->acknowledged < flow->hello.start
		               ? ACTION_DENY
		               : action;
	return address_classify(&flow->key.remote) == ADDRESS_PUBLIC ? action : ACTION_DENY;
}

/* A packet of a flow that has yet to earn the fast path. */
static __noinline int flow_check(struct filter *filter, struct flow *flow)
{
	__u32 problem = REASON_NONE;

	if (flow->phase == FLOW_CUT) {
		flow->sent.fin_sent = 1;
		return packet_reject(filter->skb, &filter->scratch->packet);
	}
	if (filter->sandbox->changing || !flow_lock(flow, &filter->scratch->packet.key))
		return DROP;
	if (flow->phase == FLOW_OPEN || tls_settled(flow)) {
		flow_take_fast_path(filter, flow);
	} else if (tunnel_settled(flow)) {
		flow_report(filter, flow, EVENT_FLOW_OPENED, flow->action, flow->reason);
		flow_take_fast_path(filter, flow);
	} else {
		problem = tls_check_client(filter, flow);
	}

	if (problem == CHECK_TOO_LATE) {
		flow_report(filter, flow, EVENT_FLOW_CLOSED, flow->action, flow->reason);
		flow_delete(filter, flow);
		return packet_reject(filter->skb, &filter->scratch->packet);
	}
	if (problem && problem != CHECK_NOT_NOW) {
		enum action action = problem_action(filter, flow, problem);

		if (flow->via != VIA_PROXY && problem != REASON_NARROWED &&
		    problem != REASON_UPLOAD_BUDGET)
			flow->rule = NO_RULE;
		flow_report(filter, flow,
		            action == ACTION_AUDIT ? EVENT_FLOW_OPENED : EVENT_FLOW_REFUSED, action,
		            problem);
		if (action != ACTION_AUDIT) {
			flow_delete(filter, flow);
			return action == ACTION_KILL
			               ? DROP
			               : packet_reject(filter->skb, &filter->scratch->packet);
		}
		flow->action = action;
		flow->reason = problem;
		flow_take_fast_path(filter, flow);
	}
	flow_unlock(flow);
	return problem == CHECK_NOT_NOW ? DROP : PASS;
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
