/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/tenant/users.h"

static bool is_member(const struct tenant *tenant, const struct peer *user)
{
	if (strings_have(&tenant->users, user->name))
		return true;
	for (size_t i = 0; i < tenant->groups.count; i++)
		if (peer_in_group(user, tenant->groups.items[i]))
			return true;
	return false;
}

static bool is_taken(const struct config *config, const char *name)
{
	for (size_t i = 0; i < config->pods.rules.count; i++)
		if (!strcmp(config->pods.rules.items[i].tenant ?: "", name))
			return true;
	return tenancy_find(&config->tenancy, name);
}

int tenant_of_user(const struct config *config, const struct peer *user, const char *wanted,
                   const char **out, struct error *err)
{
	const char *first = NULL;

	for (size_t i = 0; i < config->tenancy.tenant_count; i++) {
		const struct tenant *tenant = &config->tenancy.tenants[i];

		if (!is_member(tenant, user))
			continue;
		first = first ?: tenant->name;
		if (!*wanted || !strcmp(wanted, tenant->name)) {
			*out = tenant->name;
			return 0;
		}
	}
	*out = first ?: config->default_tenant ?: user->name;
	if (*wanted && strcmp(wanted, *out) != 0)
		return error_set(err, EPERM, "only root may name another tenant; yours is '%s'",
		                 *out);
	/* An account's name alone must not put its runs among a tenant's events. */
	if (user->uid != 0 && !config->default_tenant && is_taken(config, *out))
		return error_set(err, EPERM,
		                 "%s is no member of the tenant of that name; the operator can add "
		                 "them to a tenant's 'users', or set 'default_tenant'",
		                 user->name);
	return 0;
}
