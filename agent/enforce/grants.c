/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/enforce/grants.h"

#include <bpf/bpf.h>

#include "policy-compiler/image.h"
#include "schemas/sandbox_maps.h"

int grants_create(void)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC);

	return bpf_map_create(BPF_MAP_TYPE_LPM_TRIE, "grants", sizeof(struct target_key),
	                      sizeof(struct target), GRANTS_MAX, &options);
}

int grants_add(int grants, const struct policy *policy, const char *name,
               const struct address *address)
{
	_cleanup_(target_table_free) struct target_table entries = {};
	int r = 0;

	policy_image_grant(policy, name, address, &entries);
	for (size_t i = 0; !r && i < entries.count; i++) {
		struct metered earlier;

		/* Two names with budgets may share an address. */
		if ((entries.keys[i].kind & TARGET_METERED) &&
		    bpf_map_lookup_elem(grants, &entries.keys[i], &earlier) == 0)
			entries.values[i].flags |= earlier.if_unread;
		r = bpf_map_update_elem(grants, &entries.keys[i], &entries.values[i], BPF_ANY);
	}
	return r;
}

int grants_forgive(int grants, const struct address *network, unsigned int prefix_bits)
{
	const struct target_key key = { .prefix_bits = TARGET_FIXED_BITS + prefix_bits,
		                        .scope = SCOPE_FORGIVEN,
		                        .address = *network };

	return bpf_map_update_elem(grants, &key, &(struct target){ .rule = NO_RULE }, BPF_ANY);
}
