/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/enforce/policy_maps.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/mman.h>

#include "agent/enforce/pins.h"
#include "base/alloc.h"
#include "policy-compiler/image.h"

#define TARGETS "policy_targets"
#define NAMES "policy_names"
#define UNUSED_POLICIES_KEPT 8

struct table {
	const char *outer;
	enum bpf_map_type type;
	const void *keys, *values;
	uint32_t key_size, value_size, count;
};

static int install_table(const char *pins, const struct policy *policy, struct table table)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC);
	_cleanup_close_ int map = bpf_map_create(table.type, table.outer, table.key_size,
	                                         table.value_size, MAX(table.count, 1), &options);
	int r = MIN(map, 0);

	if (!r && table.count)
		r = bpf_map_update_batch(map, table.keys, table.values, &table.count, NULL);
	return r ?: pinned_map_set(pins, table.outer, policy->digest, &map);
}

/* The lock keeps one supervisor from evicting what another has just found. */
int policy_maps_install(const char *pins, const struct policy *policy)
{
	_cleanup_(policy_image_free) struct policy_image image = {};
	_cleanup_close_ int lock = pins_lock(pins), targets = pin_open(pins, TARGETS);
	int r = 0;

	if (lock < 0 || targets < 0)
		return MIN(lock, targets);
	if (bpf_map_lookup_elem(targets, policy->digest, &(uint32_t){ 0 }) == 0)
		return 0;

	/* The targets go in last and out first, so finding them means that all is there. */
	policy_image_build(policy, &image);
	if (image.name_count)
		r = install_table(pins, policy,
		                  (struct table){ NAMES, BPF_MAP_TYPE_HASH, image.names,
		                                  image.name_scopes, sizeof(struct name_key),
		                                  sizeof(uint32_t), image.name_count });
	return r
	               ?: install_table(pins, policy,
	                                (struct table){
						TARGETS, BPF_MAP_TYPE_LPM_TRIE, image.targets.keys,
						image.targets.values, sizeof(struct target_key),
						sizeof(struct target), image.targets.count });
}

static int compare_digests(const void *one, const void *other)
{
	return memcmp(one, other, POLICY_DIGEST_SIZE);
}

/* Sorted. `out` has room for two digests of each slot. */
static size_t list_used(const struct sandbox *sandboxes, uint8_t *out)
{
	static const uint8_t none[POLICY_DIGEST_SIZE];
	size_t count = 0;

	for (size_t slot = 0; slot < SANDBOX_SLOTS; slot++) {
		/* In this order, since a policy is the next one before it is in force. */
		const uint8_t *both[] = { sandboxes[slot].next_policy, sandboxes[slot].policy };

		for (size_t i = 0; i < ARRAY_SIZE(both); i++)
			if (compare_digests(both[i], none) != 0)
				memcpy(out + count++ * POLICY_DIGEST_SIZE, both[i],
				       POLICY_DIGEST_SIZE);
	}
	qsort(out, count, POLICY_DIGEST_SIZE, compare_digests);
	return count;
}

static size_t count_policies(int targets)
{
	uint8_t digest[POLICY_DIGEST_SIZE];
	size_t count = 0;

	while (count <= UNUSED_POLICIES_KEPT &&
	       bpf_map_get_next_key(targets, count ? digest : NULL, digest) == 0)
		count++;
	return count;
}

static void drop_unused(const char *pins, int targets, const struct sandbox *sandboxes)
{
	_cleanup_free_ uint8_t *used = xcalloc(SANDBOX_SLOTS, (size_t)2 * POLICY_DIGEST_SIZE);
	size_t used_count = list_used(sandboxes, used), unused = 0;
	uint8_t digest[POLICY_DIGEST_SIZE], kept[POLICY_DIGEST_SIZE];
	const uint8_t *previous = NULL;

	while (bpf_map_get_next_key(targets, previous, digest) == 0) {
		if (bsearch(digest, used, used_count, POLICY_DIGEST_SIZE, compare_digests) ||
		    ++unused <= UNUSED_POLICIES_KEPT)
			previous = memcpy(kept, digest, sizeof(kept));
		else if (bpf_map_delete_elem(targets, digest) == 0)
			pinned_map_set(pins, NAMES, digest, NULL);
		else
			return;
	}
}

void policy_maps_evict(const char *pins)
{
	_cleanup_close_ int lock = pins_lock(pins), targets = pin_open(pins, TARGETS);
	_cleanup_close_ int array = -1;
	const size_t size = SANDBOX_SLOTS * sizeof(struct sandbox);
	struct sandbox *sandboxes;

	/* list_used() pages in every slot, which takes milliseconds. */
	if (lock < 0 || count_policies(targets) <= UNUSED_POLICIES_KEPT)
		return;
	array = pin_open(pins, "sandboxes");
	sandboxes = mmap(NULL, size, PROT_READ, MAP_SHARED, array, 0);
	if (sandboxes == MAP_FAILED)
		return;
	drop_unused(pins, targets, sandboxes);
	munmap(sandboxes, size);
}
