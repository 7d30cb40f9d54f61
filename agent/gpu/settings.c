/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/gpu/settings.h"

#include "base/alloc.h"
#include "policy-compiler/node.h"

static void read_mechanisms(struct draft *draft, const struct node *node, struct gpu_grant *out)
{
	static const struct word words[] = { { "vfio", GPU_VFIO }, { "nvproxy", GPU_NVPROXY }, {} };
	struct node_list list = node_list(draft, node);

	out->by[GPU_VFIO] = out->by[GPU_NVPROXY] = !node;
	if (node && !list.count)
		draft_fail(draft, &node->place, "'by' needs vfio, nvproxy or both");
	for (size_t i = 0; i < list.count; i++)
		out->by[node_word(draft, list.items[i], "'by'", words, GPU_VFIO)] = true;
}

static void read_entry(struct draft *draft, const struct node *node, struct gpu_settings *out)
{
	const struct node *devices = NULL, *tenants = NULL, *by = NULL;
	struct node_list addresses, names;
	struct gpu_grant grant = {};

	NODE_FIELDS(draft, node, "an entry of 'gpus'", { "devices", &devices },
	            { "tenants", &tenants }, { "by", &by });
	read_mechanisms(draft, by, &grant);
	addresses = node_list(draft, devices);
	names = node_list(draft, tenants);
	if (!addresses.count)
		draft_fail(
			draft, &node->place,
			"name the 'devices' by their addresses, which `corpoclaw gpu list` shows");
	if (!names.count)
		draft_fail(draft, &node->place,
		           "say which 'tenants' may borrow them; ['*'] is all");
	if (out->count + addresses.count * names.count > GPU_GRANTS_MAX)
		draft_fail(draft, &node->place,
		           "too many pairs of a device and a tenant: the limit is %d",
		           GPU_GRANTS_MAX);
	for (size_t i = 0; i < addresses.count && !draft->failed; i++) {
		NODE_PARSE(draft, addresses.items[i], "'devices'", pci_parse_address,
		           &grant.address);
		for (size_t j = 0; j < names.count; j++) {
			grant.tenant = xstrdup(node_text(draft, names.items[j], "'tenants'"));
			*ARRAY_PUSH(out->grants, out->count) = grant;
		}
	}
}

void gpu_settings_read(struct draft *draft, const struct node *node, struct gpu_settings *out)
{
	struct node_list list = node_list(draft, node);

	for (size_t i = 0; i < list.count && !draft->failed; i++)
		read_entry(draft, list.items[i], out);
}

void gpu_settings_free(struct gpu_settings *settings)
{
	while (settings->count)
		free(settings->grants[--settings->count].tenant);
	free(TAKE_PTR(settings->grants));
}

static void offer(char ***addresses, size_t *count, const char *address)
{
	for (size_t i = 0; i < *count; i++)
		if (!strcmp((*addresses)[i], address))
			return;
	*ARRAY_PUSH(*addresses, *count) = (char *)address;
}

void gpu_offers_make(const struct gpu_settings *settings, const char *tenant,
                     Corpoclaw__GpuOffers *out)
{
	for (size_t i = 0; i < settings->count; i++) {
		const struct gpu_grant *grant = &settings->grants[i];

		if (strcmp(grant->tenant, tenant) != 0 && strcmp(grant->tenant, "*") != 0)
			continue;
		if (grant->by[GPU_VFIO])
			offer(&out->vfio, &out->n_vfio, grant->address.text);
		if (grant->by[GPU_NVPROXY])
			offer(&out->nvproxy, &out->n_nvproxy, grant->address.text);
	}
}

void gpu_offers_free(Corpoclaw__GpuOffers *offers)
{
	free((void *)TAKE_PTR(offers->vfio));
	free((void *)TAKE_PTR(offers->nvproxy));
}
