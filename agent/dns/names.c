/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/dns/names.h"

#include <arpa/inet.h>
#include <search.h>
#include <strings.h>

#include "base/alloc.h"
#include "policy-compiler/services.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-_.\\+"

struct sunk_name {
	const char *name; /* in the same allocation */
	uint32_t number;
};

static int compare_sunk(const void *a, const void *b)
{
	return strcmp(((const struct sunk_name *)a)->name, ((const struct sunk_name *)b)->name);
}

static enum dns_result sink(struct names *names, struct dns_lookup *lookup)
{
	struct sunk_name **found = (struct sunk_name **)tfind(
		&(struct sunk_name){ .name = lookup->name }, &names->sinkhole, compare_sunk);
	struct sunk_name *entry = found ? *found : NULL;
	size_t size = strlen(lookup->name) + 1;

	if (!entry) {
		if (names->sinkhole_count == SINKHOLE_NAMES_MAX)
			return DNS_NXDOMAIN;
		entry = xcalloc(1, sizeof(*entry) + size);
		entry->name = memcpy(entry + 1, lookup->name, size);
		entry->number = ++names->sinkhole_count;
		if (!tsearch(entry, &names->sinkhole, compare_sunk))
			abort();
	}
	lookup->addresses[lookup->address_count++] =
		address_from_ipv4(htonl(SINKHOLE_NET4 + entry->number));
	return DNS_SINKHOLE;
}

void dns_names_free(struct names *names)
{
	tdestroy(TAKE_PTR(names->sinkhole), free);
}

/* The length of what `name` has in front of ".DOMAIN", or 0. */
static size_t length_before(const char *name, const char *domain)
{
	size_t length = strlen(name), suffix = strlen(domain);

	if (suffix && domain[suffix - 1] == '.')
		suffix--;
	if (length <= suffix + 1 || name[length - suffix - 1] != '.' ||
	    strncasecmp(name + length - suffix, domain, suffix) != 0)
		return 0;
	return length - suffix - 1;
}

/* A sinkhole address for one of these would end the client's search before the real name. */
static bool is_search_form(const struct names *names, const char *name)
{
	for (size_t i = 0; i < names->search_domain_count; i++) {
		_cleanup_free_ char *stem =
			xstrndup(name, length_before(name, names->search_domains[i]));

		if (*stem && policy_name_status(names->policy, stem) != NAME_UNLISTED)
			return true;
	}
	return false;
}

/* Names that honest programs look up in passing, and that lead nowhere. */
static bool is_noise(const struct names *names, const char *name)
{
	return !strchr(name, '.') || length_before(name, "in-addr.arpa") ||
	       length_before(name, "ip6.arpa") || length_before(name, "localhost") ||
	       is_search_form(names, name);
}

static bool is_audited(const struct policy *policy, const char *name)
{
	return policy->settings.egress_action == ACTION_AUDIT && !strchr(name, '\\') &&
	       !policy_name_is_sandbox(name);
}

/*
 * With ndots:5 a pod tries nearly every name under the cluster's domains first, and its search list
 * may hold others that we do not know of.
 */
static bool is_pods_search(const struct names *names, const char *name)
{
	char stem[NAME_SIZE];

	if (!names->cluster_domain)
		return false;
	if (length_before(name, names->cluster_domain))
		return true;
	snprintf(stem, sizeof(stem), "%s", name);
	for (char *dot; !is_audited(names->policy, name) && (dot = strrchr(stem, '.'));) {
		*dot = '\0';
		if (policy_name_status(names->policy, stem) != NAME_UNLISTED)
			return true;
	}
	return false;
}

/* A rule for NAME.svc holds for that name in the cluster's domain too. */
static void find_listed_form(const struct names *names, char name[static NAME_SIZE])
{
	size_t length = names->cluster_domain ? length_before(name, names->cluster_domain) : 0;

	if (!length || policy_name_status(names->policy, name) != NAME_UNLISTED)
		return;
	name[length] = '\0';
	if (!length_before(name, "svc") || policy_name_status(names->policy, name) == NAME_UNLISTED)
		name[length] = '.';
}

char *names_upstream_form(const struct names *names, const char *name)
{
	return names->cluster_domain && length_before(name, "svc")
	               ? xasprintf("%s.%s", name, names->cluster_domain)
	               : xstrdup(name);
}

void names_add_door(const struct names *names, struct dns_lookup *lookup)
{
	if (lookup->type != ns_t_a || !policy_name_brokered(names->policy, lookup->name))
		return;
	lookup->address_count = MIN(lookup->address_count + 1, DNS_ADDRESSES_MAX);
	memmove(lookup->addresses + 1, lookup->addresses,
	        (lookup->address_count - 1) * sizeof(*lookup->addresses));
	lookup->addresses[0] = address_of_door(DOOR_HTTPS);
	lookup->result = DNS_RESOLVED;
}

/* It has no IPv6 address, which a client would try before the door. */
static bool answer_brokered(const struct names *names, bool ipv4, struct dns_lookup *out)
{
	if (ipv4 && policy_name_goes_direct(names->policy, out->name))
		return false;
	out->result = DNS_EMPTY;
	if (ipv4)
		names_add_door(names, out);
	return true;
}

static void answer_service(bool ipv4, struct dns_lookup *out)
{
	out->result = ipv4 ? DNS_RESOLVED : DNS_EMPTY;
	if (ipv4)
		out->addresses[out->address_count++] = service_name_address(out->name);
}

bool names_answer(struct names *names, const struct dns_query *query, struct dns_lookup *out)
{
	enum name_status status;
	bool ipv4 = query->class == ns_c_in && query->type == ns_t_a;
	bool ipv6 = query->class == ns_c_in && query->type == ns_t_aaaa && names->ipv6;

	memset(out, 0, sizeof(*out));
	memcpy(out->name, query->name, sizeof(out->name));
	out->type = query->type;
	find_listed_form(names, out->name);
	status = policy_name_status(names->policy, out->name);

	if (query->name_cut || status == NAME_IGNORED ||
	    (status == NAME_UNLISTED &&
	     (is_noise(names, query->name) || is_pods_search(names, query->name))))
		out->result = DNS_NXDOMAIN;
	else if (policy_name_brokered(names->policy, out->name))
		return answer_brokered(names, ipv4, out);
	else if (status == NAME_ALLOWED && policy_name_is_sandbox(out->name))
		answer_service(ipv4, out);
	else if ((ipv4 || ipv6) &&
	         (status == NAME_ALLOWED || is_audited(names->policy, query->name)))
		return false;
	else
		out->result = ipv4 ? sink(names, out) : DNS_EMPTY;
	return true;
}

bool name_may_resolve_to(const struct policy *policy, const char *name,
                         const struct address *address)
{
	enum name_status status = policy_name_status(policy, name);

	if (status == NAME_ALLOWED && policy_name_may_use(policy, name, address))
		return true;
	return status != NAME_IGNORED && is_audited(policy, name) &&
	       address_classify(address) == ADDRESS_PUBLIC;
}

static bool addresses_are_sound(const struct policy *policy, const struct dns_lookup *lookup)
{
	for (uint32_t i = 0; i < lookup->address_count; i++) {
		const struct address *address = &lookup->addresses[i];

		if (lookup->type != (address_is_ipv4(address) ? ns_t_a : ns_t_aaaa) ||
		    !name_may_resolve_to(policy, lookup->name, address))
			return false;
	}
	return true;
}

bool lookup_is_sound(const struct policy *policy, const struct dns_lookup *lookup)
{
	const struct address *first = &lookup->addresses[0];

	if (!memchr(lookup->name, '\0', sizeof(lookup->name)) ||
	    lookup->name[strspn(lookup->name, NAME_CHARACTERS)])
		return false;
	switch (lookup->result) {
	case DNS_RESOLVED:
		return lookup->address_count && lookup->address_count <= DNS_ADDRESSES_MAX &&
		       addresses_are_sound(policy, lookup);
	case DNS_SINKHOLE:
		return lookup->address_count == 1 && address_is_ipv4(first) &&
		       ntohl(first->words[3]) - SINKHOLE_NET4 <= SINKHOLE_NAMES_MAX &&
		       policy_name_status(policy, lookup->name) == NAME_UNLISTED;
	case DNS_EMPTY:
	case DNS_NXDOMAIN:
	case DNS_FAILED:
		return !lookup->address_count;
	case DNS_UNASKED:
		break;
	}
	return false;
}
