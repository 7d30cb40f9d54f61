/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A port that one sandbox serves to others. The server's policy lists its clients, under
 * `ingress.services`; a client's has an egress rule for a name under SERVICE_DOMAIN.
 */
#pragma once

#include "policy-compiler/policy.h"

#define SERVICE_DOMAIN ".sandbox.internal"
#define SERVICE_LABEL_SIZE 64
#define POLICY_SERVICE_ENTRIES_MAX 64

enum client_trait {
	CLIENT_TENANT,
	CLIENT_USER,
	CLIENT_TASK,
	CLIENT_POLICY,
	CLIENT_DIGEST,
	CLIENT_TRAITS,
};

/* One kind of client of one service. */
struct service_entry {
	const char *name;
	uint16_t port;
	const char *client[CLIENT_TRAITS]; /* NULL fits any, but as the tenant only the server's */
	struct policy_place place;
};

struct service_name {
	char label[SERVICE_LABEL_SIZE];
	char tenant[NAME_SIZE]; /* empty for the client's own */
};

extern const char *const client_trait_keys[CLIENT_TRAITS];

/* Whether the name is under SERVICE_DOMAIN. It is then never asked of anyone outside. */
bool policy_name_is_sandbox(const char *name);
/* These two take such a name. Its address is the same in every sandbox and policy. */
struct service_name service_name_split(const char *name);
struct address service_name_address(const char *name);
/* The first egress rule for a service, or NULL. */
const struct egress_rule *policy_service_rule(const struct policy *policy);
/* Whether `permit.services` lets a policy under this one have a rule for that name. */
bool policy_permits_service(const struct policy *bound, const char *name);

/* The first entry that admits a sandbox with those traits, or NULL. */
const struct service_entry *policy_admit_client(const struct policy *policy, const char *own_tenant,
                                                const char *name, uint16_t port,
                                                const char *const client[static CLIENT_TRAITS]);
/* Whether one entry of the policy admits every client that `entry` does. */
bool policy_covers_service(const struct policy *policy, const struct service_entry *entry);
/* "ingress.services: {name: llm, port: 80, clients: [{tenant: web}]} (p.yaml:4)". */
void service_entry_describe(const struct service_entry *entry, struct buffer *out);
/* "the sandboxes of the tenant web with the user alice". */
void service_entry_describe_clients(const struct service_entry *entry, struct buffer *out);

struct draft;
struct meeting;
struct node;

void draft_read_services(struct draft *draft, const struct node *node);
void draft_read_service_permit(struct draft *draft, const struct node *node);
/* For an egress rule whose name is a service's. */
void draft_check_service_rule(struct draft *draft, const struct egress_rule *rule, bool has_ports);
/* Keeps the list in its canonical form. */
void draft_add_service(struct draft *draft, const struct service_entry *entry);
void meet_services(struct meeting *meeting);
