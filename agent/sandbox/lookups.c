/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sandbox/lookups.h"

#include <search.h>

#include "agent/sandbox/decision.h"
#include "base/alloc.h"
#include "schemas/address_text.h"

/* Past this, events about new addresses go without a name. */
#define NAMES_MAX (SINKHOLE_SIZE + GRANTS_MAX)
#define REPORTS_AT_ONCE 64

struct named_address {
	struct address address;
	char *name;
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

	return entry ? entry->name : NULL;
}

static void remember(struct lookups *lookups, const struct address *address, const char *name)
{
	struct named_address *entry = find(lookups, address);

	if (!entry) {
		if (lookups->count == NAMES_MAX)
			return;
		entry = xcalloc(1, sizeof(*entry));
		entry->address = *address;
		if (!tsearch(entry, &lookups->names, compare_addresses))
			abort();
		lookups->count++;
	}
	free(entry->name);
	entry->name = xstrdup(name);
}

static void decide(const struct policy *policy, const struct dns_lookup *lookup,
                   struct decision *out)
{
	const struct policy_place *ignored = policy_name_ignored_at(policy, lookup->name);
	struct egress_rules allowed = policy_name_rules(policy, lookup->name);
	bool audit = policy->settings.egress_action == ACTION_AUDIT;

	if (allowed.count) {
		policy_describe_egress_rule(allowed.rules, &out->rule);
		decision_set(out, ACTION_ALLOW, "rule");
	} else if (ignored) {
		buffer_printf(&out->rule, "egress.ignore: %s (%s:%u)", lookup->name, ignored->file,
		              ignored->line);
		decision_set(out, ACTION_DENY, "ignored");
	} else {
		decision_default_egress_rule(policy, &out->rule);
		decision_set(out, audit ? ACTION_AUDIT : ACTION_DENY, "unlisted");
	}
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
	char *addresses[DNS_ADDRESSES_MAX];
	char type[16];

	for (size_t i = 0; i < lookup->address_count; i++) {
		texts[i] = address_format(&lookup->addresses[i]);
		addresses[i] = texts[i].text;
	}
	decide(supervisor->policy, lookup, &decision);
	dns.decision = &decision.message;
	dns.name = lookup->name;
	dns.query_type = (char *)dns_type_name(lookup->type, type);
	dns.result = (char *)results[lookup->result];
	dns.addresses = addresses;
	dns.n_addresses = lookup->address_count;
	event.type_case = CORPOCLAW__EVENT__TYPE_DNS;
	event.dns = &dns;
	supervisor_log(supervisor, &event);
}

int lookups_serve(struct supervisor *supervisor, struct error *err)
{
	struct slot *slot = &supervisor->slot;
	struct dns_lookup lookup;
	int r = 0;

	for (int taken = 0; !r && taken < REPORTS_AT_ONCE; taken++) {
		bool granted = true;

		r = resolver_receive(&slot->resolver, &lookup);
		if (r < 0)
			break;
		for (size_t i = 0; i < lookup.address_count; i++) {
			remember(&supervisor->lookups, &lookup.addresses[i], lookup.name);
			if (enforcer_grant(slot->enforcer, supervisor->policy, lookup.name,
			                   &lookup.addresses[i]) < 0)
				granted = false;
		}
		r = resolver_acknowledge(&slot->resolver, granted);
		if (!granted)
			lookup.result = DNS_FAILED;
		log_lookup(supervisor, &lookup);
	}
	return r < 0 && r != -EAGAIN ? error_errno(err, r, "the sandbox's resolver failed") : 0;
}
