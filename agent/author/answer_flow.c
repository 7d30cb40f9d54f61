/* SPDX-License-Identifier: Apache-2.0 */
/* What a policy does with a connection. */
#include "agent/author/answer.h"

#include <string.h>

#include "policy-compiler/budgets.h"
#include "policy-compiler/intersect.h"
#include "policy-compiler/narrowed.h"
#include "policy-compiler/range.h"
#include "policy-compiler/services.h"
#include "policy-compiler/values.h"
#include "schemas/address_text.h"

/* The query points into the rest. */
struct flow {
	struct flow_query query;
	struct address address;
	char name[NAME_SIZE];
};

static int parse_flow(const struct question *question, struct flow *flow, struct error *err)
{
	const char *protocol = question->protocol ?: "tcp";
	struct port_range port = { HTTPS_PORT, HTTPS_PORT };

	if (question->port &&
	    (policy_parse_ports(question->port, &port, NULL) < 0 || port.first != port.last))
		return error_set(err, EINVAL, "--port takes a number from 1 to 65535, not '%s'",
		                 question->port);
	flow->query.port = port.first;
	flow->query.udp = !strcasecmp(protocol, "udp");
	if (!flow->query.udp && strcasecmp(protocol, "tcp") != 0)
		return error_set(err, EINVAL, "--protocol takes tcp or udp, not '%s'", protocol);
	if (question->ip) {
		if (!address_parse(question->ip, &flow->address))
			return error_set(err, EINVAL,
			                 "--ip takes one IPv4 or IPv6 address, not '%s'",
			                 question->ip);
		flow->query.address = &flow->address;
	}
	if (!question->name)
		return 0;
	if (address_parse(question->name, &(struct address){}))
		return error_set(err, EINVAL, "'%s' is an address; use --ip", question->name);
	flow->query.resolved_from = flow->name;
	flow->query.server_name = flow->query.udp ? NULL : flow->name;
	return policy_parse_name(question->name, flow->name, err);
}

static const char *why_unmatched(const struct policy *policy, const struct flow_query *query,
                                 enum action action)
{
	enum address_class class =
		query->address ? address_classify(query->address) : ADDRESS_PUBLIC;

	if (query->target)
		return "egress.on_violation: no name rule allows that target";
	if (class == ADDRESS_NEVER)
		return "egress.on_violation: no rule can allow this address";
	if (action == policy->settings.egress_action)
		return "egress.on_violation: no rule matches";
	if (policy->settings.egress_action == ACTION_AUDIT && class != ADDRESS_PUBLIC)
		return "egress.on_violation: audit passes only public addresses";
	return "QUIC to a host allowed over TLS fails, so that the client falls back to TCP";
}

static void answer_inbound(const struct policy *policy, const struct flow_query *query,
                           struct answer *out)
{
	for (size_t i = 0; !query->udp && i < policy->published_count; i++) {
		if (policy->published[i].port == query->port) {
			out->place = policy->published[i].place;
			return policy_describe_published_port(&policy->published[i], &out->rule);
		}
	}
	for (size_t i = 0; !query->udp && i < policy->services.count; i++) {
		if (policy->services.entries[i].port == query->port) {
			out->place = policy->services.entries[i].place;
			return service_entry_describe(&policy->services.entries[i], &out->rule);
		}
	}
	out->action = ACTION_DENY;
	buffer_printf(&out->rule, "ingress.publish does not list that port");
}

/* Answers for what goes to a proxy and is no CONNECT to a name. False for anything else. */
static bool answer_misuse_of_proxy(const struct policy *policy, const struct question *question,
                                   const struct flow_query *query, struct answer *out)
{
	const struct egress_rule *proxy = policy_proxy_rule(policy, query);

	if (question->proxy ? !question->ip : !proxy)
		return false;
	out->action = policy_evaluate_tunnel(policy, &(struct flow_query){}).action;
	buffer_printf(&out->rule, "a proxy takes only a CONNECT to a name (see --proxy)");
	if (!question->proxy) {
		out->place = proxy->place;
		buffer_printf(&out->rule, ": ");
		policy_describe_egress_rule(proxy, &out->rule);
	}
	return true;
}

static void suggest(const struct policy *policy, const struct flow_query *query, struct answer *out)
{
	const struct bounding *against;
	struct suggested_rule suggested;

	if (!policy_rule_for_flow(query, &suggested))
		return;
	policy_suggest_rule(query, &out->suggestion);
	against = policy_bound_against_rule(policy, &suggested.rule);
	out->ceiling = against ? against->bound->path : NULL;
}

static void find_budget(const struct policy *policy, const struct flow *flow, struct answer *out)
{
	const struct upload_budget *found =
		*flow->name ? policy_name_budget(policy, flow->name) : NULL;

	/* Of nested ranges, the inner one sorts last. */
	for (size_t i = policy->budget_count; !found && flow->query.address && i--;) {
		const struct egress_rule *to = &policy->budgets[i].destination;

		if (to->has_cidr && range_contains(to, flow->query.address))
			found = &policy->budgets[i];
	}
	if (found)
		budget_describe(found, &out->budget);
}

static bool is_closed_off(const struct policy *policy, const struct question *question,
                          const struct flow_query *query)
{
	if (!question->narrowed)
		return false;
	return (question->proxy ? policy_evaluate_narrowed_tunnel
	                        : policy_evaluate_narrowed)(policy, query)
	               .action == ACTION_DENY;
}

int answer_flow(const struct policy *policy, const struct question *question, struct answer *out,
                struct error *err)
{
	const struct policy_place *ignored_at;
	struct flow_verdict verdict;
	struct flow flow = {};
	int r = parse_flow(question, &flow, err);

	if (r < 0)
		return r;
	if (question->inbound && question->narrowed) {
		out->action = ACTION_DENY;
		buffer_printf(&out->rule, "once egress is narrowed, no port is published");
		return 0;
	}
	if (question->inbound) {
		answer_inbound(policy, &flow.query, out);
		return 0;
	}
	if (question->proxy && !policy_has_proxy(policy))
		return error_set(err, EINVAL, "--proxy needs a policy with a 'proxy: true' rule");
	if (answer_misuse_of_proxy(policy, question, &flow.query, out))
		return 0;
	flow.query.target = question->proxy ? flow.name : NULL;
	flow.query.target_port = flow.query.port;
	ignored_at = policy_name_ignored_at(policy, flow.name);
	if (ignored_at)
		flow.query.address = NULL; /* it resolves to none */
	verdict = (question->proxy ? policy_evaluate_tunnel : policy_evaluate_flow)(policy,
	                                                                            &flow.query);
	out->action = verdict.action;
	if (verdict.action != ACTION_DENY && is_closed_off(policy, question, &flow.query)) {
		out->action = ACTION_DENY;
		buffer_printf(&out->rule,
		              "once egress is narrowed, only rules with stays_open count");
	} else if (verdict.rule) {
		out->brokered = policy_rule_is_brokered(verdict.rule);
		find_budget(policy, &flow, out);
		out->place = verdict.rule->place;
		policy_describe_egress_rule(verdict.rule, &out->rule);
	} else if (ignored_at) {
		out->place = *ignored_at;
		buffer_printf(&out->rule, "egress.ignore: %s (%s:%u)", flow.name, ignored_at->file,
		              ignored_at->line);
	} else if (policy_name_brokered(policy, flow.name)) {
		buffer_printf(&out->rule, "no rule matches; ");
		policy_advise_on_brokered(policy, &flow.query, &out->rule);
	} else {
		buffer_printf(&out->rule, "%s", why_unmatched(policy, &flow.query, verdict.action));
		suggest(policy, &flow.query, out);
	}
	return 0;
}

void answer_free(struct answer *answer)
{
	buffer_free(&answer->rule);
	buffer_free(&answer->budget);
	buffer_free(&answer->suggestion);
}
