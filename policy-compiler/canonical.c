/* SPDX-License-Identifier: Apache-2.0 */
/* One order and one spelling for every list, so that the digest and the image depend on neither. */
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "policy-compiler/budgets.h"
#include "policy-compiler/draft.h"
#include "policy-compiler/evaluate.h"
#include "policy-compiler/labelled.h"
#include "policy-compiler/range.h"
#include "policy-compiler/terms.h"
#include "policy-compiler/values.h"

#define DEFAULT_SOCKET_FAMILIES (1 << AF_UNIX | 1 << AF_INET | 1 << AF_INET6 | 1 << AF_NETLINK)

static void sort(void *array, size_t count, size_t size, int (*compare)(const void *, const void *))
{
	if (count > 1)
		qsort(array, count, size, compare);
}

static int compare_places(const struct policy_place *a, const struct policy_place *b)
{
	return strcmp(a->file, b->file) ?: COMPARE(a->line, b->line);
}

/* All but the ports. Address rules come first, then each name's rules, brokered ones first. */
static int compare_destinations(const struct egress_rule *a, const struct egress_rule *b)
{
	int order = strcmp(a->name ?: "", b->name ?: "");

	order = order ?: COMPARE(policy_rule_is_brokered(b), policy_rule_is_brokered(a));
	order = order ?: terms_compare(a->broker, b->broker);
	order = order ?: range_compare(a, b);
	order = order ?: COMPARE(a->udp, b->udp);
	order = order ?: COMPARE(a->proxy, b->proxy);
	order = order ?: COMPARE(a->spares_host, b->spares_host);
	order = order ?: COMPARE(a->stays_open, b->stays_open);
	return order ?: COMPARE(a->tls, b->tls);
}

static int compare_rules(const void *first, const void *second)
{
	const struct egress_rule *a = first, *b = second;

	return compare_destinations(a, b) ?: compare_places(&a->place, &b->place);
}

static int compare_ports(const void *a, const void *b)
{
	return ((const struct port_range *)a)->first - ((const struct port_range *)b)->first;
}

/* Rules that differ only in their ports become one, whose ranges neither overlap nor touch. */
static struct egress_rule join_rules(struct draft *draft, const struct egress_rule *rules,
                                     size_t count)
{
	struct egress_rule joined = rules[0];
	struct port_range *ports;
	size_t total = 0, last = 0;

	for (size_t i = 0; i < count; i++)
		total += rules[i].port_count;
	ports = arena_alloc(draft->kept, total * sizeof(*ports));
	for (size_t i = 0, at = 0; i < count; at += rules[i++].port_count)
		memcpy(ports + at, rules[i].ports, rules[i].port_count * sizeof(*ports));
	sort(ports, total, sizeof(*ports), compare_ports);
	for (size_t i = 1; i < total; i++) {
		if (ports[i].first > ports[last].last + 1)
			ports[++last] = ports[i];
		else
			ports[last].last = MAX(ports[last].last, ports[i].last);
	}
	/* Nothing listens on port 0, and with it the range is one block instead of sixteen. */
	if (ports->first == 1 && ports->last == UINT16_MAX)
		*ports = ALL_PORTS;
	joined.ports = ports;
	joined.port_count = last + 1;
	return joined;
}

static int permit_order(const struct egress_rule *rule)
{
	return !rule->tls + rule->udp;
}

void draft_permit_names(struct draft *draft, const struct egress_rule *rule)
{
	struct policy_permit *permit = &draft->policy->permit;
	struct egress_rule *names = permit->names;
	size_t at = 0;

	while (at < permit->name_count && permit_order(&names[at]) < permit_order(rule))
		at++;
	if (at < permit->name_count && permit_order(&names[at]) == permit_order(rule)) {
		names[at] = join_rules(draft, (struct egress_rule[]){ names[at], *rule }, 2);
		return;
	}
	memmove(&names[at + 1], &names[at], (permit->name_count++ - at) * sizeof(*names));
	names[at] = join_rules(draft, rule, 1);
}

static void count_blocks(struct draft *draft, const struct egress_rule *rule, size_t *blocks)
{
	for (size_t i = 0; i < rule->port_count; i++) {
		for (uint32_t port = rule->ports[i].first; port <= rule->ports[i].last; ++*blocks) {
			unsigned int bits = port_block_bits(port, rule->ports[i].last);

			draft->policy->settings.block_sizes |= 1u << bits;
			port += 1u << bits;
		}
	}
	if (rule->broker)
		draft->policy->settings.block_sizes |= 1; /* for DOOR_SERVICE_PORT */
	if (*blocks > POLICY_PORT_BLOCKS_MAX)
		draft_fail(draft, &rule->place,
		           "too many rules and ports: the limit is %u port blocks, of which a port "
		           "takes one and a range up to 30",
		           POLICY_PORT_BLOCKS_MAX);
}

/* Under a bound, only one that both sides keep open: whoever picks a proxy can read the tunnel. */
static void keep_proxies_open(struct draft *draft)
{
	struct egress_rule *rules = draft->egress;
	bool needed = false;

	for (size_t i = 0; i < draft->egress_count; i++)
		needed |= rules[i].stays_open && policy_rule_allows_tunnels(&rules[i]);
	for (size_t i = 0; i < draft->egress_count; i++)
		if (rules[i].proxy)
			rules[i].stays_open =
				needed && (rules[i].stays_open || !draft->policy->bounding);
}

static void finish_egress(struct draft *draft)
{
	struct egress_rule *rules = draft->egress;
	size_t count = 0, blocks = 0;

	keep_proxies_open(draft);
	sort(rules, draft->egress_count, sizeof(*rules), compare_rules);
	for (size_t start = 0, end = 0; start < draft->egress_count; start = end) {
		const struct egress_rule *previous = count ? &rules[count - 1] : NULL;
		struct egress_rule rule;

		while (end < draft->egress_count &&
		       !compare_destinations(&rules[start], &rules[end]))
			end++;
		rule = join_rules(draft, &rules[start], end - start);
		if (rule.broker && previous && previous->broker && previous->tls == rule.tls &&
		    !strcmp(previous->name, rule.name) &&
		    terms_compare(previous->broker, rule.broker))
			draft_fail(draft, &rule.place, "'%s' has another broker at %s:%u; keep one",
			           rule.name, previous->place.file, previous->place.line);
		rules[count++] = rule;
	}
	count = draft_drop_superseded(draft, rules, count);
	for (size_t i = 0; i < count; i++)
		count_blocks(draft, &rules[i], &blocks);
	draft->policy->egress = arena_copy(draft->kept, rules, count * sizeof(*rules));
	draft->policy->egress_count = count;
	draft_refuse_detours(draft);
}

/* A rule without an action of its own kills at least where one that says `deny` does. */
static int leniency(const struct path_rule *rule)
{
	if (!rule->has_action)
		return 1;
	return rule->action == ACTION_KILL ? 0 : 2;
}

static int compare_paths(const void *first, const void *second)
{
	const struct path_rule *a = first, *b = second;
	int order = strcmp(a->path, b->path) ?: leniency(a) - leniency(b);

	return order ?: compare_places(&a->place, &b->place);
}

/* Of the rules for one path, the strictest stays. */
static struct path_rules finish_paths(struct draft *draft, struct draft_paths *paths)
{
	struct path_rule *rules = paths->rules;
	size_t count = 0;

	sort(rules, paths->count, sizeof(*rules), compare_paths);
	for (size_t i = 0; i < paths->count; i++) {
		struct path_rule rule = rules[i];

		if (count && !strcmp(rules[count - 1].path, rule.path))
			continue;
		/* An action that changes nothing is a default, spelled out. */
		if (rule.action == ACTION_DENY && (policy_path_in_workspace(rule.path) ||
		                                   draft->policy->files_action == ACTION_DENY))
			rule = (struct path_rule){ .path = rule.path, .place = rule.place };
		rules[count++] = rule;
	}
	return (struct path_rules){ arena_copy(draft->kept, rules, count * sizeof(*rules)), count };
}

static int compare_variables(const void *first, const void *second)
{
	const struct draft_variable *a = first, *b = second;

	return strcmp(a->variable.name, b->variable.name) ?: COMPARE(a->order, b->order);
}

static void finish_environment(struct draft *draft)
{
	struct policy_variable *kept =
		arena_alloc(draft->kept, draft->variable_count * sizeof(*kept));
	size_t count = 0;

	sort(draft->variables, draft->variable_count, sizeof(*draft->variables), compare_variables);
	for (size_t i = 0; i < draft->variable_count; i++) {
		const struct draft_variable *entry = &draft->variables[i];

		if (!count || strcmp(kept[count - 1].name, entry->variable.name) != 0)
			count++;
		else if (entry->variable.value && entry->place.file == entry[-1].place.file)
			draft_fail(draft, &entry->place, "'%s' is also given on line %u; keep one",
			           entry->variable.name, entry[-1].place.line);
		kept[count - 1] = entry->variable;
	}
	draft->policy->environment = kept;
	draft->policy->environment_count = count;
}

void draft_finish(struct draft *draft)
{
	struct policy *policy = draft->policy;

	finish_egress(draft);
	draft_finish_budgets(draft);
	draft_finish_labels(draft);
	draft_finish_ignored(draft);
	policy->denied_files = finish_paths(draft, &draft->denied_files);
	policy->read_only_files = finish_paths(draft, &draft->read_only_files);
	policy->toolchains = finish_paths(draft, &draft->toolchains);
	policy->denied_programs = finish_paths(draft, &draft->denied_programs);
	policy->allowed_programs = finish_paths(draft, &draft->allowed_programs);
	finish_environment(draft);
	if (!draft->has_socket_families)
		policy->settings.socket_families = DEFAULT_SOCKET_FAMILIES;
}
