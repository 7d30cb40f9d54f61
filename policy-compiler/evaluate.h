/* SPDX-License-Identifier: Apache-2.0 */
/* The reference evaluator: what a policy means, worked out from its rules and not from its maps. */
#pragma once

#include "policy-compiler/policy.h"

enum name_status {
	NAME_UNLISTED,
	NAME_ALLOWED,
	NAME_IGNORED,
};

struct egress_rules {
	const struct egress_rule *rules; /* NULL when there are none */
	size_t count;
};

/* Names are lower case, without a trailing dot. Each costs O(log rules). */
struct egress_rules policy_name_rules(const struct policy *policy, const char *name);
/* Where egress.ignore lists the name, or NULL. */
const struct policy_place *policy_name_ignored_at(const struct policy *policy, const char *name);
enum name_status policy_name_status(const struct policy *policy, const char *name);
/* A Kubernetes Service's name ends in .svc or .svc.cluster.local. */
bool policy_name_is_service(const char *name);
/* Whether a rule without `cidr` covers an address that its name resolves to. */
bool policy_name_reaches(const char *name, const struct address *address);
/* Whether some rule for `name` could ever pass a flow to `address`, once it has resolved to it. */
bool policy_name_may_use(const struct policy *policy, const char *name,
                         const struct address *address);

/* Whether the two rules' destinations could have an address in common. */
bool rules_may_share_address(const struct egress_rule *a, const struct egress_rule *b);

/* Whether its flows go to the broker. With `tls: false` they do not, and only signing does. */
static inline bool policy_rule_is_brokered(const struct egress_rule *rule)
{
	return rule->broker && rule->tls;
}

/* The name's first brokered rule, or NULL. */
const struct egress_rule *policy_name_brokered(const struct policy *policy, const char *name);
/* Whether some rule for the name leads to its host without the broker. */
bool policy_name_goes_direct(const struct policy *policy, const char *name);
bool policy_rule_uses_door(const struct egress_rule *rule, enum door_kind kind);
/* The first rule that does, or NULL. */
const struct egress_rule *policy_door_rule(const struct policy *policy, enum door_kind kind);

struct flow_query {
	const struct address *address; /* NULL: some public address that `resolved_from` gave */
	const char *resolved_from;     /* the name whose lookup gave the address, or NULL */
	const char *server_name;       /* of the ClientHello; NULL when the flow is not TLS */
	uint16_t port;
	bool udp;
	const char *target; /* of the CONNECT that the flow opens with, or NULL */
	uint16_t target_port;
};

struct flow_verdict {
	enum action action;
	const struct egress_rule *rule; /* the one that allows it, or NULL */
};

struct flow_verdict policy_evaluate_flow(const struct policy *policy,
                                         const struct flow_query *query);

/* Whether a TLS rule, for whatever name, covers the flow's address and port. */
bool policy_reads_hello(const struct policy *policy, const struct flow_query *query);
/* The rule that makes the flow's destination a proxy, or NULL. It outranks every other. */
const struct egress_rule *policy_proxy_rule(const struct policy *policy,
                                            const struct flow_query *query);
bool policy_has_proxy(const struct policy *policy);
/* Whether the rule allows its name behind a proxy too. */
bool policy_rule_allows_tunnels(const struct egress_rule *rule);
/* The verdict at a proxy, from the query's target, target_port and server_name alone. */
struct flow_verdict policy_evaluate_tunnel(const struct policy *policy,
                                           const struct flow_query *query);

struct suggested_rule {
	struct egress_rule rule; /* points to the two below */
	struct port_range port;
	char name[NAME_SIZE];
};

/* The narrowest rule that would allow the flow. False when none can. */
bool policy_rule_for_flow(const struct flow_query *query, struct suggested_rule *out);
/*
 * Appends the `egress.allow` entry that would allow the flow, such as "- name: a.example", and
 * returns true. Returns false when no rule can.
 */
bool policy_suggest_rule(const struct flow_query *query, struct buffer *out);

/* For a refused flow to a brokered name, which no further rule can allow. False for any other. */
bool policy_advise_on_brokered(const struct policy *policy, const struct flow_query *query,
                               struct buffer *out);
/* Appends what could still reach a brokered name's host around the broker, if anything could. */
void policy_describe_detours(const struct policy *policy, struct buffer *out);
