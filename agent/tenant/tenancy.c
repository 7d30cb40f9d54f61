/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/tenant/tenancy.h"

#include "agent/daemon/daemon.h"
#include "agent/fleet/bundle.h"
#include "base/alloc.h"
#include "base/message.h"
#include "base/text.h"
#include "policy-compiler/values.h"

#define UPPER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

static bool is_reference(const char *text)
{
	if (text_starts_with(text, BUNDLE_REFERENCE))
		return text[strlen(BUNDLE_REFERENCE)] && !strpbrk(text, " /");
	return *text == '/' || !text[strspn(text, LOWER_CASE UPPER_CASE DIGITS "-_")];
}

const struct policy_reference *tenancy_read_reference(struct draft *draft, const struct node *node,
                                                      struct tenancy *tenancy)
{
	const char *text = node_text(draft, node, "a policy reference");
	struct policy_reference *reference;

	if (!*text)
		return NULL;
	if (!is_reference(text))
		draft_fail(draft, &node->place,
		           "'%.80s' names no policy; write an absolute path, a profile or "
		           "bundle:NAME",
		           text);
	for (size_t i = 0; i < tenancy->reference_count; i++)
		if (!strcmp(tenancy->references[i]->text, text))
			return tenancy->references[i];
	reference = xcalloc(1, sizeof(*reference));
	reference->text = xstrdup(text);
	reference->place =
		xasprintf("%s:%u:%u", node->place.file, node->place.line, node->place.column);
	*ARRAY_PUSH(tenancy->references, tenancy->reference_count) = reference;
	return reference;
}

char *tenancy_read_name(struct draft *draft, const struct node *node)
{
	const char *name = node_text(draft, node, "a tenant's name");
	struct error cause;

	if (admission_check_label("tenant", name, TENANT_NAME_MAX, &cause) < 0)
		draft_fail(draft, &node->place, "%s", cause.message);
	return xstrdup(name);
}

void tenancy_read_list(struct draft *draft, const struct node *node, const char *what,
                       struct strings *out)
{
	struct node_list list = node_list(draft, node);

	if (node && !list.count)
		draft_fail(draft, &node->place, "%s is empty; list some, or remove the key", what);
	for (size_t i = 0; i < list.count; i++) {
		const char *text = node_text(draft, list.items[i], what);

		if (strpbrk(text, "*?"))
			draft_fail(draft, &list.items[i]->place,
			           "'%.80s': %s takes no wildcards; list each name", text, what);
		strings_add(out, xstrdup(text));
	}
}

static void read_tenant(struct draft *draft, const struct node *node, struct tenancy *out)
{
	const struct node *name = NULL, *policy = NULL, *users = NULL, *groups = NULL;
	struct tenant tenant = {};

	NODE_FIELDS(draft, node, "a tenant", { "name", &name }, { "policy", &policy },
	            { "users", &users }, { "groups", &groups });
	if (!name)
		return draft_fail(draft, &node->place, "a tenant needs 'name'");
	tenant.name = tenancy_read_name(draft, name);
	if (tenancy_find(out, tenant.name))
		draft_fail(draft, &name->place, "tenant '%s' is listed twice; keep one",
		           tenant.name);
	tenant.policy = tenancy_read_reference(draft, policy, out);
	tenancy_read_list(draft, users, "'users'", &tenant.users);
	tenancy_read_list(draft, groups, "'groups'", &tenant.groups);
	*ARRAY_PUSH(out->tenants, out->tenant_count) = tenant;
}

void tenancy_read(struct draft *draft, const struct node *ceiling, const struct node *tenants,
                  struct tenancy *out)
{
	struct node_list list = node_list(draft, tenants);

	out->ceiling = tenancy_read_reference(draft, ceiling, out);
	for (size_t i = 0; i < list.count && !draft->failed; i++)
		read_tenant(draft, list.items[i], out);
}

void tenancy_free(struct tenancy *tenancy)
{
	for (size_t i = 0; i < tenancy->tenant_count; i++) {
		free(tenancy->tenants[i].name);
		strings_free(&tenancy->tenants[i].users);
		strings_free(&tenancy->tenants[i].groups);
	}
	for (size_t i = 0; i < tenancy->reference_count; i++) {
		struct policy_reference *reference = tenancy->references[i];

		message_free(reference->input);
		free(reference->text);
		free(reference->place);
		free(reference->digest);
		free(reference);
	}
	free(tenancy->tenants);
	free((void *)tenancy->references);
	*tenancy = (struct tenancy){};
}

const struct tenant *tenancy_find(const struct tenancy *tenancy, const char *name)
{
	for (size_t i = 0; i < tenancy->tenant_count; i++)
		if (!strcmp(tenancy->tenants[i].name, name))
			return &tenancy->tenants[i];
	return NULL;
}
