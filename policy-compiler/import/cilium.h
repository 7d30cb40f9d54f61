/* SPDX-License-Identifier: Apache-2.0 */
/* What the parts of the reader of Cilium's policies share. */
#pragma once

#include "policy-compiler/import/job.h"

/* Notes that the reader of NetworkPolicy has too. */
#define DNS_NEEDS_NO_RULE                                                                       \
	"DNS needs no rule: a sandbox has its own resolver, which looks up the names that the " \
	"policy lists and no others"
#define INGRESS_IS_CLOSED "ingress rules: nothing comes in but through 'ingress.publish'"

enum peer_kind {
	TO_CIDR,
	TO_CIDR_SET,
	TO_ENTITIES,
	TO_SERVICES,
	TO_FQDNS,
	TO_ENDPOINTS,
	TO_NODES,
	TO_GROUPS,
	PEER_KINDS,
};

extern const char *const cilium_peer_keys[PEER_KINDS];

/* What one rule lets its peers be reached with. */
struct cilium_access {
	const struct source *source;
	struct ports ports;
	const char *server_name; /* or NULL */
};

/* What is left of the ports of an allow that has no `serverNames`. `peer` is NULL for any. */
struct ports cilium_plain_ports(struct job *job, const struct node *rule, enum peer_kind kind,
                                const struct node *peer, struct ports ports);
void cilium_allow_anywhere(struct job *job, const struct node *rule,
                           const struct cilium_access *access);
void cilium_allow_peer(struct job *job, enum peer_kind kind, const struct node *peer,
                       const struct cilium_access *access);
void cilium_deny_peer(struct job *job, enum peer_kind kind, const struct node *peer,
                      struct ports ports);
/* For a deny that covers pods. */
void cilium_warn_of_services(struct job *job, const struct node *node, struct ports ports);
/* For a rule that closes some pods or nodes, whose addresses the file does not tell. */
void cilium_deny_cluster(struct job *job, const struct node *node, struct ports ports);
