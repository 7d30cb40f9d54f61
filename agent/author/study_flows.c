/* SPDX-License-Identifier: Apache-2.0 */
/* From a past connection to what a rule would have to say. */
#include "agent/author/study.h"
#include "agent/sandbox/shadow.h"
#include "base/alloc.h"
#include "base/message.h"
#include "policy-compiler/range.h"
#include "policy-compiler/services.h"
#include "policy-compiler/values.h"
#include "schemas/address_text.h"

#define PROGRAMS_PER_NEED_MAX 4

char *need_key(const struct need *need)
{
	return xasprintf("%d%d%s %s %d%d%d%05u", need->withheld, !*need->name, need->name,
	                 need->cidr, need->proxy, need->udp, !need->tls, need->port);
}

static void credit(struct need *need, const char *program, bool seen)
{
	const json_t *known = json_object_get(need->programs, program);

	if (known ? seen : json_object_size(need->programs) < PROGRAMS_PER_NEED_MAX)
		json_object_set_new_nocheck(need->programs, program, json_boolean(seen));
}

void need_absorb(struct need *need, const struct need *other)
{
	const char *program;
	json_t *seen;

	need->marks |= other->marks;
	need->looked_up |= other->looked_up;
	need->flows += other->flows;
	need->sent += other->sent;
	need->received += other->received;
	json_object_foreach(other->programs, program, seen) {
		credit(need, program, json_is_true(seen));
	}
}

static void mark_reached(struct study *study, const char *text)
{
	char name[NAME_SIZE];

	if (text && policy_parse_name(text, name, NULL) == 0)
		study_count(study, study->reached, name);
}

/* Its place, or -1 if there is no room. */
static json_int_t add_need(struct study *study, const struct need *need)
{
	_cleanup_free_ char *key = need_key(need);
	const json_t *place = json_object_get(study->index, key);
	json_int_t at = place ? json_integer_value(place) : (json_int_t)study->need_count;

	if (place) {
		need_absorb(&study->needs[at], need);
		return at;
	}
	mark_reached(study, need->name);
	if (at == STUDY_ENTRIES_MAX) {
		study->untracked++;
		return -1;
	}
	*ARRAY_PUSH(study->needs, study->need_count) = *need;
	study->needs[at].programs = json_object();
	json_object_set_new_nocheck(study->index, key, json_integer(at));
	return at;
}

/* Ports whose protocols begin with a TLS hello, by IANA's list or by wide custom. */
static bool is_tls_port(uint16_t port)
{
	static const uint16_t ports[] = {
		443, 465, 636, 853, 993, 995, 5671, 6443, 8443, 8883, 9443
	};

	for (size_t i = 0; i < ARRAY_SIZE(ports); i++)
		if (ports[i] == port)
			return true;
	return false;
}

/* Fills in the destination. False if no rule can name it. */
static bool aim(struct need *need, const Corpoclaw__Connection *flow, struct flow_query query)
{
	_cleanup_free_ char *server = message_text(flow->server_name);
	bool unread = !*server && !shadow_flow_is_not_tls(flow) && !query.udp && !need->proxy;
	_cleanup_buffer_ struct buffer cidr = {};
	struct suggested_rule suggested;

	if (unread && (is_tls_port(query.port) || !strcmp(flow->state, "closed")))
		query.server_name = query.resolved_from;
	/* A hello for another name passes only unread, and the first name must still resolve. */
	if (*server && !query.udp && !need->proxy &&
	    (!query.resolved_from || !strcmp(server, query.resolved_from)))
		query.server_name = server;
	if (!policy_rule_for_flow(&query, &suggested))
		return false;
	/* Another sandbox's service is plain TCP on every port, and is no proxy nor behind one. */
	if (policy_name_is_sandbox(suggested.rule.name)) {
		if (*flow->target)
			return false;
		query.server_name = NULL;
		unread = false;
	}
	if (suggested.rule.has_cidr)
		range_format(&suggested.rule.network, suggested.rule.prefix_bits, &cidr);
	snprintf(need->name, sizeof(need->name), "%s", suggested.rule.name ?: "");
	snprintf(need->cidr, sizeof(need->cidr), "%s", cidr.data ?: "");
	need->port = query.port;
	need->udp = query.udp;
	need->tls = *need->name && query.server_name;
	need->looked_up = query.resolved_from;
	need->marks |= unread && *need->name ? NEED_UNREAD : 0;
	return true;
}

/* Adds the need of the proxy, unless the base has it, and turns the query to the target. */
static bool pass_proxy(struct study *study, const Corpoclaw__Connection *flow, char *target,
                       struct need proxy, struct flow_query *query)
{
	char *colon = strrchr(target, ':');
	struct port_range port;

	proxy.proxy = true;
	if (!colon || policy_parse_ports(colon + 1, &port, NULL) < 0 || query->udp ||
	    !aim(&proxy, flow, *query))
		return false;
	if (!study->base || !policy_proxy_rule(study->base, query))
		add_need(study, &proxy);
	*colon = '\0';
	mark_reached(study, target);
	*query = (struct flow_query){ .resolved_from = target, .port = port.first };
	return true;
}

static bool base_allows(const struct study *study, const Corpoclaw__Event *event, const char *name)
{
	const struct shadow_trial trial = { .names = (const char *const[]){ name, NULL } };
	Corpoclaw__Connection flow = *event->connection;
	_cleanup_buffer_ struct buffer rule = {};
	Corpoclaw__Event opening = *event;
	enum action action;

	if (!study->base)
		return false;
	flow.state = "open";
	opening.connection = &flow;
	action = shadow_verdict(&trial, study->base, &opening, &rule);
	return action == ACTION_ALLOW ||
	       (action == ACTION_DENY && flow_falls_back(study->base, &flow, name));
}

static json_int_t learn_flow(struct study *study, struct studied_run *run,
                             const Corpoclaw__Event *event)
{
	const Corpoclaw__Connection *flow = event->connection;
	bool refused = flow->decision->verdict >= CORPOCLAW__VERDICT__VERDICT_DENY, guessed, good;
	struct flow_query query = { .port = flow->port, .udp = !strcmp(flow->protocol, "udp") };
	struct need need = { .flows = 1, .withheld = refused && !study->with_refused };
	_cleanup_free_ char *target = xstrdup(flow->target);
	struct address address = {};

	query.resolved_from = trail_follow(&run->trail, flow, &guessed);
	mark_reached(study, query.resolved_from);
	if (base_allows(study, event, query.resolved_from)) {
		study->covered++;
		return -1;
	}
	good = address_parse(flow->address, &address) && flow->port <= UINT16_MAX;
	/* A door and the sinkhole stand for the name's own addresses. */
	if (address_classify(&address) != ADDRESS_NEVER || !query.resolved_from)
		query.address = &address;
	/* The cloud's metadata service is never granted on a workload's word. */
	need.withheld |= address_classify(&address) == ADDRESS_GUARDED;
	need.marks = (refused ? NEED_REFUSED : 0) | (guessed ? NEED_GUESSED_NAME : 0) |
	             (address_is_broker_door(&address) ? NEED_BROKERED : 0);
	if (good && (!*target || pass_proxy(study, flow, target, need, &query)) &&
	    aim(&need, flow, query))
		return add_need(study, &need);
	study_leave_out(study, "what no rule can allow: %s port %u of %s %s", flow->protocol,
	                flow->port, flow->address, *flow->target ? flow->target : flow->name);
	return -1;
}

/* Only some runtimes log who connects. On the others, a program's arguments may tell. */
static void find_program(const struct studied_run *run, const Corpoclaw__Connection *flow,
                         const char *peer, struct need *need)
{
	const char *caller = json_string_value(json_object_get(run->callers, peer));

	if (caller)
		return credit(need, caller, true);
	for (size_t i = 1; strcmp(flow->state, "closed") != 0 &&
	                   i <= MIN(run->program_count, STUDY_RECENT_PROGRAMS);
	     i++) {
		const struct recent_program *recent =
			&run->recent[(run->program_count - i) % STUDY_RECENT_PROGRAMS];

		if (strstr(recent->arguments, *need->name ? need->name : flow->address))
			return credit(need, recent->name, false);
	}
}

void study_see_flow(struct study *study, struct studied_run *run, const Corpoclaw__Event *event)
{
	const Corpoclaw__Connection *flow = event->connection;
	_cleanup_free_ char *peer = xasprintf("%s %u", flow->address, flow->port);
	_cleanup_free_ char *key = xasprintf("%s %s %u", peer, flow->protocol, flow->source_port);
	const json_t *opened = json_object_get(run->open, key);
	bool closed = !strcmp(flow->state, "closed");
	json_int_t at = -1;

	if (!strcmp(flow->state, "attempt")) {
		_cleanup_free_ char *name =
			flow->process ? message_text(flow->process->name) : NULL;

		if (name && json_object_size(run->callers) < TRAIL_ENTRIES_MAX)
			json_object_set_new_nocheck(run->callers, peer, json_string_nocheck(name));
		return;
	}
	if (!flow->decision || (flow->inbound && closed))
		return;
	/* One that ends before its hello has no other record. */
	if (flow_is_up_to_rules(flow) || (closed && !strcmp(flow->decision->reason, "no_hello")))
		at = learn_flow(study, run, event);
	else if (closed && opened)
		at = json_integer_value(opened);
	else if (flow->inbound && *flow->peer_sandbox)
		study_leave_out(study, "a client of '%s', for ingress.services", flow->name);
	else if (flow->inbound && !(study->base && study->base->published_count))
		study_leave_out(study, "a connection to port %u, for ingress.publish", flow->port);
	else if (!closed && !flow->inbound)
		study_leave_out(study, "what no rule can allow (%s): %s port %u of %s",
		                flow->decision->reason, flow->protocol, flow->port, flow->address);
	json_object_del(run->open, key);
	if (at < 0)
		return;
	find_program(run, flow, peer, &study->needs[at]);
	if (closed) {
		study->needs[at].sent += flow->bytes_sent;
		study->needs[at].received += flow->bytes_received;
	} else if (!strcmp(flow->state, "open") &&
	           json_object_size(run->open) < TRAIL_ENTRIES_MAX) {
		json_object_set_new_nocheck(run->open, key, json_integer(at));
	}
}
