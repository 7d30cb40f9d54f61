/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/enforce/flows.h"

#include <bpf/bpf.h>
#include <netinet/in.h>

#include "base/alloc.h"
#include "base/clock.h"

#define QUIET_NS (180 * NS_PER_SECOND)
#define HALF_CLOSED_NS (3600 * NS_PER_SECOND)

struct flow_walk {
	int map;
	struct flow_key *keys;
	size_t count, next;
	uint64_t now;
};

/* The keys come first, since deleting during a walk would restart it. */
static struct flow_walk walk_begin(const struct enforcer *enforcer)
{
	struct flow_walk walk = { .map = enforcer->own[OWN_FLOWS] };
	struct flow_key key;

	while (walk.count < FLOWS_MAX &&
	       bpf_map_get_next_key(walk.map, walk.count ? &key : NULL, &key) == 0)
		*ARRAY_PUSH(walk.keys, walk.count) = key;
	walk.now = clock_ns(CLOCK_MONOTONIC);
	return walk;
}

/* Passes over a flow that has ended since, or that the filter is still filling in. */
static bool walk_next(struct flow_walk *walk, struct flow *out)
{
	while (walk->next < walk->count)
		if (bpf_map_lookup_elem(walk->map, &walk->keys[walk->next++], out) == 0 &&
		    out->phase != FLOW_NEW)
			return true;
	return false;
}

static void walk_end(struct flow_walk *walk)
{
	free(walk->keys);
}

static bool has_expired(const struct flow *flow, uint64_t now)
{
	uint64_t quiet = now - MIN(now, flow->active_ns);
	bool unanswered =
		!flow->received.bytes && !flow->sent.bytes && flow->active_ns == flow->opened_ns;

	if (flow->key.protocol != IPPROTO_TCP || unanswered ||
	    (flow->sent.fin_sent && flow->received.fin_sent))
		return quiet > QUIET_NS;
	return flow->sent.fin_sent && quiet > HALF_CLOSED_NS;
}

static void forget_chunks(struct enforcer *enforcer, const struct flow *flow)
{
	struct hello_chunk_key chunk = { .flow = flow->key };

	for (; flow->phase == FLOW_CHECKING && chunk.index <= flow->hello.offset / HELLO_CHUNK_SIZE;
	     chunk.index++)
		bpf_map_delete_elem(enforcer->own[OWN_HELLO_CHUNKS], &chunk);
}

void flow_report(const struct flow *flow, enum kernel_event_type type, uint64_t now,
                 flow_closed_fn *closed, void *context)
{
	const struct kernel_report report = {
		.event = { .time_ns = now,
		           .type = type,
		           .action = flow->action,
		           .reason = flow->reason,
		           .rule = flow->rule,
		           .flow = { flow->key, flow->sent.bytes, flow->received.bytes,
		                     now - MIN(now, flow->opened_ns), flow->far.port, flow->via } },
		.text = *flow_text(flow, flow->reason),
	};

	if (flow->phase != FLOW_CUT)
		closed(context, &report);
}

void flows_sweep(struct enforcer *enforcer, bool all, flow_closed_fn *closed, void *context)
{
	_cleanup_(walk_end) struct flow_walk walk = walk_begin(enforcer);
	struct flow flow;

	while (walk_next(&walk, &flow)) {
		if (!all && !has_expired(&flow, walk.now))
			continue;
		forget_chunks(enforcer, &flow);
		enforcer_delete_flow(enforcer, &flow.key);
		flow_report(&flow, EVENT_FLOW_CLOSED, walk.now, closed, context);
	}
}

void flows_survey(const struct enforcer *enforcer, flow_closed_fn *each, void *context)
{
	_cleanup_(walk_end) struct flow_walk walk = walk_begin(enforcer);
	struct flow flow;

	while (walk_next(&walk, &flow))
		flow_report(&flow, EVENT_FLOW_CLOSED, walk.now, each, context);
}

unsigned int flows_cut(struct enforcer *enforcer, flow_allowed_fn *allowed, flow_closed_fn *closed,
                       void *context)
{
	_cleanup_(walk_end) struct flow_walk walk = walk_begin(enforcer);
	unsigned int cut = 0;
	struct flow flow;

	while (walk_next(&walk, &flow)) {
		struct flow stump = { .key = flow.key, .phase = FLOW_CUT, .active_ns = walk.now };

		if (flow.phase == FLOW_CUT || via_is_inbound(flow.via) || allowed(context, &flow))
			continue;
		forget_chunks(enforcer, &flow);
		if (bpf_map_update_elem(walk.map, &flow.key, &stump, BPF_EXIST) < 0 &&
		    enforcer_delete_flow(enforcer, &flow.key) == -ENOENT)
			continue; /* it has just ended by itself */
		flow.action = ACTION_DENY;
		flow.reason = REASON_POLICY_CHANGED;
		flow.rule = NO_RULE;
		flow_report(&flow, EVENT_FLOW_CLOSED, walk.now, closed, context);
		cut++;
	}
	return cut;
}

uint64_t flows_still_sending(const struct enforcer *enforcer)
{
	_cleanup_(walk_end) struct flow_walk walk = walk_begin(enforcer);
	uint64_t bytes = 0;
	struct flow flow;

	while (walk_next(&walk, &flow))
		if (flow.key.protocol == IPPROTO_TCP && !flow.sent.fin_acknowledged)
			bytes += flow.sent.bytes;
	return bytes;
}
