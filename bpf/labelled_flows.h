/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A destination's labels are the sandbox's before the first byte from there is delivered. */
#pragma once

#include "bpf/restraint.h"
#include "schemas/labels.h"

/* `scope` is a name's if there is no address. */
static __always_inline __u32 labels_in(void *trie, __u32 scope, const struct address *address)
{
	struct target_key key = { .prefix_bits = TARGET_FIXED_BITS + ADDRESS_BITS,
		                  .scope = scope,
		                  .kind = TARGET_LABELLED };
	__u32 labels = 0;

	if (address) {
		key.kind |= address_is_ipv4(address) ? TARGET_IPV4 : 0;
		key.address = *address;
	}
	for (__u16 label = LABEL_PRIVATE; trie && label <= LABEL_UNTRUSTED; label <<= 1) {
		key.first_port = label;
		labels |= bpf_map_lookup_elem(trie, &key) ? label : 0;
	}
	return labels;
}

static __noinline __u32 flow_labels(struct sandbox *sandbox, const struct flow *flow)
{
	__u32 scope, labels;
	void *targets;

	if (via_is_inbound(flow->via))
		return 0;
	targets = bpf_map_lookup_elem(&policy_targets, sandbox->policy);
	labels = labels_in(targets, SCOPE_OPEN, &flow->key.remote);
	scope = flow_scope(sandbox, flow);
	if (scope != SCOPE_OPEN)
		return labels | labels_in(targets, scope, NULL);
	return labels | labels_in(targets, SCOPE_ANY_NAME, &flow->key.remote) |
	       labels_in(bpf_map_lookup_elem(&grants, &sandbox->slot), SCOPE_ANY_NAME,
	                 &flow->key.remote);
}

/* Once for each flow and policy, and for each packet while the flow's name may yet come. */
static __noinline bool flow_bring_labels(struct filter *filter, struct flow *flow)
{
	struct kernel_report *report = &filter->scratch->report;
	struct sandbox *sandbox = filter->sandbox;
	__u32 epoch = *(volatile __u32 *)&sandbox->epoch, labels;
	bool settled = flow->phase == FLOW_OPEN;

	if (*(volatile __u32 *)&sandbox->changing)
		return false;
	labels = flow_labels(sandbox, flow);
	if (labels && (labels = sandbox_take_labels(sandbox, labels))) {
		report->event = (struct kernel_event){ .time_ns = bpf_ktime_get_ns(),
			                               .type = EVENT_LABELLED_FLOW,
			                               .operation = labels,
			                               .rule = flow->rule,
			                               .flow.key = flow->key,
			                               .flow.far_port = flow->far.port };
		report->text = *flow_text(flow, REASON_NONE);
		sandbox_send(sandbox, report, sizeof(*report), true);
	}
	if (settled)
		flow->labels_epoch = epoch + 1;
	return true;
}

/* False if the packet has to wait for a change of policy to end. */
static __always_inline bool flow_deliver_labels(struct filter *filter, struct flow *flow)
{
	if (!filter->sandbox->has_taint || !filter->scratch->packet.payload_size ||
	    flow->labels_epoch == filter->sandbox->epoch + 1)
		return true;
	return flow_bring_labels(filter, flow);
}
