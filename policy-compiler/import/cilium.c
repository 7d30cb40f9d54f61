/* SPDX-License-Identifier: Apache-2.0 */
/* Cilium's rules, where `{}` matches nothing and a deny outranks every allow. */
#include "policy-compiler/import/cilium.h"

#include "policy-compiler/values.h"

struct rule {
	const struct source *source;
	const struct node *node;
	enum peer_kind kind;
	struct node_list peers; /* none: any */
	bool nobody;            /* it has a list of peers, and that is empty */
	const struct node *to_ports, *icmps, *required, *authentication;
};

static struct rule read_rule(struct job *job, const struct source *source, const struct node *node)
{
	struct rule rule = { .source = source, .node = node };
	const struct node *lists[PEER_KINDS] = {};
	struct field fields[PEER_KINDS + 5] = { { "toPorts", &rule.to_ports },
		                                { "icmps", &rule.icmps },
		                                { "toRequires", &rule.required },
		                                { "authentication", &rule.authentication } };

	for (int i = 0; i < PEER_KINDS; i++)
		fields[4 + i] = (struct field){ cilium_peer_keys[i], &lists[i] };
	node_fields(&job->draft, node, "an egress rule", fields);
	for (int i = 0; i < PEER_KINDS; i++) {
		struct node_list peers = job_list(job, lists[i], cilium_peer_keys[i]);

		rule.nobody |= lists[i] && !peers.count;
		if (peers.count && rule.peers.count)
			job_fail(job, node,
			         "Cilium refuses '%s' and '%s' in one rule; start each "
			         "with its own '- '",
			         cilium_peer_keys[rule.kind], cilium_peer_keys[i]);
		if (peers.count) {
			rule.peers = peers;
			rule.kind = i;
		}
	}
	if (filled(rule.icmps) && filled(rule.to_ports))
		job_fail(job, node, "Cilium refuses 'icmps' and 'toPorts' in one rule; split it");
	return rule;
}

static void allow(struct job *job, const struct rule *rule, struct ports ports,
                  const char *server_name)
{
	for (size_t i = 0; i < (rule->peers.count ?: 1) && job_charge(job, 1); i++) {
		const struct node *peer = rule->peers.count ? rule->peers.items[i] : NULL;
		struct cilium_access access = { rule->source, ports, server_name };

		if (!server_name)
			access.ports = cilium_plain_ports(job, rule->node, rule->kind, peer, ports);
		if (peer)
			cilium_allow_peer(job, rule->kind, peer, &access);
		else
			cilium_allow_anywhere(job, rule->node, &access);
	}
}

static void skip_payload_rules(struct job *job, const struct node *rules)
{
	const struct node *dns = NULL, *other;

	NODE_FIELDS(&job->draft, rules, "'rules'", { "dns", &dns }, { "http", &other },
	            { "kafka", &other }, { "l7proto", &other }, { "l7", &other });
	FOR_EACH(entry, job_list(job, dns, "dns"))
		lookups_allow(job, entry);
	if (filled(dns))
		job_note(job, IMPORT_LEFT_OUT, rules->place, DNS_NEEDS_NO_RULE);
	else
		job_note(job, IMPORT_LEFT_OUT, rules->place,
		         "no rule can look at requests, so these ports stay closed; remove 'rules' "
		         "to allow every request");
}

static void allow_ports(struct job *job, const struct rule *rule, const struct node *entry)
{
	const struct node *list = NULL, *rules = NULL, *names = NULL;
	const struct node *terminating = NULL, *originating = NULL, *listener = NULL;
	struct ports ports;

	NODE_FIELDS(&job->draft, entry, "'toPorts'", { "ports", &list }, { "rules", &rules },
	            { "serverNames", &names }, { "terminatingTLS", &terminating },
	            { "originatingTLS", &originating }, { "listener", &listener });
	ports = import_ports(job, list, DIALECT_CILIUM, false);
	if (filled(rules))
		return skip_payload_rules(job, rules);
	if (given(terminating) || given(originating) || given(listener))
		return job_note(job, IMPORT_LEFT_OUT, entry->place,
		                "Cilium's proxy stands in these connections, so these ports stay "
		                "closed; remove '%s' to allow them without it",
		                given(listener) ? "listener"
		                                : "terminatingTLS' and 'originatingTLS");
	if (!filled(list))
		return job_note(job, IMPORT_LEFT_OUT, entry->place,
		                "this lists no port; write port \"0\" for all");
	if (!filled(names))
		return allow(job, rule, ports, NULL);
	if (ports.of[UDP].count)
		job_note(job, IMPORT_LEFT_OUT, names->place,
		         "UDP: a server name can be checked only over TCP");
	ports.of[UDP] = (struct spans){};
	FOR_EACH(item, job_list(job, names, "serverNames")) {
		char name[NAME_SIZE];
		struct error cause;

		if (policy_parse_name(job_text(job, item, "'serverNames'"), name, &cause) < 0)
			job_note(job, IMPORT_LEFT_OUT, item->place, "%s", cause.message);
		else
			allow(job, rule, ports, arena_string(&job->draft.scratch, name));
	}
}

static void read_allow(struct job *job, const struct rule *rule)
{
	/* Either one also narrows what other rules allow within the cluster. */
	if (filled(rule->required) || given(rule->authentication)) {
		job_note(job, IMPORT_LEFT_OUT, rule->node->place,
		         "this rule: '%s' rests on the identities that Cilium gives to pods",
		         filled(rule->required) ? "toRequires" : "authentication");
		return cilium_deny_cluster(job, rule->node, EVERY_PORT);
	}
	if (!rule->source->may_grant)
		return;
	if (rule->nobody)
		return job_note(job, IMPORT_LEFT_OUT, rule->node->place,
		                "this rule has an empty list of peers");
	if (filled(rule->icmps))
		return job_note(job, IMPORT_LEFT_OUT, rule->icmps->place,
		                "ICMP: a sandbox has only TCP and UDP");
	FOR_EACH(entry, job_list(job, rule->to_ports, "toPorts"))
		allow_ports(job, rule, entry);
	if (!filled(rule->to_ports) && rule->peers.count)
		allow(job, rule, EVERY_PORT, NULL);
}

/* Cilium's releases differ on empty lists, so here they count as "any". */
static void deny(struct job *job, const struct rule *rule, struct ports ports)
{
	if (!rule->peers.count) {
		job_block(job, every_address, ports);
		cilium_warn_of_services(job, rule->node, ports);
	}
	for (size_t i = 0; i < rule->peers.count && job_charge(job, 1); i++)
		cilium_deny_peer(job, rule->kind, rule->peers.items[i], ports);
}

static void read_deny(struct job *job, const struct rule *rule)
{
	if (filled(rule->required))
		cilium_deny_cluster(job, rule->required, EVERY_PORT);
	/* No ICMP leaves a sandbox anyway. */
	if (filled(rule->icmps))
		return;
	FOR_EACH(entry, job_list(job, rule->to_ports, "toPorts")) {
		const struct node *list = NULL;

		NODE_FIELDS(&job->draft, entry, "the 'toPorts' of a deny rule", { "ports", &list });
		deny(job, rule,
		     filled(list) ? import_ports(job, list, DIALECT_CILIUM, true) : EVERY_PORT);
	}
	if (!filled(rule->to_ports) && rule->peers.count)
		deny(job, rule, EVERY_PORT);
}

/* In some releases the proxy refuses what it was not told of, whatever enableDefaultDeny says. */
static bool uses_proxy(struct job *job, const struct node *egress)
{
	FOR_EACH(rule, job_list(job, egress, "egress")) {
		FOR_EACH(entry, job_list(job, node_member(rule, "toPorts"), "toPorts")) {
			if (entry->count <= (node_member(entry, "ports") ? 1 : 0))
				continue;
			job_note(job, IMPORT_STRICTER, entry->place,
			         "Cilium's proxy may deny by default here, so only what is listed "
			         "is allowed, despite 'enableDefaultDeny'");
			return true;
		}
	}
	return false;
}

void import_cilium(struct job *job, const struct source *source)
{
	const struct node *egress = NULL, *denies = NULL, *ingress = NULL, *ingress_denies = NULL;
	const struct node *pods = NULL, *nodes = NULL, *defaults = NULL, *by_default = NULL, *other;

	NODE_FIELDS(&job->draft, source->spec, "'spec'", { "egress", &egress },
	            { "egressDeny", &denies }, { "ingress", &ingress },
	            { "ingressDeny", &ingress_denies }, { "endpointSelector", &pods },
	            { "nodeSelector", &nodes }, { "enableDefaultDeny", &defaults },
	            { "description", &other }, { "labels", &other }, { "log", &other });
	NODE_FIELDS(&job->draft, defaults, "'enableDefaultDeny'", { "egress", &by_default },
	            { "ingress", &other });
	if (given(pods) == given(nodes))
		return job_fail(job, source->spec,
		                "Cilium needs either 'endpointSelector' or "
		                "'nodeSelector'; '{}' selects all");
	if (given(nodes))
		return job_note(job, IMPORT_LEFT_OUT, nodes->place,
		                "this policy is for the nodes themselves, not for pods");
	if (filled(ingress) || filled(ingress_denies))
		job_note(job, IMPORT_LEFT_OUT, (filled(ingress) ? ingress : ingress_denies)->place,
		         INGRESS_IS_CLOSED);
	job->isolated |= node_bool(&job->draft, given(by_default) ? by_default : NULL,
	                           "'enableDefaultDeny'", filled(egress) || filled(denies)) ||
	                 uses_proxy(job, egress);
	FOR_EACH(node, job_list(job, egress, "egress")) {
		struct rule rule = read_rule(job, source, node);

		read_allow(job, &rule);
	}
	FOR_EACH(node, job_list(job, denies, "egressDeny")) {
		struct rule rule = read_rule(job, source, node);

		read_deny(job, &rule);
	}
}
