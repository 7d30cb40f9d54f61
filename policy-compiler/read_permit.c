/* SPDX-License-Identifier: Apache-2.0 */
/* `permit`: what a policy that this one bounds may have. It gives no sandbox anything. */
#include <string.h>

#include "policy-compiler/node.h"
#include "policy-compiler/range.h"
#include "policy-compiler/services.h"
#include "policy-compiler/values.h"
#include "schemas/address_text.h"

static void read_names(struct draft *draft, const struct node *node)
{
	static const struct word protocols[] = { { "tcp", false }, { "udp", true }, {} };
	const struct node *ports = NULL, *protocol = NULL, *tls = NULL;
	struct egress_rule rule = { .place = node->place };

	/* `true` is one entry with all the defaults. */
	if (node->kind != NODE_SCALAR)
		NODE_FIELDS(draft, node, "permit.any_public_name", { "ports", &ports },
		            { "protocol", &protocol }, { "tls", &tls });
	else if (!node_bool(draft, node, "permit.any_public_name", false))
		return;
	rule.udp = node_word(draft, protocol, "'protocol'", protocols, false);
	rule.tls = node_bool(draft, tls, "'tls'", true);
	if (protocol && rule.tls && rule.udp)
		draft_fail(draft, &protocol->place,
		           "a server name can be checked only over TCP; add 'tls: false'");
	draft_read_ports(draft, ports, true, &rule);
	if (!draft->failed)
		draft_permit_names(draft, &rule);
}

static int compare_listeners(const void *first, const void *second)
{
	const struct permitted_listener *a = first, *b = second;

	return memcmp(a->address.bytes, b->address.bytes, sizeof(a->address.bytes))
	               ?: COMPARE(a->ports.first, b->ports.first);
}

/* The list stays sorted, with ranges that neither overlap nor touch. */
static void add_listener(struct draft *draft, const struct node *node,
                         const struct permitted_listener *entry)
{
	struct policy_permit *permit = &draft->policy->permit;
	struct permitted_listener *list = permit->listeners;
	size_t last = 0;

	if (permit->listener_count == POLICY_PUBLISHED_MAX)
		return draft_fail(draft, &node->place, "too many ranges: the limit is %d",
		                  POLICY_PUBLISHED_MAX);
	if (!list)
		permit->listeners = list =
			arena_alloc(draft->kept, POLICY_PUBLISHED_MAX * sizeof(*list));
	list[permit->listener_count++] = *entry;
	qsort(list, permit->listener_count, sizeof(*list), compare_listeners);
	for (size_t i = 1; i < permit->listener_count; i++) {
		if (address_equal(&list[i].address, &list[last].address) &&
		    list[i].ports.first <= list[last].ports.last + 1)
			list[last].ports.last = MAX(list[last].ports.last, list[i].ports.last);
		else
			list[++last] = list[i];
	}
	permit->listener_count = last + 1;
}

static void read_listeners(struct draft *draft, const struct node *node)
{
	struct permitted_listener entry = { .address = address_from_ipv4(htonl(INADDR_LOOPBACK)) };
	const struct node *ports = NULL, *address = NULL;
	struct node_list list;

	NODE_FIELDS(draft, node, "permit.publish", { "host_ports", &ports },
	            { "address", &address });
	if (address)
		NODE_PARSE(draft, address, "'address'", policy_parse_listener, &entry.address);
	list = node_list(draft, ports);
	if (!list.count)
		draft_fail(draft, &node->place,
		           "this entry needs ports, as in 'host_ports: [1024-65535]'");
	for (size_t i = 0; i < list.count; i++)
		if (NODE_PARSE(draft, list.items[i], "'host_ports'", policy_parse_ports,
		               &entry.ports))
			add_listener(draft, list.items[i], &entry);
}

void draft_read_permit(struct draft *draft, const struct node *node)
{
	const struct node *names = NULL, *publish = NULL, *state = NULL, *services = NULL;
	struct node_list list;

	NODE_FIELDS(draft, node, "'permit'", { "any_public_name", &names }, { "publish", &publish },
	            { "state", &state }, { "services", &services });
	draft_read_service_permit(draft, services);
	if (state)
		NODE_PARSE(draft, state, "permit.state", policy_parse_budget,
		           &draft->policy->permit.state_bytes);
	list = node_list(draft, names);
	for (size_t i = 0; i < list.count && !draft->failed; i++)
		read_names(draft, list.items[i]);
	list = node_list(draft, publish);
	for (size_t i = 0; i < list.count && !draft->failed; i++)
		read_listeners(draft, list.items[i]);
}
