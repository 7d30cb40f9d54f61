/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The verdicts on a flow whose name is still to be read, up to its place on the fast path. */
#pragma once

#include "bpf/reject.h"
#include "bpf/tls.h"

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
