/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/image.h"

#include "base/alloc.h"
#include "policy-compiler/budgets.h"
#include "policy-compiler/draft.h"
#include "policy-compiler/labelled.h"
#include "policy-compiler/narrowed.h"
#include "policy-compiler/range.h"

struct entry {
	struct target_key key;
	struct target value;
};

struct entries {
	struct entry *items;
	size_t count;
};

/* From the index of the name's first rule, which the canonical order ties to the digest. */
static uint32_t name_scope(const struct policy *policy, const char *name)
{
	return SCOPE_FIRST_NAME + (policy_name_rules(policy, name).rules - policy->egress);
}

/* An entry with TARGET_STAYS_OPEN goes in both with it and without. */
static void add_blocks(struct entries *entries, const struct egress_rule *rule, struct entry entry,
                       uint32_t scope)
{
	bool stays_open = entry.key.kind & TARGET_STAYS_OPEN;

	entry.key.scope = scope;
	for (size_t i = 0; i < rule->port_count; i++) {
		for (uint32_t port = rule->ports[i].first; port <= rule->ports[i].last;
		     port += 1u << entry.key.block_bits) {
			entry.key.first_port = port;
			entry.key.block_bits = port_block_bits(port, rule->ports[i].last);
			*ARRAY_PUSH(entries->items, entries->count) = entry;
			entries->items[entries->count - 1].key.kind &= ~TARGET_STAYS_OPEN;
			if (stays_open)
				*ARRAY_PUSH(entries->items, entries->count) = entry;
		}
	}
}

static struct entry entry_at(const struct policy *policy, const struct egress_rule *rule,
                             const struct address *network, unsigned int prefix_bits)
{
	return (struct entry){
		.key.prefix_bits = TARGET_FIXED_BITS + prefix_bits,
		.key.kind = (rule->udp ? TARGET_UDP : 0) |
		            (address_is_ipv4(network) ? TARGET_IPV4 : 0) |
		            (rule->stays_open ? TARGET_STAYS_OPEN : 0),
		.key.address = *network,
		.value.rule = rule - policy->egress,
		.value.flags = range_is_exact(rule) ? TARGET_EXACT : 0,
	};
}

static struct entry entry_at_door(const struct policy *policy, const struct egress_rule *rule,
                                  enum door_kind kind)
{
	const struct address door = address_of_door(kind);
	struct entry entry = entry_at(policy, rule, &door, ADDRESS_BITS);

	entry.value.flags = TARGET_DOOR;
	if (kind != DOOR_HTTPS && !policy_door_stays_open(policy, kind))
		entry.key.kind &= ~TARGET_STAYS_OPEN;
	return entry;
}

static void add_rule(struct entries *entries, const struct policy *policy,
                     const struct egress_rule *rule, struct entry entry)
{
	if (rule->proxy)
		add_blocks(entries, rule, entry, SCOPE_PROXY);
	else
		add_blocks(entries, rule, entry, rule->tls ? SCOPE_ANY_NAME : SCOPE_OPEN);
	if (rule->tls)
		add_blocks(entries, rule, entry, name_scope(policy, rule->name));
}

/* A brokered rule has no other entries: its `cidr` is for the broker to hold the upstream to. */
static void add_doors(struct entries *entries, const struct policy *policy,
                      const struct egress_rule *rule)
{
	const struct egress_rule service = {
		.ports = &(struct port_range){ DOOR_SERVICE_PORT, DOOR_SERVICE_PORT },
		.port_count = 1,
	};

	if (policy_rule_is_brokered(rule))
		add_rule(entries, policy, rule, entry_at_door(policy, rule, DOOR_HTTPS));
	else if (policy_name_brokered(policy, rule->name))
		add_blocks(entries, rule, entry_at_door(policy, rule, DOOR_HTTPS), SCOPE_ELSEWHERE);
	for (enum door_kind kind = DOOR_SSH_AGENT; kind < DOOR_KINDS; kind++)
		if (policy_rule_uses_door(rule, kind))
			add_blocks(entries, &service, entry_at_door(policy, rule, kind),
			           SCOPE_OPEN);
}

static void add_tunnels(struct entries *entries, const struct policy *policy,
                        const struct egress_rule *rule)
{
	const struct entry entry = {
		.key.prefix_bits = TARGET_FIXED_BITS,
		.key.kind = TARGET_TUNNEL | (rule->tls ? TARGET_TLS : 0) |
		            (rule->stays_open ? TARGET_STAYS_OPEN : 0),
		.value.rule = rule - policy->egress,
	};

	add_blocks(entries, rule, entry, name_scope(policy, rule->name));
}

static uint32_t meter_bit(const struct policy *policy, const struct upload_budget *budget)
{
	return budget ? 1u << (budget - policy->budgets) : 0;
}

static void add_metered(struct entries *entries, uint32_t scope, const struct address *network,
                        unsigned int prefix_bits, struct metered meters)
{
	*ARRAY_PUSH(entries->items, entries->count) = (struct entry){
		.key = { .prefix_bits = TARGET_FIXED_BITS + prefix_bits,
		         .scope = scope,
		         .kind = TARGET_METERED | (address_is_ipv4(network) ? TARGET_IPV4 : 0),
		         .address = *network },
		.value = { meters.always, meters.if_unread },
	};
}

/* A trie gives only its longest prefix, so each range carries the budgets of those around it. */
static struct metered meters_around(const struct policy *policy, const struct egress_rule *range)
{
	struct metered meters = {};

	for (size_t i = 0; i < policy->budget_count; i++) {
		const struct egress_rule *outer = &policy->budgets[i].destination;

		if (!outer->has_cidr || !range_covers(outer, range))
			continue;
		if (outer->name)
			meters.if_unread |=
				meter_bit(policy, policy_name_budget(policy, outer->name));
		else
			meters.always |= meter_bit(policy, &policy->budgets[i]);
	}
	return meters;
}

static void add_budgets(struct entries *entries, const struct policy *policy)
{
	struct metered tools = {};

	for (size_t i = 0; i < policy->budget_count; i++) {
		const struct egress_rule *to = &policy->budgets[i].destination;
		uint32_t bit = meter_bit(policy, &policy->budgets[i]);
		const struct egress_rule *rule;

		if (to->has_cidr) {
			add_metered(entries, SCOPE_OPEN, &to->network, to->prefix_bits,
			            meters_around(policy, to));
			continue;
		}
		rule = policy_name_rules(policy, to->name).rules;
		if (rule)
			add_metered(entries, name_scope(policy, to->name), &(struct address){}, 0,
			            (struct metered){ .always = bit });
		if (rule && policy_rule_uses_door(rule, DOOR_TOOLS))
			tools.always |= bit;
	}
	/* No range holds a door. At the one for tools, a flow could be for any of their servers. */
	for (enum door_kind kind = 0; policy->budget_count && kind < DOOR_KINDS; kind++)
		add_metered(entries, SCOPE_OPEN, (struct address[]){ address_of_door(kind) },
		            ADDRESS_BITS, kind == DOOR_TOOLS ? tools : (struct metered){});
}

static void add_labelled(struct entries *entries, uint32_t scope, const struct address *network,
                         unsigned int prefix_bits, unsigned int labels)
{
	for (unsigned int label = LABEL_PRIVATE; label <= LABEL_UNTRUSTED; label <<= 1)
		if (labels & label)
			ARRAY_PUSH(entries->items, entries->count)->key = (struct target_key){
				.prefix_bits = TARGET_FIXED_BITS + prefix_bits,
				.scope = scope,
				.first_port = label,
				.kind = TARGET_LABELLED |
				        (address_is_ipv4(network) ? TARGET_IPV4 : 0),
				.address = *network,
			};
}

/* The gateway has those labelled at a call. */
static bool serves_only_tools(const struct egress_rule *rule)
{
	return rule->broker && rule->broker->mcp && !rule->broker->n_requests && !rule->broker->git;
}

static void add_labels(struct entries *entries, const struct policy *policy)
{
	for (size_t i = 0; i < policy->labelled_count; i++) {
		const struct egress_rule *from = &policy->labelled[i].destination;

		if (from->has_cidr)
			add_labelled(entries, SCOPE_OPEN, &from->network, from->prefix_bits,
			             policy->labelled[i].labels);
	}
	for (size_t i = 0; policy->labelled_count && i < policy->egress_count; i++) {
		const struct egress_rule *rule = &policy->egress[i];
		unsigned int labels = rule->name ? policy_name_labels(policy, rule->name) : 0;

		if (!labels || serves_only_tools(rule))
			continue;
		add_labelled(entries, name_scope(policy, rule->name), &(struct address){}, 0,
		             labels);
		if (rule->has_cidr)
			add_labelled(entries, SCOPE_ANY_NAME, &rule->network, rule->prefix_bits,
			             labels);
	}
}

static void add_name(struct policy_image *image, const char *name, uint32_t scope)
{
	memcpy(image->names[image->name_count].name, name, strlen(name) + 1);
	image->name_scopes[image->name_count++] = scope;
}

static int compare_keys(const struct entry *a, const struct entry *b)
{
	return memcmp((const char *)&a->key, (const char *)&b->key, sizeof(a->key));
}

static int compare_entries(const void *first, const void *second)
{
	const struct entry *a = first, *b = second;

	return compare_keys(a, b) ?: COMPARE(a->value.rule, b->value.rule);
}

/* Of the rules that share a key the first stays. Address rules sort first, so TARGET_EXACT does. */
static void move_entries(struct entries *entries, struct target_table *table)
{
	_cleanup_free_ struct entry *items = TAKE_PTR(entries->items);
	size_t room = table->count + entries->count;

	if (!items)
		return;
	qsort(items, entries->count, sizeof(*items), compare_entries);
	table->keys = xreallocarray(table->keys, room, sizeof(*table->keys));
	table->values = xreallocarray(table->values, room, sizeof(*table->values));
	for (size_t i = 0; i < entries->count; i++) {
		if (i && !compare_keys(&items[i - 1], &items[i]))
			continue;
		table->keys[table->count] = items[i].key;
		table->values[table->count++] = items[i].value;
	}
}

void policy_image_build(const struct policy *policy, struct policy_image *out)
{
	bool proxied = policy_has_proxy(policy);
	size_t ignored = proxied ? policy->storage->ignored_count : 0;
	struct entries entries = {};
	const char *last_name = "";

	*out = (struct policy_image){
		.names = xcalloc(policy->egress_count + ignored, sizeof(*out->names)),
		.name_scopes = xcalloc(policy->egress_count + ignored, sizeof(*out->name_scopes)),
	};
	for (size_t i = 0; i < policy->egress_count; i++) {
		const struct egress_rule *rule = &policy->egress[i];
		bool tunnels = proxied && policy_rule_allows_tunnels(rule);

		if (rule->broker)
			add_doors(&entries, policy, rule);
		if (rule->has_cidr && !policy_rule_is_brokered(rule))
			add_rule(&entries, policy, rule,
			         entry_at(policy, rule, &rule->network, rule->prefix_bits));
		if (tunnels)
			add_tunnels(&entries, policy, rule);
		if ((rule->tls || tunnels) && strcmp(rule->name, last_name) != 0) {
			last_name = rule->name;
			add_name(out, last_name, name_scope(policy, last_name));
		}
	}
	for (size_t i = 0; i < ignored; i++)
		add_name(out, policy->storage->ignored[i].name, SCOPE_IGNORED);
	add_budgets(&entries, policy);
	add_labels(&entries, policy);
	move_entries(&entries, &out->targets);
}

void policy_image_grant(const struct policy *policy, const char *name,
                        const struct address *address, struct target_table *out)
{
	struct egress_rules named = policy_name_rules(policy, name);
	uint32_t meter = meter_bit(policy, policy_name_budget(policy, name));
	bool usable = policy_name_may_use(policy, name, address);
	struct entries entries = {};

	if (address_is_broker_door(address))
		return;
	if (meter)
		add_metered(&entries, SCOPE_OPEN, address, ADDRESS_BITS,
		            (struct metered){ .if_unread = meter });
	add_labelled(&entries, SCOPE_ANY_NAME, address, ADDRESS_BITS,
	             policy_name_labels(policy, name));
	for (size_t i = 0; usable && i < named.count; i++) {
		const struct egress_rule *rule = &named.rules[i];
		struct entry entry = entry_at(policy, rule, address, ADDRESS_BITS);

		if (address_is_service(address))
			entry.value.flags = TARGET_DOOR;
		if (policy_rule_is_brokered(rule))
			add_blocks(&entries, rule, entry, SCOPE_ELSEWHERE);
		else if (!rule->has_cidr && policy_name_reaches(name, address))
			add_rule(&entries, policy, rule, entry);
	}
	move_entries(&entries, out);
}

void target_table_free(struct target_table *table)
{
	free(table->keys);
	free(table->values);
	*table = (struct target_table){};
}

void policy_image_free(struct policy_image *image)
{
	target_table_free(&image->targets);
	free(image->names);
	free(image->name_scopes);
	*image = (struct policy_image){};
}
