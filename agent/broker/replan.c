/* SPDX-License-Identifier: Apache-2.0 */
/* Giving the broker its first plan, and another when the policy changes. */
#include "agent/broker/broker.h"
#include "agent/broker/envelope.h"
#include "agent/enclave/link.h"
#include "agent/sandbox/supervisor.h"
#include "base/alloc.h"
#include "policy-compiler/evaluate.h"

#define START_AGAIN "start the sandbox again with this policy"

const struct egress_rule *policy_first_brokered_rule(const struct policy *policy)
{
	for (size_t i = 0; i < policy->egress_count; i++)
		if (policy->egress[i].broker)
			return &policy->egress[i];
	return NULL;
}

int policy_refuse_broker(const struct policy *policy, const char *what, const char *why,
                         struct error *err)
{
	const struct egress_rule *rule = policy_first_brokered_rule(policy);

	if (!rule)
		return 0;
	return error_set(err, EOPNOTSUPP,
	                 "%s:%u:%u: %s needs the credential broker, which %s cannot have: %s",
	                 rule->place.file, rule->place.line, rule->place.column, rule->name, what,
	                 why);
}

void supervisor_learn_sources(struct supervisor *supervisor,
                              Corpoclaw__SecretSource *const *sources, size_t count)
{
	struct secret_sources *own = supervisor->broker ? &supervisor->broker->sources : NULL;

	if (!own)
		return;
	secret_sources_free(own);
	for (size_t i = 0; i < count; i++)
		*ARRAY_PUSH(own->items, own->count) = message_copy(&sources[i]->base);
}

static bool was_brokered(const struct supervisor *supervisor, const struct egress_rule *rule)
{
	struct egress_rules first =
		policy_name_rules(policy_whole(supervisor->first_policy), rule->name);

	for (size_t i = 0; i < first.count; i++)
		if (first.rules[i].broker && first.rules[i].tls == rule->tls)
			return true;
	return false;
}

/* What the sandbox trusts and its variables were settled at its start. */
static int check_change(const struct supervisor *supervisor, const struct egress_rule *rule,
                        struct error *err)
{
	const Terms__Credential *credential = rule->broker->credential;

	if (!was_brokered(supervisor, rule))
		return error_set(err, EOPNOTSUPP,
		                 "the sandbox trusts the broker only for the names that it started "
		                 "with, and %s is not one; " START_AGAIN,
		                 rule->name);
	if (credential && !supervisor_has_added_variable(supervisor, credential->env))
		return error_set(err, EOPNOTSUPP,
		                 "a running sandbox cannot be given the variable %s; " START_AGAIN,
		                 credential->env);
	return tool_servers_check_change(supervisor, rule, err);
}

static int send_door(void *supervisor, Broker__Service service, uint16_t port, int fd)
{
	Broker__Door door = BROKER__DOOR__INIT;

	door.service = service;
	door.port = port;
	supervisor_order_broker(supervisor, BROKER_ORDER(DOOR, .door = &door), fd);
	return 0;
}

static int open_doors(struct supervisor *supervisor, const struct policy *policy, struct error *err)
{
	return doors_open(&supervisor->broker->doors, supervisor->slot.enforcer, policy, send_door,
	                  supervisor, err);
}

int supervisor_draft_plan(struct supervisor *supervisor, const struct policy *policy,
                          struct error *err)
{
	int r;

	if (supervisor->pod)
		return policy_refuse_broker(policy, "a pod", BROKER_WHY_NO_POD, err);
	if (!supervisor->broker)
		return policy_refuse_broker(policy, "a sandbox that started without one",
		                            START_AGAIN, err);
	for (size_t i = 0; supervisor->started && i < policy->egress_count; i++) {
		const struct egress_rule *rule = &policy->egress[i];

		r = rule->broker ? check_change(supervisor, rule, err) : 0;
		if (r < 0)
			return error_wrap(err, r, "%s:%u:%u", rule->place.file, rule->place.line,
			                  rule->place.column);
	}
	r = plan_draft_make(supervisor, policy, &supervisor->broker->draft, err);
	r = r ?: svid_provide(supervisor, policy, err);
	if (!r && supervisor->started && supervisor->broker->enclave && !supervisor->broker->held)
		r = enclave_try_plan(supervisor, &supervisor->broker->draft->message, err);
	/* Nothing leads to a new door until the kernel has the new policy. */
	if (!r && supervisor->started)
		r = open_doors(supervisor, policy, err);
	if (r < 0)
		supervisor_drop_plan(supervisor);
	return r;
}

void supervisor_drop_plan(struct supervisor *supervisor)
{
	struct broker_link *broker = supervisor->broker;

	if (!broker)
		return;
	plan_draft_freep(&broker->draft);
	broker->draft = NULL;
	custody_settle(&broker->custody, false);
}

int supervisor_send_plan(struct supervisor *supervisor, struct error *err)
{
	struct broker_link *broker = supervisor->broker;
	_cleanup_(plan_draft_freep) struct plan_draft *draft =
		broker ? TAKE_PTR(broker->draft) : NULL;

	if (!draft)
		return 0;
	supervisor_order_broker(supervisor, BROKER_ORDER(PLAN, .plan = &draft->message), -1);
	broker->plans_unanswered++;
	custody_settle(&broker->custody, true);
	/* The launch has other things to do meanwhile, and a held broker answers when it goes on.
	 */
	if (!supervisor->started)
		return open_doors(supervisor, draft->policy, err);
	return broker->held ? 0 : supervisor_await_plans(supervisor, err);
}
