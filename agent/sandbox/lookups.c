/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sandbox/lookups.h"

#include <search.h>

#include "agent/enforce/grants.h"
#include "agent/sandbox/decision.h"
#include "base/alloc.h"
#include "policy-compiler/narrowed.h"
#include "schemas/address_text.h"

/* Past this, events go without a name, and a change of policy forgets what was resolved. */
#define NAMES_MAX (SINKHOLE_SIZE + GRANTS_MAX)
#define NAMES_PER_ADDRESS_MAX 1024
#define REPORTS_AT_ONCE 64

struct named_address {
	struct address address;
	struct strings names; /* the latest last */
};

static int compare_addresses(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct address));
}

static struct named_address *find(const struct lookups *lookups, const struct address *address)
{
	struct named_address **node =
		(struct named_address **)tfind(address, &lookups->names, compare_addresses);

	return node ? *node : NULL;
}

const char *lookups_name_of(const struct lookups *lookups, const struct address *address)
{
	const struct named_address *entry = find(lookups, address);

	return entry ? entry->names.items[entry->names.count - 1] : NULL;
}

const char *const *lookups_names_of(const struct lookups *lookups, const struct address *address)
{
	const struct named_address *entry = find(lookups, address);

	return strings_list(entry ? &entry->names : &(struct strings){});
}

struct walk {
	lookup_fn *visit;
	void *context;
};

static void visit_node(const void *node, VISIT order, void *argument)
{
	const struct named_address *entry = *(const struct named_address *const *)node;
	const struct walk *walk = argument;

	for (size_t i = 0; (order == postorder || order == leaf) && i < entry->names.count; i++)
		walk->visit(walk->context, entry->names.items[i], &entry->address);
}

void lookups_each(const struct lookups *lookups, lookup_fn *visit, void *context)
{
	twalk_r(lookups->names, visit_node, &(struct walk){ visit, context });
}

static bool move_to_end(struct strings *names, const char *name)
{
	for (size_t i = 0; i < names->count; i++) {
		char *found = names->items[i];

		if (!strcmp(found, name)) {
			names->items[i] = names->items[names->count - 1];
			names->items[names->count - 1] = found;
			return true;
		}
	}
	return false;
}

static void remember(struct lookups *lookups, const struct address *address, const char *name)
{
	struct named_address *entry = find(lookups, address);

	if (entry &&
	    (move_to_end(&entry->names, name) || entry->names.count == NAMES_PER_ADDRESS_MAX))
		return;
	if (lookups->count == NAMES_MAX)
		return;
	if (!entry) {
		entry = xcalloc(1, sizeof(*entry));
		entry->address = *address;
		if (!tsearch(entry, &lookups->names, compare_addresses))
			abort();
	}
	strings_add(&entry->names, xstrdup(name));
	lookups->count++;
}

/* A name that the last policy allowed now leads to the sinkhole, and is as much forgiven there. */
static int grant(struct supervisor *supervisor, const char *name, const struct address *address)
{
	struct enforcer *enforcer = supervisor->slot.enforcer;

	if (supervisor->previous_policy &&
	    policy_name_status(supervisor->previous_policy, name) == NAME_ALLOWED)
		grants_forgive(enforcer->own[OWN_GRANTS], address, ADDRESS_BITS);
	return enforcer_grant(enforcer, supervisor->policy, name, address);
}

static bool was_closed(const struct supervisor *supervisor, const struct dns_lookup *lookup)
{
	const struct policy *policy = supervisor->policy;
	enum name_status status = policy_name_status(policy, lookup->name);

	if (lookup->result != DNS_NXDOMAIN || !enforcer_is_narrowed(supervisor->slot.enforcer))
		return false;
	return status == NAME_ALLOWED
	               ? !policy_name_stays_open(policy, lookup->name)
	               : status == NAME_UNLISTED && policy->settings.egress_action == ACTION_AUDIT;
}

static void decide(const struct supervisor *supervisor, const struct dns_lookup *lookup,
                   bool closed, struct decision *out)
{
	enum action action = decision_on_name(supervisor->policy, lookup->name, &out->rule);
	bool ignored = policy_name_ignored_at(supervisor->policy, lookup->name);

	if (closed)
		decision_set(out, ACTION_DENY, reason_word(REASON_NARROWED));
	else if (action == ACTION_ALLOW)
		decision_set(out, action, "rule");
	else
		decision_set(out, action, ignored ? "ignored" : "unlisted");
}

static void log_lookup(struct supervisor *supervisor, struct dns_lookup *lookup)
{
	static const char *const results[] = {
		[DNS_RESOLVED] = "resolved", [DNS_SINKHOLE] = "sinkhole", [DNS_EMPTY] = "empty",
		[DNS_NXDOMAIN] = "nxdomain", [DNS_FAILED] = "failed",
	};
	_cleanup_(decision_free) struct decision decision = {};
	Corpoclaw__Event event = record_event(&supervisor->info);
	struct address_text texts[DNS_ADDRESSES_MAX];
	Corpoclaw__Dns dns = CORPOCLAW__DNS__INIT;
	bool closed = was_closed(supervisor, lookup);
	char *addresses[DNS_ADDRESSES_MAX];
	char type[16];

	for (size_t i = 0; i < lookup->address_count; i++) {
		texts[i] = address_format(&lookup->addresses[i]);
		addresses[i] = texts[i].text;
	}
	decide(supervisor, lookup, closed, &decision);
	if (closed)
		supervisor_notice(supervisor,
		                  "denied: look up %s: the sandbox's egress has been narrowed",
		                  lookup->name);
	dns.decision = &decision.message;
	dns.name = lookup->name;
	dns.query_type = (char *)dns_type_name(lookup->type, type);
	dns.result = (char *)results[lookup->result];
	dns.addresses = addresses;
	dns.n_addresses = lookup->address_count;
	event.type_case = CORPOCLAW__EVENT__TYPE_DNS;
	event.dns = &dns;
	supervisor_log_with_shadow(supervisor, &event);
}

int lookups_serve(struct supervisor *supervisor, struct error *err)
{
	struct slot *slot = &supervisor->slot;
	struct dns_lookup lookup;
	int r = 0;

	for (int taken = 0; !r && taken < REPORTS_AT_ONCE; taken++) {
		enum dns_answer answer;

		r = resolver_receive(&slot->resolver, &lookup);
		if (r < 0)
			break;
		if (phases_hear(supervisor, &lookup, &answer)) {
			r = resolver_acknowledge(&slot->resolver, answer);
			continue;
		}
		answer = asks_hear_lookup(supervisor, &lookup);
		if (answer != DNS_ANSWER_GIVE)
			lookup.address_count = 0;
		for (size_t i = 0; i < lookup.address_count; i++) {
			remember(&supervisor->lookups, &lookup.addresses[i], lookup.name);
			if (grant(supervisor, lookup.name, &lookup.addresses[i]) < 0)
				answer = DNS_ANSWER_FAIL;
		}
		r = resolver_acknowledge(&slot->resolver, answer);
		if (answer != DNS_ANSWER_GIVE)
			lookup.result = DNS_FAILED;
		if (lookup.result == DNS_RESOLVED || supervisor_may_log_refusal(supervisor))
			log_lookup(supervisor, &lookup);
		honeytokens_check_name(supervisor, lookup.name);
	}
	return r < 0 && r != -EAGAIN ? error_errno(err, r, "the sandbox's resolver failed") : 0;
}
