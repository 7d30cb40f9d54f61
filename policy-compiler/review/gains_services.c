/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/review/gains.h"
#include "policy-compiler/services.h"

void gains_in_services(const struct comparison *both)
{
	const struct policy *own = both->policy;

	for (size_t i = 0; i < own->services.count; i++) {
		const struct service_entry *entry = &own->services.entries[i];
		_cleanup_buffer_ struct buffer clients = {};

		if (policy_covers_service(both->base, entry))
			continue;
		service_entry_describe_clients(entry, &clients);
		remarks_add(both->gains, "ingress.services", &entry->place,
		            "serve '%s' on port %u to, and so send anything to, %s", entry->name,
		            entry->port, clients.data);
	}
	if (own->permit.services > both->base->permit.services)
		remarks_add(both->gains, "permit.services", NULL,
		            "be joined to sandboxes of %s tenant by a policy under this one",
		            own->permit.services == SERVICES_ANY_TENANT ? "any" : "its own");
}
