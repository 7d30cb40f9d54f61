/* SPDX-License-Identifier: Apache-2.0 */
#include "base/alloc.h"
#include "policy-compiler/budgets.h"
#include "policy-compiler/labelled.h"
#include "policy-compiler/node.h"
#include "policy-compiler/range.h"
#include "policy-compiler/services.h"
#include "policy-compiler/terms.h"
#include "policy-compiler/values.h"
#include "schemas/address_text.h"

static const char *read_name(struct draft *draft, const struct node *node, const char *what)
{
	char name[NAME_SIZE];

	return NODE_PARSE(draft, node, what, policy_parse_name, name)
	               ? arena_string(draft->kept, name)
	               : "";
}

static void read_cidr(struct draft *draft, const struct node *node, struct egress_rule *rule)
{
	enum address_class class;

	if (!NODE_PARSE(draft, node, "'cidr'", policy_parse_cidr, rule))
		return;
	class = range_class(rule);
	if (class == ADDRESS_NEVER)
		draft_fail(draft, &node->place,
		           "no rule can allow '%.80s': it is loopback, multicast, reserved or the "
		           "sandboxes' own range; a sandbox's own loopback needs no rule",
		           node->text);
	else if (class == ADDRESS_GUARDED && (rule->name || rule->prefix_bits < ADDRESS_BITS))
		draft_fail(draft, &node->place,
		           "'%.80s' is link-local or a metadata service; only a rule for a single "
		           "address, without a name, can allow that",
		           node->text);
}

void draft_read_ports(struct draft *draft, const struct node *node, bool named,
                      struct egress_rule *rule)
{
	struct node_list list = node_list(draft, node);
	struct port_range *ports;

	rule->port_count = list.count ?: 1;
	rule->ports = ports = arena_alloc(&draft->scratch, rule->port_count * sizeof(*ports));
	*ports = named ? (struct port_range){ HTTPS_PORT, HTTPS_PORT } : ALL_PORTS;
	if (node && !list.count)
		draft_fail(draft, &node->place,
		           "'ports' is empty; list some, or leave it out for %s",
		           named ? "443" : "all ports");
	for (size_t i = 0; i < list.count; i++)
		NODE_PARSE(draft, list.items[i], "'ports'", policy_parse_ports, &ports[i]);
}

static void refuse_bare_rule(struct draft *draft, const struct node *node)
{
	const char *text = node_text(draft, node, "egress.allow");
	bool is_range = policy_parse_cidr(text, &(struct egress_rule){}, NULL) == 0;

	if (!is_range)
		text = read_name(draft, node, "egress.allow");
	draft_fail(draft, &node->place, "a rule needs a key; write '- %s: %s'",
	           is_range ? "cidr" : "name", text);
}

static void check_proxy(struct draft *draft, const struct egress_rule *rule, bool has_ports)
{
	if (!has_ports)
		draft_fail(draft, &rule->place,
		           "a proxy needs its port; add one, as in 'ports: [3128]'");
	if (rule->stays_open)
		draft_fail(draft, &rule->place,
		           "a proxy stays open for the names that do; move 'stays_open' to their "
		           "rules");
	if (rule->tls || rule->udp)
		draft_fail(draft, &rule->place,
		           "a proxy is spoken to in plain HTTP over TCP; remove '%s'",
		           rule->tls ? "tls" : "protocol");
}

static void read_broker(struct draft *draft, const struct node *node, struct egress_rule *rule)
{
	rule->broker = draft_read_broker(draft, node);
	if (!rule->broker->ssh && !rule->tls)
		draft_fail(draft, &node->place, "'broker' needs a rule with a name and TLS");
	if (rule->broker->ssh && (!rule->name || rule->tls || rule->udp || rule->proxy))
		draft_fail(
			draft, &node->place,
			"'ssh' needs a TCP rule with a name, 'tls: false' and ports such as [22]");
}

static void read_rule(struct draft *draft, const struct node *node)
{
	static const struct word protocols[] = { { "tcp", false }, { "udp", true }, {} };
	const struct node *name = NULL, *cidr = NULL, *ports = NULL, *protocol = NULL, *tls = NULL;
	const struct node *broker = NULL, *proxy = NULL, *stays_open = NULL, *upload = NULL;
	const struct node *labels = NULL, *phases = NULL;
	struct egress_rule rule = { .place = node->place };

	if (node->kind == NODE_SCALAR)
		return refuse_bare_rule(draft, node);
	NODE_FIELDS(draft, node, "a rule", { "name", &name }, { "cidr", &cidr },
	            { "ports", &ports }, { "protocol", &protocol }, { "tls", &tls },
	            { "broker", &broker }, { "proxy", &proxy }, { "stays_open", &stays_open },
	            { "upload", &upload }, { "labels", &labels }, { "phases", &phases });
	if (!name && !cidr)
		draft_fail(draft, &node->place, "a rule needs 'name', 'cidr' or both");
	if (name)
		rule.name = read_name(draft, name, "'name'");
	if (cidr)
		read_cidr(draft, cidr, &rule);
	/* Every phase has all the labels, since taint is armed once, at the start. */
	draft_read_labels(draft, labels, &rule);
	if (!draft_takes_rule(draft, phases, rule.name))
		return;
	draft_read_ports(draft, ports, name, &rule);
	rule.udp = node_word(draft, protocol, "'protocol'", protocols, false);
	rule.proxy = node_bool(draft, proxy, "'proxy'", false);
	rule.tls = node_bool(draft, tls, "'tls'",
	                     name && !rule.proxy && !policy_name_is_sandbox(rule.name));
	rule.stays_open = node_bool(draft, stays_open, "'stays_open'", false);
	if (upload)
		draft_read_budget(draft, upload, &rule);
	if (rule.proxy)
		check_proxy(draft, &rule, ports);

	if (tls && rule.tls && !name)
		draft_fail(draft, &tls->place, "'tls: true' checks a server name; add 'name'");
	if (protocol && rule.tls && rule.udp)
		draft_fail(
			draft, &protocol->place,
			"a server name can be checked only over TCP; add 'tls: false' to allow any "
			"UDP to the name's addresses");
	if (broker)
		read_broker(draft, broker, &rule);
	if (policy_name_is_sandbox(rule.name))
		draft_check_service_rule(draft, &rule, ports);
	*ARRAY_PUSH(draft->egress, draft->egress_count) = rule;
}

void draft_read_egress(struct draft *draft, const struct node *node)
{
	enum {
		ASK = ACTION_KILL + 1
	};
	static const struct word actions[] = { { "kill", ACTION_KILL },
		                               { "deny", ACTION_DENY },
		                               { "audit", ACTION_AUDIT },
		                               { "ask", ASK },
		                               {} };
	const struct node *allow = NULL, *ignore = NULL, *on_violation = NULL;
	unsigned int action;
	struct node_list list;

	NODE_FIELDS(draft, node, "'egress'", { "allow", &allow }, { "ignore", &ignore },
	            { "on_violation", &on_violation });
	list = node_list(draft, allow);
	for (size_t i = 0; i < list.count && !draft->failed; i++)
		read_rule(draft, list.items[i]);
	list = node_list(draft, ignore);
	for (size_t i = 0; i < list.count && !draft->failed; i++) {
		const char *name = read_name(draft, list.items[i], "egress.ignore");

		*ARRAY_PUSH(draft->ignored, draft->ignored_count) =
			(struct ignored_name){ .name = name,
			                       .place = list.items[i]->place,
			                       .first_own_rule = draft->first_own_rule,
			                       .end_of_own_rules = draft->egress_count };
	}
	if (!on_violation)
		return;
	action = node_word(draft, on_violation, "egress.on_violation", actions, ACTION_KILL);
	draft->policy->asks = action == ASK;
	draft->policy->settings.egress_action = action == ASK ? ACTION_DENY : action;
}
