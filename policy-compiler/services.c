/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/services.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "policy-compiler/meeting.h"
#include "policy-compiler/spell.h"

const char *const client_trait_keys[CLIENT_TRAITS] = { "tenant", "user", "task", "policy",
	                                               "digest" };

bool policy_name_is_sandbox(const char *name)
{
	size_t length = name ? strlen(name) : 0, suffix = strlen(SERVICE_DOMAIN);

	return length > suffix && !strcmp(name + length - suffix, SERVICE_DOMAIN);
}

struct service_name service_name_split(const char *name)
{
	int length = (int)(strlen(name) - strlen(SERVICE_DOMAIN)), label = (int)strcspn(name, ".");
	struct service_name out = {};

	snprintf(out.label, sizeof(out.label), "%.*s", label, name);
	if (label < length)
		snprintf(out.tenant, sizeof(out.tenant), "%.*s", length - label - 1,
		         name + label + 1);
	return out;
}

/* FNV-1a. A sandbox refuses two names that collide, so nothing rests on its strength. */
struct address service_name_address(const char *name)
{
	uint32_t hash = 2166136261u;

	for (; *name; name++)
		hash = (hash ^ (uint8_t)*name) * 16777619u;
	return address_from_ipv4(htonl(SERVICE_NET4 | ((hash ^ hash >> 24) & 0xffffff)));
}

const struct egress_rule *policy_service_rule(const struct policy *policy)
{
	for (size_t i = 0; i < policy->egress_count; i++)
		if (policy_name_is_sandbox(policy->egress[i].name))
			return &policy->egress[i];
	return NULL;
}

static bool permits(const struct policy *bound, bool names_tenant)
{
	return bound->permit.services >=
	       (names_tenant ? SERVICES_ANY_TENANT : SERVICES_SAME_TENANT);
}

bool policy_permits_service(const struct policy *bound, const char *name)
{
	return permits(bound, *service_name_split(name).tenant);
}

static bool fits_but_for_tenant(const struct service_entry *entry, const char *name, uint16_t port,
                                const char *const client[static CLIENT_TRAITS])
{
	for (enum client_trait trait = CLIENT_USER; trait < CLIENT_TRAITS; trait++)
		if (entry->client[trait] && !text_equal(entry->client[trait], client[trait]))
			return false;
	return entry->port == port && !strcmp(entry->name, name);
}

const struct service_entry *policy_admit_client(const struct policy *policy, const char *own_tenant,
                                                const char *name, uint16_t port,
                                                const char *const client[static CLIENT_TRAITS])
{
	for (size_t i = 0; i < policy->services.count; i++) {
		const struct service_entry *entry = &policy->services.entries[i];

		if (text_equal(entry->client[CLIENT_TENANT] ?: own_tenant, client[CLIENT_TENANT]) &&
		    fits_but_for_tenant(entry, name, port, client))
			return entry;
	}
	return NULL;
}

bool policy_covers_service(const struct policy *policy, const struct service_entry *entry)
{
	return policy_admit_client(policy, NULL, entry->name, entry->port, entry->client);
}

void service_entry_describe(const struct service_entry *entry, struct buffer *out)
{
	bool any = false;

	buffer_printf(out, "ingress.services: {name: %s, port: %u, clients: [", entry->name,
	              entry->port);
	for (enum client_trait trait = 0; trait < CLIENT_TRAITS; trait++) {
		if (!entry->client[trait])
			continue;
		buffer_printf(out, "%s%s: %s", any ? ", " : "{", client_trait_keys[trait],
		              entry->client[trait]);
		any = true;
	}
	buffer_printf(out, "%s]}", any ? "}" : "same_tenant");
	spell_place(&entry->place, out);
}

void service_entry_describe_clients(const struct service_entry *entry, struct buffer *out)
{
	const char *tenant = entry->client[CLIENT_TENANT], *joint = "with";

	buffer_printf(out, "the sandboxes of %s%s", tenant ? "the tenant " : "its own tenant",
	              tenant ?: "");
	for (enum client_trait trait = CLIENT_USER; trait < CLIENT_TRAITS; trait++) {
		if (!entry->client[trait])
			continue;
		buffer_printf(out, " %s the %s %s", joint, client_trait_keys[trait],
		              entry->client[trait]);
		joint = "and";
	}
}

static int compare_entries(const struct service_entry *a, const struct service_entry *b)
{
	int order = strcmp(a->name, b->name) ?: COMPARE(a->port, b->port);

	for (enum client_trait trait = 0; !order && trait < CLIENT_TRAITS; trait++)
		order = strcmp(a->client[trait] ?: "", b->client[trait] ?: "");
	return order;
}

void draft_add_service(struct draft *draft, const struct service_entry *entry)
{
	struct policy_services *services = &draft->policy->services;
	struct service_entry *list = services->entries;
	size_t at = 0;

	if (!list)
		services->entries = list =
			arena_alloc(draft->kept, POLICY_SERVICE_ENTRIES_MAX * sizeof(*list));
	while (at < services->count && compare_entries(&list[at], entry) < 0)
		at++;
	if (at < services->count && !compare_entries(&list[at], entry))
		return;
	if (services->count == POLICY_SERVICE_ENTRIES_MAX)
		return draft_fail(draft, &entry->place,
		                  "too many clients over all services: the limit is %d",
		                  POLICY_SERVICE_ENTRIES_MAX);
	memmove(&list[at + 1], &list[at], (services->count++ - at) * sizeof(*list));
	list[at] = *entry;
}

/* Adds the entry for the clients that both admit. False if there are none. */
static bool add_common(struct draft *draft, struct service_entry own,
                       const struct service_entry *other)
{
	for (enum client_trait trait = CLIENT_USER; trait < CLIENT_TRAITS; trait++)
		own.client[trait] = own.client[trait] ?: other->client[trait];
	if (!text_equal(own.client[CLIENT_TENANT], other->client[CLIENT_TENANT]) ||
	    !fits_but_for_tenant(other, own.name, own.port, own.client))
		return false;
	draft_add_service(draft, &own);
	return true;
}

void meet_services(struct meeting *meeting)
{
	const struct policy *bound = meeting->bound;

	for (size_t i = 0; i < meeting->asked->services.count; i++) {
		const struct service_entry *entry = &meeting->asked->services.entries[i];
		_cleanup_buffer_ struct buffer text = {};
		bool some = false;

		if (permits(bound, entry->client[CLIENT_TENANT]) ||
		    policy_covers_service(bound, entry)) {
			draft_add_service(meeting->draft, entry);
			continue;
		}
		for (size_t j = 0; j < bound->services.count; j++)
			some |= add_common(meeting->draft, *entry, &bound->services.entries[j]);
		service_entry_describe(entry, &text);
		meeting_cut(meeting, "%s %s", text.data,
		            some ? "is narrowed to the bound's clients" : "is left out");
	}
}
