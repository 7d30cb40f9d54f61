/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/token/rights.h"

#include "agent/tenant/tenancy.h"
#include "agent/token/caveat.h"
#include "agent/token/grant.h"
#include "base/alloc.h"
#include "policy-compiler/values.h"

/* Of one entry's caveats, so that its tokens have room to be narrowed. */
#define CAVEAT_BYTES_MAX 3000

static void read_part(struct draft *draft, const struct node *node, enum grant_part part,
                      struct grant *grant)
{
	struct node_list list = node_list(draft, node);
	struct error err;

	if (node && !list.count)
		draft_fail(draft, &node->place, "that names no %s; list some, or remove the key",
		           grant_words[part]);
	for (size_t i = 0; i < list.count; i++) {
		const char *text = node_text(draft, list.items[i], "a right");

		if (!draft->failed && grant_add(grant, part, text, &err) < 0)
			draft_fail(draft, &list.items[i]->place, "%s", err.message);
	}
}

static bool is_for_everyone(const struct user_rights *rights)
{
	return !rights->users.count && !rights->groups.count && !rights->tenants.count;
}

static void read_entry(struct draft *draft, const struct node *node, struct user_rights *out)
{
	const struct node *users = NULL, *groups = NULL, *tenants = NULL;
	const struct node *parts[GRANT_PART_COUNT] = {};
	_cleanup_(grant_free) struct grant grant = {};
	size_t bytes = 0;

	/* A dash that was left behind must not give everyone everything. */
	if (node->kind != NODE_MAPPING)
		draft_fail(draft, &node->place,
		           "an entry of 'rights' is a mapping; {} gives every user all rights");
	NODE_FIELDS(draft, node, "an entry of 'rights'", { "users", &users }, { "groups", &groups },
	            { "tenants", &tenants }, { "hosts", &parts[GRANT_HOST] },
	            { "requests", &parts[GRANT_REQUEST] }, { "tools", &parts[GRANT_TOOL] },
	            { "effects", &parts[GRANT_EFFECT] },
	            { "repositories", &parts[GRANT_REPOSITORY] }, { "refs", &parts[GRANT_REF] });
	tenancy_read_list(draft, users, "'users'", &out->users);
	tenancy_read_list(draft, groups, "'groups'", &out->groups);
	tenancy_read_list(draft, tenants, "'tenants'", &out->tenants);
	for (enum grant_part part = 0; part < GRANT_PART_COUNT; part++)
		read_part(draft, parts[part], part, &grant);
	grant_caveats(&grant, &out->caveats);
	for (size_t i = 0; i < out->caveats.count; i++)
		bytes += strlen(out->caveats.items[i]);
	if (bytes > CAVEAT_BYTES_MAX)
		draft_fail(
			draft, &node->place,
			"these rights take %zu bytes of a token, and the limit is %d; use patterns",
			bytes, CAVEAT_BYTES_MAX);
}

void token_config_read(struct draft *draft, const struct node *node, struct token_config *out)
{
	const struct node *lifetime = NULL, *rights = NULL;
	struct node_list list;

	NODE_FIELDS(draft, node, "'tokens'", { "lifetime", &lifetime }, { "rights", &rights });
	if (lifetime)
		NODE_PARSE(draft, lifetime, "'lifetime'", policy_parse_duration, &out->lifetime_ms);
	list = node_list(draft, rights);
	if (rights && !list.count)
		draft_fail(draft, &rights->place,
		           "'rights' is empty; list some, or remove the key");
	for (size_t i = 0; i < list.count && !draft->failed; i++) {
		if (i && is_for_everyone(&out->rights[i - 1]))
			draft_fail(draft, &list.items[i]->place,
			           "this entry is never reached: the one before is for every user");
		read_entry(draft, list.items[i], ARRAY_PUSH(out->rights, out->rights_count));
	}
}

void token_config_free(struct token_config *config)
{
	for (size_t i = 0; i < config->rights_count; i++) {
		strings_free(&config->rights[i].users);
		strings_free(&config->rights[i].groups);
		strings_free(&config->rights[i].tenants);
		strings_free(&config->rights[i].caveats);
	}
	free(config->rights);
	*config = (struct token_config){};
}

static bool is_for(const struct user_rights *rights, const struct peer *user, const char *tenant)
{
	if (rights->tenants.count && !strings_have(&rights->tenants, tenant))
		return false;
	for (size_t i = 0; i < rights->groups.count; i++)
		if (peer_in_group(user, rights->groups.items[i]))
			return true;
	return strings_have(&rights->users, user->name) ||
	       (!rights->users.count && !rights->groups.count);
}

void token_config_caveats(const struct token_config *config, const struct peer *user,
                          const char *tenant, struct strings *out)
{
	for (size_t i = 0; i < config->rights_count; i++) {
		const struct strings *caveats = &config->rights[i].caveats;

		if (!is_for(&config->rights[i], user, tenant))
			continue;
		for (size_t j = 0; j < caveats->count; j++)
			strings_add(out, xstrdup(caveats->items[j]));
		return;
	}
	if (config->rights_count)
		strings_add(out, xasprintf(CAVEAT_NOTHING
		                           "the operator's tokens.rights has no entry for %s",
		                           user->name));
}
