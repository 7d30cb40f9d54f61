/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sandbox/decision.h"
#include "agent/service/service.h"
#include "policy-compiler/services.h"

struct far_end service_peer(const char *sandbox, const char *tenant, uint16_t source_port)
{
	struct far_end peer = { .port = source_port };

	snprintf(peer.name.name, sizeof(peer.name.name), "%s %s", sandbox, tenant);
	return peer;
}

/* NULL at a client. For one that was refused, it is the service's first. */
static const struct service_entry *entry_of(const struct supervisor *supervisor,
                                            const struct kernel_report *report)
{
	const struct policy_services *services = &supervisor->policy->services;

	return report->event.flow.via == VIA_SERVICE && report->event.rule < services->count
	               ? &services->entries[report->event.rule]
	               : NULL;
}

static const char *name_of(const struct supervisor *supervisor, const struct kernel_report *report)
{
	const struct service_entry *entry = entry_of(supervisor, report);

	if (entry)
		return entry->name;
	return lookups_name_of(&supervisor->lookups, &report->event.flow.key.remote) ?: "";
}

void service_fill_event(const struct supervisor *supervisor, const struct kernel_report *report,
                        Corpoclaw__Connection *connection, struct buffer *storage)
{
	char *tenant;

	buffer_printf(storage, "%s", report->text.name);
	tenant = *report->text.name ? strchr(storage->data, ' ') : NULL;
	if (tenant) {
		*tenant = '\0';
		connection->peer_sandbox = storage->data;
		connection->peer_tenant = tenant + 1;
	}
	connection->name = (char *)name_of(supervisor, report);
	connection->inbound = report->event.flow.via == VIA_SERVICE;
	if (connection->inbound) {
		connection->port = report->event.flow.key.local_port;
		connection->source_port = report->event.flow.far_port;
	}
}

void service_describe_rule(const struct supervisor *supervisor, const struct kernel_report *report,
                           struct buffer *out)
{
	const struct service_entry *entry = entry_of(supervisor, report);
	const struct egress_rule *rule = report_egress_rule(supervisor, report);

	if (report->event.reason == REASON_UNLISTED_CLIENT)
		buffer_printf(out, "default deny (%singress.services)",
		              entry ? "" : "the server's ");
	else if (entry)
		service_entry_describe(entry, out);
	else if (rule)
		policy_describe_egress_rule(rule, out);
	else
		buffer_printf(out, "a rule of an earlier policy");
}

void service_describe_attempt(const struct supervisor *supervisor,
                              const struct kernel_report *report, struct buffer *out)
{
	Corpoclaw__Connection seen = CORPOCLAW__CONNECTION__INIT;
	_cleanup_buffer_ struct buffer storage = {};

	service_fill_event(supervisor, report, &seen, &storage);
	if (seen.inbound)
		buffer_printf(out, "serve '%s' on port %u to the sandbox %s of the tenant %s",
		              seen.name, seen.port, seen.peer_sandbox, seen.peer_tenant);
	else
		buffer_printf(out, "connect to %s on tcp port %u", seen.name,
		              report->event.flow.key.remote_port);
}

int policy_refuse_services(const struct policy *policy, const char *what, struct error *err)
{
	const struct policy *whole = policy_whole(policy);
	const struct policy_place *at =
		whole->services.count ? &whole->services.entries->place : NULL;

	for (size_t i = 0; !at && i < policy_stage_count(whole); i++) {
		const struct egress_rule *rule = policy_service_rule(policy_stage(whole, i));

		at = rule ? &rule->place : NULL;
	}
	if (!at)
		return 0;
	return error_set(err, EOPNOTSUPP,
	                 "%s:%u:%u: %s can neither serve nor use a sandbox's service; remove this",
	                 at->file, at->line, at->column, what);
}
