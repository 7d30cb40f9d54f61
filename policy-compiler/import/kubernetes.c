/* SPDX-License-Identifier: Apache-2.0 */
/* NetworkPolicy, where whatever a rule leaves unsaid means "any". */
#include "policy-compiler/import/cilium.h"
#include "policy-compiler/values.h"

#define DNS_PORT 53

static struct spans port_numbers(struct job *job, const struct node *port, const struct node *end,
                                 enum dialect dialect, bool denies)
{
	const char *text = job_text(job, port, "'port'");
	unsigned long first, last = job_number(job, end, "'endPort'", UINT16_MAX);

	if (strpbrk(text, LOWER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ")) {
		job_note(job, denies ? IMPORT_STRICTER : IMPORT_LEFT_OUT, port->place,
		         "only a pod's spec says which port '%.80s' is%s; write its number", text,
		         denies ? ", so all are denied" : "");
		return denies ? every_port : (struct spans){};
	}
	first = job_number(job, port, "'port'", UINT16_MAX);
	if (last && (last < first || !*text))
		job_fail(job, end, "'endPort' needs a 'port' that is not above it");
	if (given(port) && !first && dialect == DIALECT_KUBERNETES)
		job_fail(job, port, "'%s' is not a port; leave 'port' out for all ports", text);
	if (first)
		return spans_of(job, first, last ?: first);
	return last && !denies ? spans_of(job, 1, last) : every_port;
}

static struct ports read_port(struct job *job, const struct node *entry, enum dialect dialect,
                              bool denies)
{
	enum {
		OTHER = 0,
		BOTH = 1 << TCP | 1 << UDP
	};
	static const struct word words[] = {
		{ "ANY", BOTH },   { "TCP", 1 << TCP }, { "UDP", 1 << UDP }, { "SCTP", OTHER },
		{ "VRRP", OTHER }, { "IGMP", OTHER },   { "GRE", OTHER },    { "IPIP", OTHER },
		{ "IPV6", OTHER }, { "ESP", OTHER },    { "AH", OTHER },     {},
	};
	const struct node *port = NULL, *end = NULL, *protocol = NULL;
	bool cilium = dialect == DIALECT_CILIUM;
	unsigned int protocols = cilium ? BOTH : 1 << TCP;
	struct ports ports = {};
	struct spans numbers;

	NODE_FIELDS(&job->draft, entry, "a port", { "port", &port }, { "endPort", &end },
	            { "protocol", &protocol });
	if (*job_text(job, protocol, "'protocol'"))
		protocols = node_word(&job->draft, protocol, "'protocol'", words + !cilium, OTHER);
	if (cilium && protocols && !*job_text(job, port, "'port'"))
		job_fail(job, entry, "Cilium needs a 'port' here; write \"0\" for all ports");
	numbers = port_numbers(job, port, end, dialect, denies);
	if (!protocols && !denies)
		job_note(job, IMPORT_LEFT_OUT, entry->place, "%s: a sandbox has only TCP and UDP",
		         job_text(job, protocol, "'protocol'"));
	for (int i = 0; i < PROTOCOLS; i++)
		if (protocols & 1 << i)
			ports.of[i] = numbers;
	return ports;
}

struct ports import_ports(struct job *job, const struct node *list, enum dialect dialect,
                          bool denies)
{
	struct span_heap heaps[PROTOCOLS] = {};

	FOR_EACH(entry, job_list(job, list, "ports"))
		ports_gather(job, heaps, read_port(job, entry, dialect, denies));
	return ports_finish(job, heaps);
}

void import_skip_peer(struct job *job, const struct node *peer, struct ports ports,
                      const char *what)
{
	struct spans all = spans_union(job, ports.of[TCP], ports.of[UDP]);

	if (spans_equal(all, spans_of(job, DNS_PORT, DNS_PORT)))
		job_note(job, IMPORT_LEFT_OUT, peer->place, DNS_NEEDS_NO_RULE);
	else
		job_note(job, IMPORT_LEFT_OUT, peer->place,
		         "%s: only the cluster knows these addresses; write a 'cidr' rule, or a "
		         "Service's name, as in {name: db.shop.svc, ports: [5432], tls: false}",
		         what);
}

static void read_peer(struct job *job, const struct node *peer, struct ports ports)
{
	const struct node *block = NULL, *pods = NULL, *namespaces = NULL;
	const struct node *cidr = NULL, *except = NULL;
	struct grant grant = { .place = peer->place, .ports = ports };

	NODE_FIELDS(&job->draft, peer, "a peer", { "ipBlock", &block }, { "podSelector", &pods },
	            { "namespaceSelector", &namespaces });
	if (!given(block))
		return import_skip_peer(job, peer, ports, "pods by their labels");
	if (given(pods) || given(namespaces))
		return job_fail(job, peer,
		                "a peer is an ipBlock or a selector, not both; start "
		                "each with its own '- '");
	NODE_FIELDS(&job->draft, block, "'ipBlock'", { "cidr", &cidr }, { "except", &except });
	if (!cidr)
		return job_fail(job, block, "'ipBlock' needs 'cidr'");
	grant.addresses = job_cidr(job, cidr, "'cidr'");
	grant.addresses = spans_without(job, grant.addresses, job_cidrs(job, except, "except"));
	if (job_skip_mapped(job, cidr))
		return;
	grant.addresses = job_outside(job, cidr, grant.addresses);
	grant.ports = cilium_plain_ports(job, peer, TO_CIDR, cidr, ports);
	job_grant(job, &grant);
}

static void read_rule(struct job *job, const struct node *rule)
{
	const struct node *to = NULL, *list = NULL;
	struct ports allowed;
	struct node_list peers;

	NODE_FIELDS(&job->draft, rule, "an egress rule", { "to", &to }, { "ports", &list });
	allowed = job_list(job, list, "ports").count
	                  ? import_ports(job, list, DIALECT_KUBERNETES, false)
	                  : EVERY_PORT;
	peers = job_list(job, to, "to");
	if (!peers.count)
		job_grant_anywhere(job, rule->place,
		                   cilium_plain_ports(job, rule, TO_CIDR, NULL, allowed));
	FOR_EACH(peer, peers)
		read_peer(job, peer, allowed);
}

void import_kubernetes(struct job *job, const struct source *source)
{
	static const struct word directions[] = { { "Ingress", false }, { "Egress", true }, {} };
	const struct node *types = NULL, *egress = NULL, *ingress = NULL, *selector;
	struct node_list rules;
	bool isolates;

	NODE_FIELDS(&job->draft, source->spec, "'spec'", { "egress", &egress },
	            { "ingress", &ingress }, { "policyTypes", &types },
	            { "podSelector", &selector });
	rules = job_list(job, egress, "egress");
	isolates = !filled(types) && rules.count;
	FOR_EACH(type, job_list(job, types, "policyTypes"))
		isolates |= node_word(&job->draft, type, "'policyTypes'", directions, false);
	job->isolated |= isolates;
	if (filled(ingress))
		job_note(job, IMPORT_LEFT_OUT, ingress->place, INGRESS_IS_CLOSED);
	if (!isolates && rules.count)
		job_note(job, IMPORT_LEFT_OUT, egress->place,
		         "Kubernetes ignores these rules, since 'policyTypes' lacks Egress");
	if (!isolates || !source->may_grant)
		return;
	FOR_EACH(rule, rules)
		read_rule(job, rule);
}
