/* SPDX-License-Identifier: Apache-2.0 */
/* Giving a running sandbox another policy. */
#include <netinet/in.h>

#include "agent/broker/broker.h"
#include "agent/enforce/flows.h"
#include "agent/enforce/grants.h"
#include "agent/sandbox/bounds.h"
#include "agent/sandbox/supervisor.h"
#include "base/alloc.h"
#include "base/clock.h"

#include "agent/service/service.h"
#include "policy-compiler/change.h"

#define CHANGES_LISTED 200

struct swap {
	struct supervisor *supervisor;
	const struct policy *old;
	const struct policy *new;
	int grants;
	int result;
};

static void carry_over(void *context, const char *name, const struct address *address)
{
	struct swap *swap = context;

	swap->result = swap->result ?: grants_add(swap->grants, swap->new, name, address);
	if (policy_name_status(swap->old, name) == NAME_ALLOWED)
		swap->result = swap->result ?: grants_forgive(swap->grants, address, ADDRESS_BITS);
}

/* What the sandbox has resolved, as the new policy sees it, and what the old one allowed. */
static int make_grants(struct swap *swap)
{
	const struct policy *old = swap->old;
	/* If they would crowd the table, the grace covers every address. */
	bool everything =
		old->settings.egress_action == ACTION_AUDIT || old->egress_count > GRANTS_MAX / 2;

	swap->grants = grants_create();
	swap->result = MIN(swap->grants, 0);
	if (!swap->result)
		lookups_each(&swap->supervisor->lookups, carry_over, swap);
	if (everything)
		return swap->result ?: grants_forgive(swap->grants, &(struct address){}, 0);
	for (size_t i = 0; !swap->result && i < old->egress_count; i++)
		if (old->egress[i].has_cidr)
			swap->result = grants_forgive(swap->grants, &old->egress[i].network,
			                              old->egress[i].prefix_bits);
	return swap->result;
}

static bool allows_flow(const struct policy *policy, const struct flow *flow,
                        const struct flow_query *query)
{
	/* What the kernel is still checking as a CONNECT needs a proxy, whatever else fits now. */
	if (flow->via == VIA_PROXY && flow->phase == FLOW_CHECKING) {
		if (!policy_proxy_rule(policy, query))
			return false;
		if (!query->target)
			return true;
	}
	return policy_evaluate_flow(policy, query).action <= ACTION_AUDIT;
}

static bool still_allows(void *context, const struct flow *flow)
{
	const struct swap *swap = context;
	struct flow_query query = {
		.address = &flow->key.remote,
		.port = flow->key.remote_port,
		.udp = flow->key.protocol == IPPROTO_UDP,
	};
	const char *const *name = lookups_names_of(&swap->supervisor->lookups, query.address);

	/* One that has yet to give its name is judged when it does. */
	if (flow->phase == FLOW_CHECKING && !flow->name_allowed && flow->via != VIA_PROXY)
		return true;
	if (flow->tunnel.allowed) {
		query.target = flow->far.name.name;
		query.target_port = flow->far.port;
	}
	if (flow->phase == FLOW_CHECKING && flow->tunnel.wants_tls)
		query.server_name = query.target;
	else if (flow->name_allowed && flow->action == ACTION_ALLOW)
		query.server_name = flow->hello.name.name;
	do {
		query.resolved_from = *name;
		if (allows_flow(swap->new, flow, &query))
			return true;
	} while (*name++);
	return false;
}

static void record_cut(void *context, const struct kernel_report *report)
{
	supervisor_record(((struct swap *)context)->supervisor, report);
}

/* Past the checks nothing can be undone, so a failure here ends the sandbox. */
static int swap_policy(struct swap *swap, struct policy *policy, Corpoclaw__PolicyChange *change,
                       struct error *err)
{
	struct supervisor *supervisor = swap->supervisor;
	struct enforcer *enforcer = supervisor->slot.enforcer;
	int r;

	resolver_pause(&supervisor->slot.resolver);
	r = enforcer_hold(enforcer);
	while (supervisor_drain_ring(supervisor))
		;
	supervisor_follow_restraints(supervisor);
	if (!r)
		change->connections_cut = flows_cut(enforcer, still_allows, record_cut, swap);
	r = r
	            ?: enforcer_swap(enforcer, policy, TAKE_FD(swap->grants),
	                             change->grace_ms * NS_PER_MS);
	if (r < 0)
		return error_errno(err, r, "the change of policy failed half way");

	supervisor->previous_policy = swap->old;
	supervisor_adopt_policy(supervisor, policy);
	return supervisor_send_plan(supervisor, err) ?: supervisor_start_resolver(supervisor, err) ?: supervisor_announce(supervisor, err);
}

static void log_change(struct supervisor *supervisor, Corpoclaw__PolicyChange *change)
{
	Corpoclaw__Event event = record_event(&supervisor->info);

	event.type_case = CORPOCLAW__EVENT__TYPE_POLICY;
	event.policy = change;
	supervisor_log(supervisor, &event);
	supervisor_flush_log(supervisor, NULL);
}

static void name_phases(const struct swap *swap, Corpoclaw__PolicyChange *change)
{
	const struct policy_phase *old = policy_own_phase(swap->old),
				  *new = policy_own_phase(swap->new);

	change->phase = (char *)(new ? new->name : "");
	if (old && strcmp(old->name, change->phase) != 0)
		change->previous_phase = (char *)old->name;
}

static void tell_change(struct supervisor *supervisor, const Corpoclaw__PolicyChange *change)
{
	_cleanup_free_ char *move =
		xasprintf("the phase '%s' is over, and '%s' begins; connections cut: %u",
	                  change->previous_phase, change->phase, change->connections_cut);

	if (*change->previous_phase)
		supervisor_tell(supervisor, move, false);
	else
		supervisor_notice(supervisor, "%s has changed the policy to %s%s", change->actor,
		                  change->policy_digest,
		                  supervisor->policy->settings.egress_action == ACTION_AUDIT
		                          ? ", in audit mode"
		                          : "");
}

int supervisor_change_policy(struct supervisor *supervisor, struct policy *taken, const char *actor,
                             uint64_t grace_ms, struct channel *caller, struct error *err)
{
	_cleanup_(strings_free) struct strings added = {}, removed = {};
	_cleanup_(bounds_record_free) struct bounds_record bounds = {};
	Corpoclaw__PolicyChange change = CORPOCLAW__POLICY_CHANGE__INIT;
	struct swap swap = { supervisor, supervisor->policy, .grants = -1 };
	_cleanup_(policy_freep) struct policy *policy = taken;
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;
	const struct policy *outdated = supervisor->previous_policy;
	int r;

	r = supervisor_check_reopening(supervisor, policy, err);
	if (r < 0)
		return r;
	swap.new = policy;
	r = service_client_prepare(supervisor, policy, err)
	            ?: supervisor_draft_plan(supervisor, policy, err);
	if (r < 0)
		return r;
	r = make_grants(&swap) ?: enforcer_stage(supervisor->slot.enforcer, policy);
	if (r < 0) {
		closep(&swap.grants);
		supervisor_drop_plan(supervisor);
		return error_errno(err, r, "cannot load the policy into the kernel");
	}

	policy_list_own_settings(policy, swap.old, &added);
	policy_list_own_settings(swap.old, policy, &removed);
	change.actor = (char *)actor;
	change.previous_digest = (char *)policy_whole(swap.old)->digest_text;
	change.policy_digest = (char *)policy_whole(policy)->digest_text;
	name_phases(&swap, &change);
	change.policy_name = (char *)policy->name;
	change.added = added.items;
	change.n_added = MIN(added.count, CHANGES_LISTED);
	change.removed = removed.items;
	change.n_removed = MIN(removed.count, CHANGES_LISTED);
	change.unlisted = added.count + removed.count - change.n_added - change.n_removed;
	change.grace_ms = grace_ms;
	bounds_record_make(policy, &bounds);
	BOUNDS_RECORD_PUT(&bounds, &change);

	r = swap_policy(&swap, TAKE_PTR(policy), &change, &supervisor->failure);
	log_change(supervisor, &change);
	if (r < 0) {
		supervisor_end(supervisor, ENDING_ERROR);
		return error_set(err, r, "%s; the sandbox is ended", supervisor->failure.message);
	}
	/* The first policy stays, since the file rules point into it. */
	if (outdated != supervisor->first_policy)
		policy_free((struct policy *)outdated);
	tell_change(supervisor, &change);
	supervisor_add_detours(supervisor);
	if (!caller)
		return 0;
	supervisor_await_log(supervisor);
	reply.type_case = CORPOCLAW__REPLY__TYPE_APPLIED;
	reply.applied = &change;
	channel_send(caller, &reply.base);
	return 0;
}

static int apply(struct supervisor *supervisor, const Corpoclaw__Apply *order,
                 struct channel *caller, struct error *err)
{
	_cleanup_(policy_freep) struct policy *policy = NULL;
	const char *fixed;
	int r = order->with_bounds
	                ? bounds_compile(supervisor->slot.plan->profile_dir, order->request->policy,
	                                 order->bounds, order->n_bounds, &policy, err)
	                : supervisor_compile(supervisor, order->request->policy, &policy, err);

	if (r < 0)
		return r;
	phases_select(supervisor, &policy);
	fixed = policy_fixed_difference(supervisor->policy, policy);
	if (fixed)
		return error_set(err, EOPNOTSUPP,
		                 "the policy differs in %s, and only egress and limits.time can "
		                 "change in a running sandbox",
		                 fixed);
	if (order->with_bounds)
		supervisor_learn_sources(supervisor, order->secrets, order->n_secrets);
	r = supervisor_change_policy(supervisor, TAKE_PTR(policy), order->actor,
	                             order->request->grace_ms, caller, err);
	if (r < 0)
		return r;
	/* A pod's too: its tenant's policy may have been its own until now, and no bound. */
	if (order->with_bounds)
		supervisor_keep_bounds(supervisor, order->bounds, order->n_bounds);
	supervisor_keep_own_policy(supervisor, order->request->policy);
	return 0;
}

void supervisor_apply(struct supervisor *supervisor, const Corpoclaw__Apply *order)
{
	_cleanup_caller_ struct channel caller = supervisor_take_caller(supervisor);
	struct error err;

	if ((supervisor->lingers ? error_set(&err, ESRCH, "its command has ended")
	                         : apply(supervisor, order, &caller, &err)) < 0)
		supervisor_refuse(supervisor, &caller, order->actor, &err);
}
