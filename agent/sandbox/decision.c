/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sandbox/decision.h"

#include <netinet/in.h>

#include "agent/sandbox/far_end.h"
#include "base/text.h"
#include "policy-compiler/intersect.h"
#include "schemas/address_text.h"

static const char *const reason_sentences[] = {
#define X(constant, word, sentence) [constant] = (sentence),
	REASONS(X)
#undef X
};

static const char *const silence_words[] = {
	[SILENCE_NO_HEARTBEAT] = "run on without the sensor's heartbeat",
	[SILENCE_CLOSED] = "close the sensor's stream",
	[SILENCE_GARBLED] = "send what no sensor sends",
	[SILENCE_OUTLIVED] = "run on after the sensor's last record",
};

void decision_set(struct decision *decision, enum action action, const char *reason)
{
	static const Corpoclaw__Verdict verdicts[] = {
		[ACTION_ALLOW] = CORPOCLAW__VERDICT__VERDICT_ALLOW,
		[ACTION_AUDIT] = CORPOCLAW__VERDICT__VERDICT_AUDIT,
		[ACTION_DENY] = CORPOCLAW__VERDICT__VERDICT_DENY,
		[ACTION_KILL] = CORPOCLAW__VERDICT__VERDICT_KILL,
	};
	_cleanup_free_ char *raw = buffer_take(&decision->rule);

	/* A policy's path need not be UTF-8, and a protobuf string must be. */
	text_escape(&decision->rule, raw, strlen(raw));
	corpoclaw__decision__init(&decision->message);
	decision->message.verdict = verdicts[action];
	decision->message.reason = (char *)reason;
	decision->message.rule = decision->rule.data;
}

void decision_free(struct decision *decision)
{
	buffer_free(&decision->rule);
}

void decision_default_egress_rule(const struct policy *policy, struct buffer *out)
{
	buffer_printf(out, "default deny (egress.on_violation: %s)",
	              policy->asks ? "ask" : policy_action_name(policy->settings.egress_action));
}

enum action decision_on_name(const struct policy *policy, const char *name, struct buffer *rule)
{
	const struct policy_place *ignored = policy_name_ignored_at(policy, name);
	struct egress_rules allowed = policy_name_rules(policy, name);

	if (allowed.count) {
		policy_describe_egress_rule(allowed.rules, rule);
		return ACTION_ALLOW;
	}
	if (ignored) {
		buffer_printf(rule, "egress.ignore: %s (%s:%u)", name, ignored->file,
		              ignored->line);
		return ACTION_DENY;
	}
	decision_default_egress_rule(policy, rule);
	return policy->settings.egress_action == ACTION_AUDIT ? ACTION_AUDIT : ACTION_DENY;
}

const struct egress_rule *report_egress_rule(const struct supervisor *supervisor,
                                             const struct kernel_report *report)
{
	const struct policy *policy = supervisor->policy;

	uint32_t index = report->event.rule ^ supervisor->slot.enforcer->state->policy_tag;

	return index < policy->egress_count ? &policy->egress[index] : NULL;
}

const char *report_host_name(const struct supervisor *supervisor,
                             const struct kernel_report *report)
{
	const struct egress_rule *rule = report_egress_rule(supervisor, report);

	/* One door serves all the rules with tools, or with signing. */
	if (address_is_broker_door(&report->event.flow.key.remote) && rule && !*report->text.name)
		return NULL;
	if (rule && rule->name)
		return rule->name;
	return lookups_name_of(&supervisor->lookups, &report->event.flow.key.remote);
}

const char *report_path(const struct supervisor *supervisor, const struct kernel_report *report)
{
	return file_rules_path_of(&supervisor->rootfs, report);
}

const char *report_module_operation(const struct kernel_report *report)
{
	static const char *const names[] = {
		[MODULE_INIT] = "init_module",
		[MODULE_FINIT] = "finit_module",
		[MODULE_DELETE] = "delete_module",
		[MODULE_AUTOLOAD] = "autoload",
	};

	return names[report->event.operation];
}

const char *report_protocol(const struct kernel_report *report)
{
	switch (report->event.flow.key.protocol) {
	case IPPROTO_TCP:
		return "tcp";
	case IPPROTO_UDP:
		return "udp";
	case IPPROTO_ICMP:
	case IPPROTO_ICMPV6:
		return "icmp";
	default:
		return "other";
	}
}

const char *report_reason_words(const struct kernel_report *report)
{
	return reason_sentences[report->event.reason];
}

/* A flow that broke a name rule's terms was decided by that rule. */
static void describe_flow_rule(const struct supervisor *supervisor,
                               const struct kernel_report *report, struct buffer *out)
{
	const struct egress_rule *rule = report_egress_rule(supervisor, report);
	const char *name = report_host_name(supervisor, report);

	if (report->event.flow.via)
		return far_end_describe_rule(supervisor, report, out);
	if (!rule && report->event.rule != NO_RULE) {
		buffer_printf(out, "a rule of an earlier policy");
		return;
	}
	if (!rule && name && report->event.reason != REASON_UNLISTED)
		rule = policy_evaluate_flow(
			       supervisor->policy,
			       &(struct flow_query){ .address = &report->event.flow.key.remote,
		                                     .resolved_from = name,
		                                     .server_name = name,
		                                     .port = report->event.flow.key.remote_port })
		               .rule;
	if (rule)
		policy_describe_egress_rule(rule, out);
	else
		decision_default_egress_rule(supervisor->policy, out);
}

void decision_of_report(const struct supervisor *supervisor, const struct kernel_report *report,
                        struct decision *out)
{
	if (report_is_flow(report)) {
		describe_flow_rule(supervisor, report, &out->rule);
	} else if (report->event.type == EVENT_SILENCE) {
		buffer_printf(&out->rule, "a microVM runs only while its sensor reports");
	} else if (report->event.type == EVENT_DETECTION) {
		buffer_printf(&out->rule, "%s", supervisor->responses.fatal->rule);
	} else if (report->event.type == EVENT_MODULE) {
		buffer_printf(&out->rule, "kernel.modules: deny");
	} else {
		const struct path_rule *rule =
			file_rules_rule_of(&supervisor->files, &supervisor->rootfs, report);

		if (rule)
			policy_describe_path_rule(file_report_key(report), rule, &out->rule);
		else if (report->event.reason == REASON_READ_ONLY)
			buffer_printf(&out->rule, "workspace.mode: live");
		else
			buffer_printf(&out->rule, "%s", file_report_key(report));
	}
	decision_set(out, report->event.action, reason_word(report->event.reason));
}

static void describe_flow(const struct supervisor *supervisor, const struct kernel_report *report,
                          struct buffer *out)
{
	const struct flow_key *key = &report->event.flow.key;
	const char *name = report_host_name(supervisor, report);
	struct address_text address = address_format(&key->remote);

	if (report->event.flow.via)
		return far_end_describe_attempt(supervisor, report, out);
	buffer_printf(out, "%s %s",
	              key->protocol == IPPROTO_TCP ? "connect to" : "send a packet to",
	              name ?: address.text);
	if (name && address_classify(&key->remote) != ADDRESS_NEVER)
		buffer_printf(out, " (%s)", address.text);
	if (key->remote_port)
		buffer_printf(out, " on %s port %u", report_protocol(report), key->remote_port);
	if (*report->text.name)
		buffer_printf(out, " with the server name %s", report->text.name);
}

void report_describe_attempt(const struct supervisor *supervisor,
                             const struct kernel_report *report, struct buffer *out)
{
	const struct kernel_event *event = &report->event;
	_cleanup_buffer_ struct buffer raw = {};

	if (report_is_flow(report)) {
		describe_flow(supervisor, report, &raw);
	} else if (event->type == EVENT_SILENCE) {
		buffer_printf(&raw, "%s", silence_words[event->operation]);
	} else if (event->type == EVENT_DETECTION) {
		const Corpoclaw__Detection *finding = supervisor->responses.fatal;

		buffer_printf(&raw, "set off %s: ", finding->detector);
		buffer_append(&raw, finding->explanation.data, finding->explanation.len);
	} else {
		if (event->type == EVENT_MODULE)
			buffer_printf(&raw, "%s %s", report_module_operation(report),
			              *report->text.name ? report->text.name : "(a kernel module)");
		else
			buffer_printf(&raw, "%s %s",
			              event->type == EVENT_FILE_EXEC
			                      ? "run"
			                      : file_report_operation(report),
			              report_path(supervisor, report));
		buffer_printf(&raw, ", by %.*s", (int)sizeof(event->process.name),
		              event->process.name);
	}
	text_escape(out, raw.data, raw.size);
}

static struct flow_query query_of(const struct supervisor *supervisor,
                                  const struct kernel_report *report)
{
	const struct flow_key *key = &report->event.flow.key;
	enum reason reason = report->event.reason;
	struct flow_query query = {
		.address = &key->remote,
		.resolved_from = report_host_name(supervisor, report),
		.server_name = reason == REASON_WRONG_NAME ? report->text.name : NULL,
		.port = key->remote_port,
		.udp = key->protocol == IPPROTO_UDP,
	};

	/* A listed name on another port: what it would have sent is not known yet. */
	if (reason == REASON_UNLISTED && key->remote_port == 443 && !query.udp)
		query.server_name = query.resolved_from;
	return query;
}

static void suggest_egress_rule(const struct supervisor *supervisor,
                                const struct kernel_report *report, struct buffer *out)
{
	const struct flow_query query = query_of(supervisor, report);

	if (report->event.flow.via)
		return far_end_suggest_rule(supervisor, report, out);
	if (report->event.reason <= REASON_QUIC)
		policy_advise_on_flow(supervisor->policy, &query, out);
}

void report_suggest_option(const struct supervisor *supervisor, const struct kernel_report *report,
                           struct buffer *out)
{
	_cleanup_buffer_ struct buffer unused = {};
	struct suggested_rule suggested;
	struct flow_query query;

	if (!report_is_flow(report) || report->event.flow.via || report->event.reason > REASON_QUIC)
		return;
	query = query_of(supervisor, report);
	if (policy_advise_on_brokered(supervisor->policy, &query, &unused) ||
	    !policy_rule_for_flow(&query, &suggested) || !suggested.rule.tls ||
	    suggested.rule.has_cidr ||
	    policy_bound_against_rule(supervisor->policy, &suggested.rule))
		return;
	buffer_printf(out, "  just once: corpoclaw run --allow %s", suggested.name);
	if (query.port != 443)
		buffer_printf(out, ":%u", query.port);
	buffer_printf(out, " ...\n");
}

void report_suggest_change(const struct supervisor *supervisor, const struct kernel_report *report,
                           struct buffer *out)
{
	_cleanup_buffer_ struct buffer raw = {};
	const struct bounding *against;

	if (report->event.reason == REASON_UPLOAD_BUDGET) {
		supervisor_advise_on_budget(supervisor, report, &raw);
	} else if (report_is_flow(report)) {
		suggest_egress_rule(supervisor, report, &raw);
	} else if (report->event.type == EVENT_DETECTION) {
		buffer_printf(&raw, "have that rule's author loosen it or soften its response");
	} else if (report->event.reason == REASON_UNLISTED_PROGRAM) {
		against = policy_bound_on_programs(supervisor->policy,
		                                   report_path(supervisor, report));
		if (against)
			policy_advise_asking(against, &raw);
		else
			buffer_printf(&raw, "add it or its folder to exec.allow");
	} else if (report->event.type != EVENT_MODULE && report->event.type != EVENT_SILENCE) {
		const struct path_rule *rule =
			file_rules_rule_of(&supervisor->files, &supervisor->rootfs, report);

		against = rule ? policy_bound_at(supervisor->policy, &rule->place) : NULL;
		if (against)
			policy_advise_asking(against, &raw);
		else if (rule)
			buffer_printf(&raw, "remove %s from %s, at %s:%u", rule->path,
			              file_report_key(report), rule->place.file, rule->place.line);
	}
	text_escape(out, raw.data, raw.size);
}
