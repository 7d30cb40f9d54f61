/* SPDX-License-Identifier: Apache-2.0 */
/* Rules as text that could be pasted into a policy. */
#include <arpa/inet.h>
#include <string.h>

#include "policy-compiler/evaluate.h"
#include "policy-compiler/range.h"
#include "policy-compiler/services.h"
#include "policy-compiler/spell.h"
#include "policy-compiler/terms.h"
#include "policy-compiler/values.h"
#include "schemas/address_text.h"

static void append_ports(const struct egress_rule *rule, struct buffer *out)
{
	for (size_t i = 0; i < rule->port_count; i++) {
		const struct port_range *range = &rule->ports[i];

		buffer_printf(out, "%s%u", i ? ", " : ", ports: [", range->first ?: 1);
		if (range->last != range->first)
			buffer_printf(out, "-%u", range->last);
	}
	buffer_printf(out, "]");
}

static void append_keys(const struct egress_rule *rule, bool with_ports, struct buffer *out)
{
	if (rule->name)
		buffer_printf(out, "name: %s%s", rule->name, rule->has_cidr ? ", " : "");
	if (rule->has_cidr) {
		const char *quote = address_is_ipv4(&rule->network) ? "" : "\"";

		buffer_printf(out, "cidr: %s", quote);
		range_format(&rule->network, rule->prefix_bits, out);
		buffer_printf(out, "%s", quote);
	}
	if (with_ports)
		append_ports(rule, out);
	if (rule->udp)
		buffer_printf(out, ", protocol: udp");
	if (rule->proxy)
		buffer_printf(out, ", proxy: true");
	else if (rule->name && !rule->tls && !policy_name_is_sandbox(rule->name))
		buffer_printf(out, ", tls: false");
	if (rule->stays_open && !rule->proxy)
		buffer_printf(out, ", stays_open: true");
}

static void append_rule(const struct egress_rule *rule, bool in_full, struct buffer *out)
{
	buffer_printf(out, "{");
	append_keys(rule, rule->name || rule->ports->first, out);
	if (rule->broker)
		buffer_printf(out, ", broker: %s", in_full ? "" : "...");
	if (rule->broker && in_full)
		terms_describe(rule->broker, out);
	buffer_printf(out, "}");
	spell_place(&rule->place, out);
}

void policy_describe_egress_rule(const struct egress_rule *rule, struct buffer *out)
{
	append_rule(rule, false, out);
}

void policy_describe_rule_in_full(const struct egress_rule *rule, struct buffer *out)
{
	append_rule(rule, true, out);
}

void policy_describe_published_port(const struct published_port *entry, struct buffer *out)
{
	const char *quote = address_is_ipv4(&entry->address) ? "" : "\"";

	buffer_printf(out, "ingress.publish: {port: %u, host_port: %u, address: %s%s%s}",
	              entry->port, entry->host_port, quote, address_format(&entry->address).text,
	              quote);
	spell_place(&entry->place, out);
}

void policy_describe_path_rule(const char *key, const struct path_rule *rule, struct buffer *out)
{
	buffer_printf(out, "%s: %s", key, rule->path);
	spell_place(&rule->place, out);
}

static bool in_sinkhole(const struct address *address)
{
	return address_is_ipv4(address) && ntohl(address->words[3]) - SINKHOLE_NET4 < SINKHOLE_SIZE;
}

static bool rule_for_service(const struct flow_query *query, struct suggested_rule *out)
{
	out->port = (struct port_range){ query->port, query->port };
	out->rule = (struct egress_rule){ .name = out->name, .ports = &out->port, .port_count = 1 };
	return query->port && !query->udp && !query->target &&
	       (!query->address || in_sinkhole(query->address) ||
	        policy_name_reaches(out->name, query->address));
}

bool policy_rule_for_flow(const struct flow_query *query, struct suggested_rule *out)
{
	const struct address *address =
		query->address && !in_sinkhole(query->address) ? query->address : NULL;
	enum address_class class = address ? address_classify(address) : ADDRESS_PUBLIC;
	const char *server_name = query->udp ? NULL : query->server_name;
	const char *wanted = address && server_name ? server_name : query->resolved_from;
	struct egress_rule rule = { .udp = query->udp, .ports = &out->port, .port_count = 1 };
	/* The names are the workload's, and the suggestion gets pasted: only valid ones go in. */
	bool is_named = wanted && policy_parse_name(wanted, out->name, NULL) == 0;

	if (is_named && policy_name_is_sandbox(out->name))
		return rule_for_service(query, out);
	if (class == ADDRESS_NEVER || !query->port)
		return false;
	if (is_named && class != ADDRESS_GUARDED) {
		rule.name = out->name;
		/* A connection to the sinkhole ends before its hello, so the port has to tell. */
		rule.tls = server_name ? !strcmp(server_name, wanted)
		                       : !address && !query->udp && query->port == HTTPS_PORT;
	}
	if (!rule.name || (address && !policy_name_reaches(rule.name, address)) ||
	    strcmp(wanted, query->resolved_from ?: "") != 0) {
		if (!address)
			return false;
		rule.has_cidr = true;
		rule.network = *address;
		rule.prefix_bits = ADDRESS_BITS;
	}
	out->port = (struct port_range){ query->port, query->port };
	out->rule = rule;
	return true;
}

bool policy_suggest_rule(const struct flow_query *query, struct buffer *out)
{
	struct suggested_rule suggested;
	bool bare;

	if (!policy_rule_for_flow(query, &suggested))
		return false;
	bare = suggested.rule.tls && !suggested.rule.has_cidr && query->port == HTTPS_PORT;
	buffer_printf(out, "- %s", bare ? "" : "{");
	append_keys(&suggested.rule, !bare, out);
	buffer_printf(out, "%s", bare ? "" : "}");
	return true;
}

const char *policy_action_name(enum action action)
{
	static const char *const names[] = { [ACTION_ALLOW] = "allow",
		                             [ACTION_AUDIT] = "audit",
		                             [ACTION_DENY] = "deny",
		                             [ACTION_KILL] = "kill" };

	return names[action];
}
