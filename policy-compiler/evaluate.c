/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/evaluate.h"

#include <string.h>

#include "policy-compiler/draft.h"
#include "policy-compiler/range.h"
#include "policy-compiler/services.h"
#include "policy-compiler/values.h"

static bool same_name(const char *a, const char *b)
{
	return a && b && !strcmp(a, b);
}

/* How many rules sort before the name or, with `or_equal`, not after it. */
static size_t rules_before(const struct policy *policy, const char *name, bool or_equal)
{
	size_t low = 0, high = policy->egress_count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const char *other = policy->egress[middle].name;

		if (!other || strcmp(other, name) < (int)or_equal)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct egress_rules policy_name_rules(const struct policy *policy, const char *name)
{
	size_t first = rules_before(policy, name, false), end = rules_before(policy, name, true);

	return (struct egress_rules){ first < end ? &policy->egress[first] : NULL, end - first };
}

static int compare_with_ignored(const void *name, const void *entry)
{
	return strcmp(name, ((const struct ignored_name *)entry)->name);
}

const struct policy_place *policy_name_ignored_at(const struct policy *policy, const char *name)
{
	const struct ignored_name *entry =
		bsearch(name, policy->storage->ignored, policy->storage->ignored_count,
	                sizeof(*entry), compare_with_ignored);

	return entry ? &entry->place : NULL;
}

enum name_status policy_name_status(const struct policy *policy, const char *name)
{
	if (policy_name_rules(policy, name).count)
		return NAME_ALLOWED;
	return policy_name_ignored_at(policy, name) ? NAME_IGNORED : NAME_UNLISTED;
}

static bool ends_with(const char *text, const char *end)
{
	return strlen(text) > strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

bool policy_name_is_service(const char *name)
{
	return ends_with(name, ".svc") || ends_with(name, ".svc.cluster.local");
}

bool policy_name_reaches(const char *name, const struct address *address)
{
	enum address_class class = address_classify(address);

	if (policy_name_is_sandbox(name))
		return address_equal(address, (struct address[]){ service_name_address(name) });
	return class == ADDRESS_PUBLIC ||
	       (class == ADDRESS_PRIVATE && policy_name_is_service(name));
}

bool rules_may_share_address(const struct egress_rule *a, const struct egress_rule *b)
{
	const struct egress_rule *ranged = a->has_cidr ? a : b, *named = a->has_cidr ? b : a;

	if (policy_name_is_sandbox(a->name) || policy_name_is_sandbox(b->name))
		return same_name(a->name, b->name);
	if (a->has_cidr && b->has_cidr)
		return ranges_overlap(a, b);
	return !ranged->has_cidr ||
	       (range_class(ranged) <= ADDRESS_PRIVATE &&
	        (policy_name_is_service(named->name) || !range_is_private(ranged)));
}

static bool is_door(const struct address *address, enum door_kind kind)
{
	const struct address door = address_of_door(kind);

	return address && address_equal(address, &door);
}

static bool covers_address(const struct egress_rule *rule, const struct address *address,
                           const char *resolved_from)
{
	enum address_class class;

	if (policy_rule_is_brokered(rule))
		return is_door(address, DOOR_HTTPS);
	/* Whichever address it is: the name's own rules cover it, and so does "all of IPv4". */
	if (!address)
		return rule->name ? same_name(rule->name, resolved_from)
		                  : rule->prefix_bits == IPV4_MAPPED_BITS &&
		                            address_is_ipv4(&rule->network);
	class = address_classify(address);
	if (!rule->has_cidr)
		return same_name(rule->name, resolved_from) &&
		       policy_name_reaches(rule->name, address);
	if (class == ADDRESS_GUARDED && (rule->name || rule->prefix_bits < ADDRESS_BITS))
		return false;
	return class != ADDRESS_NEVER && range_contains(rule, address);
}

bool policy_name_may_use(const struct policy *policy, const char *name,
                         const struct address *address)
{
	struct egress_rules named = policy_name_rules(policy, name);

	for (size_t i = 0; named.rules && i < named.count; i++)
		if (covers_address(&named.rules[i], address, name))
			return true;
	return false;
}

/* The size, in bits, of the widest aligned run around the port that the rule allows; else -1. */
static int port_width(const struct egress_rule *rule, uint16_t port)
{
	for (size_t i = 0; i < rule->port_count; i++) {
		for (int bits = 16; bits >= 0; bits--) {
			int low = (1 << bits) - 1;

			if ((port & ~low) >= rule->ports[i].first &&
			    (port | low) <= rule->ports[i].last)
				return bits;
		}
	}
	return -1;
}

enum check {
	CHECK_NOTHING,
	CHECK_HELLO,
	CHECK_CONNECT,
};

/*
 * The most specific rule that fits: the narrowest ports, then a written range before a resolved
 * address, then the longest prefix. Without a server name, any TLS rule fits.
 */
static const struct egress_rule *best_rule(const struct policy *policy,
                                           const struct flow_query *query, enum check check)
{
	const struct egress_rule *best = NULL;
	bool tls = check == CHECK_HELLO;
	int best_rank = 0;

	for (size_t i = 0; i < policy->egress_count; i++) {
		const struct egress_rule *rule = &policy->egress[i];
		int width, rank;

		if (rule->tls != tls || rule->proxy != (check == CHECK_CONNECT) ||
		    rule->udp != query->udp ||
		    (tls && query->server_name && !same_name(rule->name, query->server_name)) ||
		    !covers_address(rule, query->address, query->resolved_from))
			continue;
		width = port_width(rule, query->port);
		rank = width * 256;
		if (!policy_rule_is_brokered(rule))
			rank += rule->has_cidr ? ADDRESS_BITS - rule->prefix_bits : 255;
		if (width >= 0 && (!best || rank < best_rank)) {
			best = rule;
			best_rank = rank;
		}
	}
	return best;
}

/* See SCOPE_ELSEWHERE. */
static bool is_served_elsewhere(const struct policy *policy, const struct flow_query *query)
{
	bool at_door = is_door(query->address, DOOR_HTTPS);

	for (size_t i = 0; !query->udp && i < policy->egress_count; i++) {
		const struct egress_rule *rule = &policy->egress[i];

		if (!rule->broker || port_width(rule, query->port) < 0 ||
		    policy_rule_is_brokered(rule) == at_door ||
		    !policy_name_brokered(policy, rule->name) ||
		    !policy_name_goes_direct(policy, rule->name))
			continue;
		if (at_door || (query->address && same_name(rule->name, query->resolved_from) &&
		                policy_name_may_use(policy, rule->name, query->address)))
			return true;
	}
	return false;
}

bool policy_reads_hello(const struct policy *policy, const struct flow_query *query)
{
	struct flow_query over_tcp = *query;

	over_tcp.udp = false;
	over_tcp.server_name = NULL;
	return best_rule(policy, &over_tcp, CHECK_HELLO);
}

/* A client that tries QUIC first falls back to TCP, and one address to the next, if it lives. */
static bool is_honest_miss(const struct policy *policy, const struct flow_query *query)
{
	return policy_reads_hello(policy, query) ? query->udp : is_served_elsewhere(policy, query);
}

static const struct egress_rule *service_rule(const struct policy *policy,
                                              const struct flow_query *query)
{
	for (enum door_kind kind = DOOR_SSH_AGENT; kind < DOOR_KINDS; kind++)
		if (is_door(query->address, kind) && query->port == DOOR_SERVICE_PORT &&
		    !query->udp)
			return policy_door_rule(policy, kind);
	return NULL;
}

/* Whether a client that looks the name up ends at the door. */
static bool resolves_to_door(const struct policy *policy, const struct flow_query *query)
{
	struct egress_rules named = policy_name_rules(policy, query->resolved_from);

	for (size_t i = 0; named.rules && i < named.count; i++)
		if (!policy_rule_is_brokered(&named.rules[i]) &&
		    port_width(&named.rules[i], query->port) >= 0)
			return false;
	return policy_name_brokered(policy, query->resolved_from);
}

const struct egress_rule *policy_proxy_rule(const struct policy *policy,
                                            const struct flow_query *query)
{
	return best_rule(policy, query, CHECK_CONNECT);
}

bool policy_has_proxy(const struct policy *policy)
{
	for (size_t i = 0; i < policy->egress_count; i++)
		if (policy->egress[i].proxy)
			return true;
	return false;
}

/* A tunnel would lead around a broker. */
bool policy_rule_allows_tunnels(const struct egress_rule *rule)
{
	return rule->name && !rule->udp && !rule->proxy && !policy_rule_is_brokered(rule) &&
	       !policy_name_is_sandbox(rule->name);
}

/* One with no TLS check, then the narrowest ports. The proxy picks the address. */
static const struct egress_rule *tunnel_rule(const struct policy *policy, const char *name,
                                             uint16_t port)
{
	struct egress_rules named = policy_name_rules(policy, name);
	const struct egress_rule *best = NULL;
	int best_rank = 0;

	for (size_t i = 0; named.rules && i < named.count; i++) {
		const struct egress_rule *rule = &named.rules[i];
		int width = port_width(rule, port), rank = rule->tls * 256 + width;

		if (policy_rule_allows_tunnels(rule) && width >= 0 && (!best || rank < best_rank)) {
			best = rule;
			best_rank = rank;
		}
	}
	return best;
}

struct flow_verdict policy_evaluate_tunnel(const struct policy *policy,
                                           const struct flow_query *query)
{
	enum action otherwise = policy->settings.egress_action;
	const struct egress_rule *rule;

	if (!query->target)
		return (struct flow_verdict){ .action = MAX(otherwise, ACTION_DENY) };
	if (policy_name_ignored_at(policy, query->target))
		return (struct flow_verdict){ .action = ACTION_DENY };
	rule = tunnel_rule(policy, query->target, query->target_port);
	if (rule && (!rule->tls || same_name(query->server_name, query->target)))
		return (struct flow_verdict){ ACTION_ALLOW, rule };
	return (struct flow_verdict){ .action = otherwise };
}

struct flow_verdict policy_evaluate_flow(const struct policy *policy,
                                         const struct flow_query *query)
{
	enum action otherwise = policy->settings.egress_action;
	struct address door = address_of_door(DOOR_HTTPS);
	const struct egress_rule *rule;
	struct flow_query at_door;

	if (!query->address && query->resolved_from) {
		enum name_status status = policy_name_status(policy, query->resolved_from);

		if (status == NAME_IGNORED)
			return (struct flow_verdict){ .action = ACTION_DENY };
		if (status == NAME_UNLISTED && policy_name_is_sandbox(query->resolved_from))
			return (struct flow_verdict){ .action = MAX(otherwise, ACTION_DENY) };
		/* It gets a sinkhole address, which no range covers. */
		if (status == NAME_UNLISTED && otherwise != ACTION_AUDIT)
			return (struct flow_verdict){ .action = otherwise };
		if (policy_name_is_sandbox(query->resolved_from))
			door = service_name_address(query->resolved_from);
		if (address_is_service(&door) || resolves_to_door(policy, query)) {
			at_door = *query;
			at_door.address = &door;
			query = &at_door;
		}
	}
	if (policy_proxy_rule(policy, query))
		return policy_evaluate_tunnel(policy, query);
	rule = service_rule(policy, query) ?: best_rule(policy, query, CHECK_NOTHING);
	if (!rule && query->server_name)
		rule = best_rule(policy, query, CHECK_HELLO);
	if (rule)
		return (struct flow_verdict){ ACTION_ALLOW, rule };

	if (is_honest_miss(policy, query) || (otherwise == ACTION_AUDIT && query->address &&
	                                      address_classify(query->address) != ADDRESS_PUBLIC))
		otherwise = ACTION_DENY;
	return (struct flow_verdict){ .action = otherwise };
}

enum action policy_file_action(const struct policy *policy, const struct path_rule *rule,
                               bool inside_workspace)
{
	if (rule->has_action)
		return rule->action;
	if (inside_workspace || policy_path_in_workspace(rule->path))
		return ACTION_DENY;
	return policy->files_action;
}
