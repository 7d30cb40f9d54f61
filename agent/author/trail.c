/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/author/trail.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/message.h"
#include "policy-compiler/range.h"
#include "schemas/address_text.h"

#define NAMES_PER_ADDRESS_MAX 32

static const char *name_at(const json_t *names, size_t index)
{
	return json_string_value(json_array_get(names, index));
}

static void remember(struct trail *trail, const char *address, const char *name)
{
	json_t *names = json_object_get(trail->names, address);

	if (!names && json_object_size(trail->names) == TRAIL_ENTRIES_MAX)
		return;
	if (!names)
		json_object_set_new_nocheck(trail->names, address, names = json_array());
	for (size_t i = json_array_size(names); i--;)
		if (!strcmp(name_at(names, i), name))
			json_array_remove(names, i);
	if (json_array_size(names) == NAMES_PER_ADDRESS_MAX)
		json_array_remove(names, 0);
	json_array_append_new(names, json_string_nocheck(name));
}

void trail_see_lookup(struct trail *trail, const Corpoclaw__Dns *lookup)
{
	if (!trail->names)
		*trail = (struct trail){ json_object(), json_object() };
	for (size_t i = 0; i < lookup->n_addresses; i++)
		remember(trail, lookup->addresses[i], lookup->name);
	if (lookup->n_addresses && json_object_size(trail->unused) < TRAIL_ENTRIES_MAX)
		json_object_set_new_nocheck(trail->unused, lookup->name, json_true());
}

/* An allowed flow has its rule's name, which the workload need not have looked up. */
static const char *name_without_lookup(const Corpoclaw__Connection *flow, bool by_rule)
{
	struct address address = {};

	address_parse(flow->address, &address);
	if (!*flow->name || *flow->target)
		return NULL;
	return !by_rule || address_classify(&address) == ADDRESS_NEVER ? flow->name : NULL;
}

const char *trail_follow(struct trail *trail, const Corpoclaw__Connection *flow, bool *guessed)
{
	_cleanup_free_ char *server = message_text(flow->server_name);
	const json_t *names = json_object_get(trail->names, flow->address);
	bool by_rule = !strcmp(flow->decision->reason, "rule");
	const char *shown = !*server && by_rule ? flow->name : server, *name = NULL;
	size_t count = json_array_size(names);

	*guessed = false;
	if (!count)
		return name_without_lookup(flow, by_rule);
	for (size_t i = 0; i < count; i++)
		if (!strcmp(name_at(names, i), shown))
			name = name_at(names, i);
	/* The usual order is a lookup and its connection, and then the next lookup. */
	for (size_t i = 0; !name && count > 1 && i < count; i++)
		*guessed |= !json_object_get(trail->unused, name_at(names, i)) == (i == count - 1);
	/* A client may look several names up at once, and then connect to each. */
	for (size_t i = count; !name && !*server && i--;)
		if (json_object_get(trail->unused, name_at(names, i)))
			name = name_at(names, i);
	name = name ?: name_at(names, count - 1);
	json_object_del(trail->unused, name);
	return name;
}

void trail_free(struct trail *trail)
{
	json_decref(trail->names);
	json_decref(trail->unused);
}

bool flow_is_up_to_rules(const Corpoclaw__Connection *flow)
{
	static const char *const reasons[] = {
		"rule", "unlisted", "wrong_server_name", "no_server_name",    "not_tls",
		"quic", "ignored",  "unlisted_target",   "inner_server_name", "bad_hello",
	};

	if (flow->inbound || !flow->decision ||
	    (strcmp(flow->state, "open") != 0 && strcmp(flow->state, "refused") != 0) ||
	    (strcmp(flow->protocol, "tcp") != 0 && strcmp(flow->protocol, "udp") != 0))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(reasons); i++)
		if (!strcmp(flow->decision->reason, reasons[i]))
			return true;
	return false;
}

bool flow_falls_back(const struct policy *policy, const Corpoclaw__Connection *flow,
                     const char *name)
{
	const struct flow_query query = { .resolved_from = name, .port = HTTPS_PORT };

	return name && flow->port == HTTPS_PORT && !strcmp(flow->protocol, "udp") &&
	       policy_reads_hello(policy, &query);
}
