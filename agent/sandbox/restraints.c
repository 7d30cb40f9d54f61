/* SPDX-License-Identifier: Apache-2.0 */
/* The supervisor's part in narrowed egress and upload budgets. The filter has acted already. */
#include <inttypes.h>

#include "agent/broker/broker.h"
#include "agent/sandbox/decision.h"
#include "agent/service/service.h"
#include "base/text.h"
#include "policy-compiler/budgets.h"
#include "policy-compiler/destination.h"
#include "policy-compiler/intersect.h"
#include "policy-compiler/narrowed.h"
#include "policy-compiler/range.h"

void supervisor_narrow(struct supervisor *supervisor)
{
	enforcer_narrow(supervisor->slot.enforcer);
	if (supervisor->follows_narrowing)
		return;
	supervisor->follows_narrowing = true;
	ingress_close(&supervisor->ingress, 0);
	service_server_hang_up(supervisor);
	supervisor_narrow_broker(supervisor);
}

static void answer_spent(struct supervisor *supervisor, const struct upload_budget *budget,
                         const struct upload_meter *meter)
{
	_cleanup_buffer_ struct buffer rule = {}, explanation = {};
	Corpoclaw__Detection detection = CORPOCLAW__DETECTION__INIT;
	_cleanup_free_ char *escaped = NULL;

	budget_describe(budget, &rule);
	buffer_printf(&explanation, "%" PRIu64 " bytes have gone to ", (uint64_t)meter->used);
	destination_describe(&budget->destination, &explanation);
	buffer_printf(&explanation, ", and more would pass its budget of %" PRIu64, budget->bytes);
	detection.detector = "upload_budget";
	detection.rule = escaped = text_escaped(rule.data);
	detection.explanation = message_bytes(explanation.data);
	detect_respond(supervisor, budget->response, &detection);
}

void supervisor_follow_restraints(struct supervisor *supervisor)
{
	struct enforcer *enforcer = supervisor->slot.enforcer;

	for (size_t i = 0; i < enforcer->state->meter_count; i++) {
		struct upload_meter *meter = &enforcer->state->meters[i];

		if (!__atomic_load_n(&meter->spent, __ATOMIC_ACQUIRE) || meter->answered)
			continue;
		meter->answered = 1;
		supervisor_drain_ring(supervisor); /* what led here comes first */
		answer_spent(supervisor, &supervisor->policy->budgets[i], meter);
	}
	if (enforcer_is_narrowed(enforcer))
		supervisor_narrow(supervisor);
}

static bool is_for(const struct upload_budget *budget, const char *name,
                   const struct address *address)
{
	const struct egress_rule *to = &budget->destination;

	return to->name ? name && !strcmp(to->name, name) : range_contains(to, address);
}

void supervisor_advise_on_budget(const struct supervisor *supervisor,
                                 const struct kernel_report *report, struct buffer *out)
{
	const struct sandbox *state = supervisor->slot.enforcer->state;
	const char *name = report_host_name(supervisor, report);
	const struct upload_budget *spent = NULL;
	const struct bounding *against;

	for (size_t i = 0; i < state->meter_count; i++) {
		const struct upload_budget *budget = &supervisor->policy->budgets[i];

		if (state->meters[i].spent &&
		    (!spent || is_for(budget, name, &report->event.flow.key.remote)))
			spent = budget;
	}
	if (!spent)
		return;
	against = policy_bound_at(supervisor->policy, &spent->destination.place);
	if (against)
		policy_advise_asking(against, out);
	buffer_printf(out, against ? "; it has " : "raise ");
	budget_describe(spent, out);
}

int supervisor_check_reopening(const struct supervisor *supervisor, const struct policy *policy,
                               struct error *err)
{
	const struct egress_rule *rule = enforcer_is_narrowed(supervisor->slot.enforcer)
	                                         ? policy_reopening_rule(supervisor->policy, policy)
	                                         : NULL;

	if (!rule)
		return 0;
	return error_set(err, EPERM,
	                 "%s:%u:%u: the sandbox's egress has been narrowed, and this rule would "
	                 "open more of it; remove its 'stays_open', or start another sandbox",
	                 rule->place.file, rule->place.line, rule->place.column);
}
