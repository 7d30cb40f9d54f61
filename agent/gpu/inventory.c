/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/gpu/inventory.h"

#include "agent/gpu/obstacles.h"
#include "base/alloc.h"
#include "base/cleanup.h"

static json_t *text_or_null(const char *text)
{
	return (*text ? json_string(text) : NULL) ?: json_null();
}

static json_t *describe_group(const struct card *card)
{
	static const char *const relations[] = {
		[CARD_OWN] = "own", [CARD_BRIDGE] = "bridge", [CARD_UNRELATED] = "unrelated"
	};
	json_t *members;

	if (!card->member_count)
		return json_null();
	members = json_array();
	for (size_t i = 0; i < card->member_count; i++) {
		const struct pci_function *member = &card->members[i].function;

		json_array_append_new(members,
		                      json_pack("{s:s, s:s, s:o, s:s}", "address",
		                                member->address.text, "kind", pci_kind_name(member),
		                                "driver", text_or_null(member->driver.text),
		                                "relation", relations[card->members[i].relation]));
	}
	return json_pack("{s:I, s:b, s:o}", "id",
	                 (json_int_t)strtoul(card->functions[0].group.text, NULL, 10), "clean",
	                 card_group_is_clean(card), "members", members);
}

static json_t *list_tenants(const struct gpu_settings *settings, const char *address,
                            enum gpu_mechanism mechanism)
{
	json_t *tenants = json_array();

	for (size_t i = 0; i < settings->count; i++)
		if (settings->grants[i].by[mechanism] &&
		    !strcmp(settings->grants[i].address.text, address))
			json_array_append_new(tenants, json_string(settings->grants[i].tenant));
	return tenants;
}

static json_t *describe_mechanism(const struct gpu_settings *settings, const char *state_dir,
                                  const struct card *card, enum gpu_mechanism mechanism)
{
	const char *address = card_address(card);
	json_t *tenants = list_tenants(settings, address, mechanism), *list = json_array();
	_cleanup_(obstacles_free) struct obstacles all = {};

	obstacles_of_loan(state_dir, address, claim_look(address), &all);
	if (!all.count)
		obstacles_of_card(card, mechanism, &all);
	if (!json_array_size(tenants))
		obstacles_add(&all, "not_offered",
		              "name it under `gpus` in the agent's configuration",
		              "no tenant may borrow it");
	for (size_t i = 0; i < all.count; i++)
		json_array_append_new(list, json_pack("{s:s, s:s, s:s}", "kind", all.items[i].kind,
		                                      "reason", all.items[i].reason, "fix",
		                                      all.items[i].fix));
	return json_pack("{s:b, s:o, s:o}", "lendable", !all.count, "tenants", tenants, "obstacles",
	                 list);
}

static json_t *describe(const struct gpu_settings *settings, const char *state_dir,
                        const char *address)
{
	_cleanup_(card_free) struct card card = {};
	json_t *json, *holder = NULL;
	struct loan loan;
	bool recorded = loan_read(state_dir, address, &loan, NULL) == 0;

	card_read(address, &card);
	if (recorded && !*loan.withheld)
		holder = json_pack("{s:s, s:s, s:s}", "sandbox", loan.sandbox.text, "tenant",
		                   loan.tenant, "by", gpu_mechanism_name(loan.mechanism));
	json = json_pack("{s:s, s:s?, s:o, s:o, s:o, s:o?}", "address", address, "model",
	                 recorded ? loan.model : card.model, "driver",
	                 text_or_null(card.functions[0].driver.text), "reset",
	                 text_or_null(card_reset_methods(&card).text), "iommu_group",
	                 describe_group(&card), "holder", holder);
	for (enum gpu_mechanism by = 0; by < GPU_MECHANISMS; by++)
		json_object_set_new(json, gpu_mechanism_name(by),
		                    describe_mechanism(settings, state_dir, &card, by));
	return json;
}

json_t *gpu_inventory(const struct gpu_settings *settings, const char *state_dir)
{
	_cleanup_(strings_free) struct strings addresses = {};
	json_t *all = json_array();

	cards_list(&addresses);
	loans_list(state_dir, &addresses);
	for (size_t i = 0; i < settings->count; i++)
		strings_add(&addresses, xstrdup(settings->grants[i].address.text));
	if (addresses.count)
		qsort((void *)addresses.items, addresses.count, sizeof(char *), strings_compare);
	for (size_t i = 0; i < addresses.count; i++)
		if (!i || strcmp(addresses.items[i], addresses.items[i - 1]) != 0)
			json_array_append_new(all,
			                      describe(settings, state_dir, addresses.items[i]));
	return all;
}
