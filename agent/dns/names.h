/* SPDX-License-Identifier: Apache-2.0 */
/* What a policy makes of each lookup. This alone decides whether a name goes upstream. */
#pragma once

#include "agent/dns/message.h"

#define SINKHOLE_NAMES_MAX 16384 /* further unlisted names get NXDOMAIN */

struct names {
	const struct policy *policy;
	bool ipv6;
	const char *cluster_domain;  /* NULL unless the sandbox is a pod */
	char *const *search_domains; /* the host's; borrowed */
	size_t search_domain_count;
	void *sinkhole; /* a tsearch() tree */
	uint32_t sinkhole_count;
};

/* Fills in the lookup and returns true, or only its name and type when upstream must be asked. */
bool names_answer(struct names *names, const struct dns_query *query, struct dns_lookup *out);
/* Puts the door first in the answer for a brokered name, whatever upstream has said. */
void names_add_door(const struct names *names, struct dns_lookup *lookup);
/* What upstream is asked for a name. The caller frees it. */
char *names_upstream_form(const struct names *names, const char *name);
void dns_names_free(struct names *names);

/* Whether a lookup of `name` may hand out `address`. */
bool name_may_resolve_to(const struct policy *policy, const char *name,
                         const struct address *address);
/* Whether an honest resolver could have reported this. Trusts none of its bytes. */
bool lookup_is_sound(const struct policy *policy, const struct dns_lookup *lookup);
