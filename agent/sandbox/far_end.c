/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sandbox/far_end.h"

#include "agent/sandbox/decision.h"
#include "agent/service/service.h"
#include "policy-compiler/intersect.h"
#include "schemas/address_text.h"

/* How to speak of the party behind one kind of `via`. */
struct far_end_words {
	void (*describe_rule)(const struct supervisor *, const struct kernel_report *,
	                      struct buffer *);
	void (*describe_attempt)(const struct supervisor *, const struct kernel_report *,
	                         struct buffer *);
	void (*fill_event)(const struct supervisor *, const struct kernel_report *,
	                   Corpoclaw__Connection *, struct buffer *);
};

/* NULL until the target is whole. Where the report's text is another name, the rule has it. */
static const char *target_name(const struct supervisor *supervisor,
                               const struct kernel_report *report)
{
	const struct egress_rule *rule = report_egress_rule(supervisor, report);

	if (report->event.reason == REASON_INNER_NAME)
		return rule ? rule->name : NULL;
	return report->event.flow.far_port ? report->text.name : NULL;
}

static void tunnel_describe_rule(const struct supervisor *supervisor,
                                 const struct kernel_report *report, struct buffer *out)
{
	const struct egress_rule *rule = report_egress_rule(supervisor, report);

	if (report->event.reason == REASON_IGNORED)
		buffer_printf(out, "egress.ignore: %s", report->text.name);
	else if (rule)
		policy_describe_egress_rule(rule, out);
	else if (report->event.rule != NO_RULE)
		buffer_printf(out, "a rule of an earlier policy");
	else
		decision_default_egress_rule(supervisor->policy, out);
}

static void tunnel_describe_attempt(const struct supervisor *supervisor,
                                    const struct kernel_report *report, struct buffer *out)
{
	const struct flow_key *key = &report->event.flow.key;
	const char *target = target_name(supervisor, report);
	struct address_text address = address_format(&key->remote);

	if (target)
		buffer_printf(out, "connect to %s on port %u through", target,
		              report->event.flow.far_port);
	else if (report->event.reason == REASON_ADDRESS_TARGET && *report->text.name != '[')
		buffer_printf(out, "connect to %s through", report->text.name);
	else
		buffer_printf(out, "send a request to");
	buffer_printf(out, " the proxy %s (port %u)",
	              lookups_name_of(&supervisor->lookups, &key->remote) ?: address.text,
	              key->remote_port);
	if (report->event.reason == REASON_INNER_NAME)
		buffer_printf(out, " with the server name %s", report->text.name);
}

static void tunnel_fill_event(const struct supervisor *supervisor,
                              const struct kernel_report *report, Corpoclaw__Connection *connection,
                              struct buffer *storage)
{
	const struct egress_rule *rule = report_egress_rule(supervisor, report);
	const char *target = target_name(supervisor, report);
	enum reason reason = report->event.reason;

	if (reason == REASON_INNER_NAME || (reason == REASON_RULE && rule && rule->tls))
		connection->server_name = message_bytes(report->text.name);
	if (target) {
		buffer_printf(storage, "%s:%u", target, report->event.flow.far_port);
		connection->target = storage->data;
	}
}

static void port_describe_rule(const struct supervisor *supervisor,
                               const struct kernel_report *report, struct buffer *out)
{
	const struct policy *policy = supervisor->policy;

	if (report->event.reason == REASON_PROBE)
		buffer_printf(out, "a probe of the pod's, on port %u",
		              report->event.flow.key.local_port);
	else if (report->event.rule >= policy->published_count)
		buffer_printf(out, "default deny (ingress.publish)");
	else
		policy_describe_published_port(&policy->published[report->event.rule], out);
}

static void port_describe_attempt(_unused_ const struct supervisor *supervisor,
                                  const struct kernel_report *report, struct buffer *out)
{
	const struct flow_key *key = &report->event.flow.key;
	struct address_text address = address_format(&key->remote);

	buffer_printf(out, "take a connection from %s on port %u",
	              report->event.flow.via == VIA_RELAY ? report->text.name : address.text,
	              key->local_port);
}

static void port_fill_event(_unused_ const struct supervisor *supervisor,
                            const struct kernel_report *report, Corpoclaw__Connection *connection,
                            _unused_ struct buffer *storage)
{
	bool relayed = report->event.flow.via == VIA_RELAY;

	if (relayed)
		connection->address = (char *)report->text.name;
	connection->port = report->event.flow.key.local_port;
	connection->source_port =
		relayed ? report->event.flow.far_port : report->event.flow.key.remote_port;
}

static const struct far_end_words words[] = {
	[VIA_PROXY] = { tunnel_describe_rule, tunnel_describe_attempt, tunnel_fill_event },
	[VIA_RELAY] = { port_describe_rule, port_describe_attempt, port_fill_event },
	[VIA_POD_PORT] = { port_describe_rule, port_describe_attempt, port_fill_event },
	[VIA_SERVICE] = { service_describe_rule, service_describe_attempt, service_fill_event },
	[VIA_TO_SERVICE] = { service_describe_rule, service_describe_attempt, service_fill_event },
};

void far_end_describe_rule(const struct supervisor *supervisor, const struct kernel_report *report,
                           struct buffer *out)
{
	words[report->event.flow.via].describe_rule(supervisor, report, out);
}

void far_end_describe_attempt(const struct supervisor *supervisor,
                              const struct kernel_report *report, struct buffer *out)
{
	words[report->event.flow.via].describe_attempt(supervisor, report, out);
}

void far_end_suggest_rule(const struct supervisor *supervisor, const struct kernel_report *report,
                          struct buffer *out)
{
	const char *target = target_name(supervisor, report);
	uint16_t port = report->event.flow.far_port;
	enum reason reason = report->event.reason;
	/* Before the tunnel, the port has to tell whether it is for TLS. In it, TLS was the fault.
	 */
	const struct flow_query query = { .resolved_from = target,
		                          .server_name =
		                                  reason == REASON_UNLISTED_TARGET ? NULL : "",
		                          .port = port };

	if (reason == REASON_NOT_CONNECT)
		buffer_printf(out,
		              "use an https:// URL, or have the client tunnel (curl --proxytunnel) "
		              "under a rule with 'tls: false'");
	else if (reason == REASON_ADDRESS_TARGET)
		buffer_printf(out,
		              "give the client a name in place of the address, and a rule for it");
	else if ((reason == REASON_UNLISTED_TARGET || reason == REASON_INNER_NAME ||
	          reason == REASON_NOT_TLS || reason == REASON_NO_NAME) &&
	         target)
		policy_advise_on_flow(supervisor->policy, &query, out);
}

void far_end_fill_event(const struct supervisor *supervisor, const struct kernel_report *report,
                        Corpoclaw__Connection *connection, struct buffer *storage)
{
	const struct flow_key *key = &report->event.flow.key;

	connection->server_name.len = 0;
	connection->name = (char *)(lookups_name_of(&supervisor->lookups, &key->remote) ?: "");
	connection->inbound = via_is_inbound(report->event.flow.via);
	words[report->event.flow.via].fill_event(supervisor, report, connection, storage);
}
