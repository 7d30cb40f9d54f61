/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Tetragon's rules on connections. They only ever block, so the one thing that becomes a grant is
 * what a rule spells out as its exception.
 */
#include "policy-compiler/import/tetragon.h"
#include "policy-compiler/values.h"

#define PRIVILEGED_PORT_MAX 1023
#define EXCEPTIONS_MAX 16 /* of one hook; any after these spare nothing */

struct flows {
	struct spans addresses;
	struct ports ports;
};

struct exception {
	struct flows flows;
	const char *filters;
	struct policy_place place;
};

struct reading {
	struct flows matched;
	struct flows listed; /* as `matched`, with each "not" turned round */
	bool has_list;
	bool only_internet; /* it matches no other family of sockets */
	bool other_family;
	bool names_loopback;
};

static struct spans read_ports(struct job *job, const struct condition *condition)
{
	struct span_heap heap = {};

	if (strcasestr(condition->relation, "Priv"))
		return spans_of(job, 1, PRIVILEGED_PORT_MAX);
	FOR_EACH(value, condition->values) {
		const char *text = job_text(job, value, "'values'");
		char *end = NULL;
		unsigned long first = strtoul(text, &end, 10), last = first;

		if (*end == ':' && end[1])
			last = strtoul(end + 1, &end, 10);
		if (*end || !strspn(text, DIGITS) || last > UINT16_MAX || first > last)
			job_fail(job, value, "'%.80s' is not a port, or a range such as 80:90",
			         text);
		heap_add(job, &heap, spans_of(job, first, last));
	}
	return heap_finish(job, &heap);
}

static struct spans read_addresses(struct job *job, const struct condition *condition)
{
	struct span_heap heap = {};

	FOR_EACH(value, condition->values)
		heap_add(job, &heap, job_cidr(job, value, "'values'"));
	return heap_finish(job, &heap);
}

static size_t count_of(struct job *job, const struct condition *condition, const char *name,
                       const char *number)
{
	size_t count = 0;

	FOR_EACH(value, condition->values) {
		const char *text = job_text(job, value, "'values'");

		count += !strcasecmp(text, name) || !strcmp(text, number);
	}
	return count;
}

static void narrow(struct job *job, struct spans *matched, struct spans *listed,
                   struct spans values, bool negated)
{
	*matched = (negated ? spans_without : spans_common)(job, *matched, values);
	*listed = spans_common(job, *listed, values);
}

static void narrow_ports(struct job *job, struct reading *reading, enum protocol protocol,
                         struct spans values, bool negated)
{
	narrow(job, &reading->matched.ports.of[protocol], &reading->listed.ports.of[protocol],
	       values, negated);
}

static bool read_socket_kind(struct job *job, const struct condition *condition,
                             struct reading *reading)
{
	struct spans none = {};

	if (condition_is(condition, "Family")) {
		size_t v4 = count_of(job, condition, "AF_INET", "2");
		size_t v6 = count_of(job, condition, "AF_INET6", "10");

		reading->other_family |= v4 + v6 < condition->values.count;
		narrow(job, &reading->matched.addresses, &reading->listed.addresses,
		       spans_union(job, v4 ? every_ipv4 : none, v6 ? every_ipv6 : none), false);
		return true;
	}
	/* A socket that was opened with protocol 0 may be either. */
	if (!condition_is(condition, "Protocol") || count_of(job, condition, "IPPROTO_IP", "0"))
		return false;
	if (!count_of(job, condition, "IPPROTO_TCP", "6"))
		narrow_ports(job, reading, TCP, none, false);
	if (!count_of(job, condition, "IPPROTO_UDP", "17"))
		narrow_ports(job, reading, UDP, none, false);
	return true;
}

static bool read_condition(struct job *job, const struct hook *hook,
                           const struct condition *condition, struct reading *reading)
{
	bool negated = !strncasecmp(condition->relation, "Not", 3);
	const char *relation = condition->relation + (negated ? 3 : 0);
	/* A sockaddr has one address, which Tetragon calls its source. */
	bool sockaddr = hook->kind == HOOK_CONNECT;
	bool typed = sockaddr ? !strcmp(condition->type, "sockaddr")
	                      : !strcmp(condition->type, hook->kind == HOOK_TCP ? "sock" : "skb");
	bool peer = typed && condition->argument == hook->subject;
	struct spans values;

	if (sockaddr && condition->argument == 0 && !strcmp(condition->type, "socket"))
		return read_socket_kind(job, condition, reading);
	if (!peer)
		return false;
	if (!strcasecmp(relation, sockaddr ? "SAddr" : "DAddr")) {
		values = read_addresses(job, condition);
		narrow(job, &reading->matched.addresses, &reading->listed.addresses, values,
		       negated);
		reading->names_loopback |= !negated && spans_overlap(values, loopback_addresses) &&
		                           !spans_overlap(values, job->public_addresses);
	} else if (!strcasecmp(relation, sockaddr ? "SPort" : "DPort") ||
	           !strcasecmp(relation, sockaddr ? "SPortPriv" : "DPortPriv")) {
		values = read_ports(job, condition);
		for (int i = 0; i < PROTOCOLS; i++)
			narrow_ports(job, reading, i, values, negated);
	} else {
		return read_socket_kind(job, condition, reading);
	}
	reading->has_list |= negated;
	return true;
}

static struct reading read_flows(struct job *job, const struct hook *hook,
                                 struct selector *selector)
{
	struct reading reading = { .matched = { every_address, EVERY_PORT },
		                   .only_internet = hook->kind != HOOK_CONNECT };

	if (hook->kind == HOOK_TCP)
		reading.matched.ports.of[UDP] = (struct spans){};
	reading.listed = reading.matched;
	for (size_t i = 0; i < selector->condition_count; i++) {
		struct condition *condition = &selector->conditions[i];

		condition->used = read_condition(job, hook, condition, &reading);
		reading.only_internet |= condition->used;
	}
	return reading;
}

static void grant(struct job *job, struct policy_place place, struct flows flows)
{
	job_grant(job, &(struct grant){ .place = place,
	                                .if_open = true,
	                                .addresses = flows.addresses,
	                                .ports = flows.ports });
}

/* An exception for some processes holds only against a block for the very same ones. */
static void block_but(struct job *job, struct flows flows, const struct selector *selector,
                      const struct exceptions *earlier, size_t next)
{
	for (; next < earlier->count && job_charge(job, 1); next++) {
		const struct exception *exception = &earlier->items[next];
		struct flows spared = exception->flows;

		if ((*exception->filters && strcmp(exception->filters, selector->filters) != 0) ||
		    !spans_overlap(flows.addresses, spared.addresses))
			continue;
		grant(job, exception->place, spared);
		spared.addresses = spans_common(job, flows.addresses, spared.addresses);
		for (int i = 0; i < PROTOCOLS; i++)
			spared.ports.of[i] =
				spans_without(job, flows.ports.of[i], spared.ports.of[i]);
		block_but(job, spared, selector, earlier, next + 1);
		flows.addresses = spans_without(job, flows.addresses, spared.addresses);
	}
	job_block(job, flows.addresses, flows.ports);
}

bool tetragon_block_flows(struct job *job, const struct hook *hook, struct selector *selector,
                          const struct exceptions *earlier)
{
	struct reading reading = read_flows(job, hook, selector);
	struct policy_place place = selector->node->place;

	if (!reading.only_internet || reading.other_family)
		job_note(job, IMPORT_WEAKER, place,
		         "this also blocks sockets that are not IP, such as unix ones; see "
		         "kernel.socket_families");
	if (reading.names_loopback)
		job_note(job, IMPORT_WEAKER, place,
		         "this blocks loopback addresses, and no rule applies to a sandbox's own");
	else if (spans_overlap(reading.matched.addresses, loopback_addresses))
		job_note(job, IMPORT_CHECK, place,
		         "this covers loopback addresses too; no rule applies to a sandbox's own");
	job->flows_kill |= selector->kills;
	block_but(job, reading.matched, selector, earlier, 0);
	if (reading.has_list)
		grant(job, place, reading.listed);
	return true;
}

void tetragon_except_flows(struct job *job, const struct hook *hook, struct selector *selector,
                           struct exceptions *exceptions)
{
	struct reading reading = read_flows(job, hook, selector);
	bool exact = exceptions->count < EXCEPTIONS_MAX;

	for (size_t i = 0; i < selector->condition_count; i++)
		exact &= selector->conditions[i].used;
	if (exact)
		*ARRAY_PUSH(exceptions->items, exceptions->count) =
			(struct exception){ reading.matched, selector->filters,
			                    selector->node->place };
}
