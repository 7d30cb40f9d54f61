/* SPDX-License-Identifier: Apache-2.0 */
#include <string.h>

#include "base/text.h"
#include "policy-compiler/node.h"
#include "policy-compiler/services.h"
#include "policy-compiler/values.h"

#define TRAIT_LENGTH_MAX 256

static int parse_label(const char *text, char out[static NAME_SIZE], struct error *err)
{
	int r = policy_parse_name(text, out, err);

	if (!r && strchr(out, '.'))
		return error_set(err, EINVAL,
		                 "'%.80s' has a dot; a service's name is one word, to which its "
		                 "clients add " SERVICE_DOMAIN,
		                 text);
	return r;
}

static const char *read_trait(struct draft *draft, const struct node *node, enum client_trait trait)
{
	char *text = arena_string(draft->kept, node_text(draft, node, "a client"));

	if (strlen(text) > TRAIT_LENGTH_MAX || strchr(text, '*'))
		draft_fail(draft, &node->place,
		           "'%s' is one exact value of up to %d bytes, with no wildcard",
		           client_trait_keys[trait], TRAIT_LENGTH_MAX);
	if (trait == CLIENT_DIGEST && !policy_is_digest(text_lower(text)))
		draft_fail(draft, &node->place,
		           "'digest' is sha256: and 64 hex digits, as `policy check` prints it");
	return text;
}

static void read_client(struct draft *draft, const struct node *node, struct service_entry entry)
{
	static const struct word words[] = { { "same_tenant", 1 }, {} };
	const struct node *traits[CLIENT_TRAITS] = {};
	struct field fields[CLIENT_TRAITS + 1] = {};
	bool named = false;

	for (enum client_trait trait = 0; trait < CLIENT_TRAITS; trait++)
		fields[trait] = (struct field){ client_trait_keys[trait], &traits[trait] };
	if (node->kind == NODE_SCALAR)
		named = node_word(draft, node, "a client without keys such as 'tenant'", words, 0);
	else
		node_fields(draft, node, "a client", fields);
	for (enum client_trait trait = 0; trait < CLIENT_TRAITS; trait++) {
		entry.client[trait] =
			traits[trait] ? read_trait(draft, traits[trait], trait) : NULL;
		named |= traits[trait] != NULL;
	}
	if (!named)
		draft_fail(draft, &node->place,
		           "this client is empty; write same_tenant, or {tenant: NAME}");
	entry.place = node->place;
	if (!draft->failed)
		draft_add_service(draft, &entry);
}

static void read_service(struct draft *draft, const struct node *node)
{
	const struct node *name = NULL, *port = NULL, *clients = NULL;
	struct service_entry entry = {};
	char label[NAME_SIZE];
	struct node_list list;

	NODE_FIELDS(draft, node, "a service", { "name", &name }, { "port", &port },
	            { "clients", &clients });
	list = node_list(draft, clients);
	if (!name || !port || !list.count)
		return draft_fail(draft, &node->place,
		                  "a service needs all three of {name: llm, port: 11434, clients: "
		                  "[same_tenant]}");
	if (NODE_PARSE(draft, name, "'name'", parse_label, label))
		entry.name = arena_string(draft->kept, label);
	NODE_PARSE(draft, port, "'port'", policy_parse_port, &entry.port);
	for (size_t i = 0; i < list.count && !draft->failed; i++)
		read_client(draft, list.items[i], entry);
}

void draft_read_services(struct draft *draft, const struct node *node)
{
	struct node_list list = node_list(draft, node);

	for (size_t i = 0; i < list.count && !draft->failed; i++)
		read_service(draft, list.items[i]);
}

void draft_read_service_permit(struct draft *draft, const struct node *node)
{
	static const struct word scopes[] = { { "none", SERVICES_NONE },
		                              { "same_tenant", SERVICES_SAME_TENANT },
		                              { "any_tenant", SERVICES_ANY_TENANT },
		                              {} };
	struct policy_permit *permit = &draft->policy->permit;

	permit->services = node_word(draft, node, "permit.services", scopes, permit->services);
}

void draft_check_service_rule(struct draft *draft, const struct egress_rule *rule, bool has_ports)
{
	if (rule->has_cidr || rule->udp || rule->tls || rule->proxy || rule->broker)
		draft_fail(
			draft, &rule->place,
			"'%s' is another sandbox's service, which is plain TCP; its rule takes no "
			"'cidr', 'tls', 'protocol', 'proxy' or 'broker'",
			rule->name);
	if (!has_ports)
		draft_fail(draft, &rule->place,
		           "a service needs its port; add one, as in 'ports: [11434]'");
}
