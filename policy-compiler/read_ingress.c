/* SPDX-License-Identifier: Apache-2.0 */
#include <string.h>

#include "policy-compiler/node.h"
#include "policy-compiler/services.h"
#include "policy-compiler/values.h"
#include "schemas/address_text.h"

static bool is_loopback_or_any(const struct address *address)
{
	if (address_is_ipv4(address))
		return !address->words[3] || address->bytes[12] == IN_LOOPBACKNET;
	return !(address->words[0] | address->words[1] | address->words[2]) &&
	       ntohl(address->words[3]) <= 1;
}

int policy_parse_listener(const char *text, struct address *out, struct error *err)
{
	if (!address_parse(text, out))
		return error_set(
			err, EINVAL,
			"'%.80s' is not an address; write one of the host's, such as 127.0.0.1",
			text);
	if (address_classify(out) == ADDRESS_NEVER && !is_loopback_or_any(out))
		return error_set(err, EINVAL,
		                 "'%.80s' is multicast, reserved or in the sandboxes' own range",
		                 text);
	return 0;
}

static int compare_listeners(const struct published_port *a, const struct published_port *b)
{
	return COMPARE(a->host_port, b->host_port)
	               ?: memcmp(a->address.bytes, b->address.bytes, sizeof(a->address.bytes));
}

void draft_publish(struct draft *draft, const struct published_port *entry)
{
	struct policy *policy = draft->policy;
	struct published_port *list = (struct published_port *)policy->published;
	size_t count = policy->published_count, at = 0;

	if (!list)
		policy->published = list =
			arena_alloc(draft->kept, POLICY_PUBLISHED_MAX * sizeof(*list));
	while (at < count && compare_listeners(&list[at], entry) < 0)
		at++;
	if (at < count && !compare_listeners(&list[at], entry)) {
		if (list[at].port != entry->port)
			draft_fail(
				draft, &entry->place,
				"the host's port %u leads to port %u at %s:%u; give one of the two "
				"another 'host_port'",
				entry->host_port, list[at].port, list[at].place.file,
				list[at].place.line);
	} else if (count == POLICY_PUBLISHED_MAX) {
		draft_fail(draft, &entry->place, "too many published ports: the limit is %d",
		           POLICY_PUBLISHED_MAX);
	} else {
		memmove(&list[at + 1], &list[at], (count - at) * sizeof(*list));
		list[at] = *entry;
		policy->published_count++;
	}
}

static void read_entry(struct draft *draft, const struct node *node)
{
	const struct node *port = NULL, *host_port = NULL, *address = NULL;
	struct published_port entry = { .address = address_from_ipv4(htonl(INADDR_LOOPBACK)),
		                        .place = node->place };

	if (node->kind == NODE_SCALAR)
		port = node;
	else
		NODE_FIELDS(draft, node, "a published port", { "port", &port },
		            { "host_port", &host_port }, { "address", &address });
	if (!port)
		return draft_fail(draft, &node->place, "a published port needs 'port'");
	NODE_PARSE(draft, port, "'port'", policy_parse_port, &entry.port);
	host_port = host_port ?: port;
	NODE_PARSE(draft, host_port, "'host_port'", policy_parse_port, &entry.host_port);
	if (address)
		NODE_PARSE(draft, address, "'address'", policy_parse_listener, &entry.address);
	if (!draft->failed)
		draft_publish(draft, &entry);
}

void draft_read_ingress(struct draft *draft, const struct node *node)
{
	const struct node *publish = NULL, *services = NULL;
	struct node_list list;

	NODE_FIELDS(draft, node, "'ingress'", { "publish", &publish }, { "services", &services });
	draft_read_services(draft, services);
	list = node_list(draft, publish);
	for (size_t i = 0; i < list.count && !draft->failed; i++)
		read_entry(draft, list.items[i]);
}
