/* SPDX-License-Identifier: Apache-2.0 */
/* The lookup of schemas/policy_maps.h, walked over the image, against the evaluator. */
#include "policy-compiler/image.h"
#include "policy-compiler/evaluate.h"
#include "tests/unit/policy/random.h"
#include "tests/unit/policy/sample.h"

struct maps {
	const struct policy_settings *settings;
	const struct policy_image *image;
	const struct target_table *grants;
};

static bool prefix_matches(const struct target_key *entry, const struct target_key *key)
{
	const uint8_t *a = (const uint8_t *)&entry->scope, *b = (const uint8_t *)&key->scope;

	for (uint32_t bit = 0; bit < entry->prefix_bits; bit++)
		if ((a[bit / 8] ^ b[bit / 8]) & (0x80 >> bit % 8))
			return false;
	return true;
}

static const struct target *trie_lookup(const struct target_table *trie,
                                        const struct target_key *key)
{
	const struct target *found = NULL;
	uint32_t longest = 0;

	for (size_t i = 0; i < trie->count; i++) {
		if (trie->keys[i].prefix_bits < longest || !prefix_matches(&trie->keys[i], key))
			continue;
		if (trie->keys[i].prefix_bits == longest)
			cr_assert_fail("a key occurs twice");
		longest = trie->keys[i].prefix_bits;
		found = &trie->values[i];
	}
	if (found && address_classify(&key->address) == ADDRESS_GUARDED &&
	    !(found->flags & TARGET_EXACT))
		return NULL;
	return found && address_is_door(&key->address) && !(found->flags & TARGET_DOOR) ? NULL
	                                                                                : found;
}

static const struct target *scope_lookup(const struct maps *maps, uint32_t scope,
                                         const struct flow_query *query, bool udp)
{
	const struct target *found = NULL;

	if (address_classify(query->address) == ADDRESS_NEVER && !address_is_door(query->address))
		return NULL;
	for (int bits = 0; bits <= 16 && !found; bits++) {
		struct target_key key = {
			.scope = scope,
			.first_port = query->port >> bits << bits,
			.block_bits = bits,
			.kind = (udp ? TARGET_UDP : 0) |
			        (address_is_ipv4(query->address) ? TARGET_IPV4 : 0),
			.address = *query->address,
		};

		if (maps->settings->block_sizes >> bits & 1)
			found = trie_lookup(&maps->image->targets, &key)
			                ?: trie_lookup(maps->grants, &key);
	}
	return found;
}

static enum action walk(const struct maps *maps, const struct flow_query *query, uint32_t *rule)
{
	const struct target *found = scope_lookup(maps, SCOPE_OPEN, query, query->udp);

	if (!found && scope_lookup(maps, SCOPE_ANY_NAME, query, false)) {
		if (query->udp)
			return ACTION_DENY;
		for (size_t i = 0; query->server_name && i < maps->image->name_count; i++)
			if (!strcmp(maps->image->names[i].name, query->server_name))
				found = scope_lookup(maps, maps->image->name_scopes[i], query,
				                     false);
	} else if (!found && scope_lookup(maps, SCOPE_ELSEWHERE, query, query->udp)) {
		return ACTION_DENY;
	}
	if (found) {
		*rule = found->rule;
		return ACTION_ALLOW;
	}
	if (maps->settings->egress_action == ACTION_AUDIT &&
	    address_classify(query->address) != ADDRESS_PUBLIC)
		return ACTION_DENY;
	return maps->settings->egress_action;
}

static struct policy *random_policy(uint64_t seed, bool backwards_and_twice)
{
	_cleanup_free_ char *text = random_policy_text(seed, backwards_and_twice);

	return sample_compile(text);
}

Test(policy_image, a_walk_of_the_maps_agrees_with_the_evaluator)
{
	size_t seen[ACTION_KILL + 1] = {};

	for (uint64_t round = 1; round <= 200; round++) {
		_cleanup_policy_ struct policy *policy = random_policy(round, false);
		_cleanup_(policy_image_free) struct policy_image image;
		uint64_t seed = ~round;

		policy_image_build(policy, &image);
		for (int i = 0; i < 60; i++) {
			_cleanup_(target_table_free) struct target_table grants = {};
			struct address address;
			struct flow_query query = random_flow(&seed, &address);
			struct flow_verdict verdict = policy_evaluate_flow(policy, &query);
			uint32_t rule = 0;
			enum action action;

			if (query.resolved_from)
				policy_image_grant(policy, query.resolved_from, &address, &grants);
			action = walk(&(struct maps){ &policy->settings, &image, &grants }, &query,
			              &rule);
			if (action != verdict.action ||
			    (verdict.rule && verdict.rule != &policy->egress[rule]))
				cr_assert_fail("policy %d, flow %d: they differ", (int)round, i);
			seen[action]++;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(seen); i++)
		cr_expect_gt(seen[i], 200, "action %zu is hardly tested", i);
}

static bool same_bytes(const void *a, const void *b, size_t size)
{
	return !size || !memcmp(a, b, size);
}

Test(policy_image, one_digest_has_one_image)
{
	for (uint64_t round = 1; round <= 100; round++) {
		_cleanup_policy_ struct policy *first = random_policy(round, false);
		_cleanup_policy_ struct policy *second = random_policy(round, true);
		_cleanup_(policy_image_free) struct policy_image a, b;

		policy_image_build(first, &a);
		policy_image_build(second, &b);
		cr_assert_str_eq(first->digest_text, second->digest_text);
		cr_assert(a.targets.count == b.targets.count && a.name_count == b.name_count &&
		          same_bytes(a.targets.keys, b.targets.keys,
		                     a.targets.count * sizeof(*a.targets.keys)) &&
		          same_bytes(a.targets.values, b.targets.values,
		                     a.targets.count * sizeof(*a.targets.values)) &&
		          same_bytes(a.names, b.names, a.name_count * sizeof(*a.names)) &&
		          same_bytes(a.name_scopes, b.name_scopes,
		                     a.name_count * sizeof(*a.name_scopes)));
	}
}

Test(policy_image, a_suggested_rule_allows_its_flow)
{
	uint64_t seed = 7;

	for (int i = 0; i < 500; i++) {
		_cleanup_policy_ struct policy *policy = NULL;
		_cleanup_buffer_ struct buffer text = {};
		struct address address;
		struct flow_query query = random_flow(&seed, &address);

		buffer_printf(&text, V1 "egress:\n allow:\n  ");
		if (!policy_suggest_rule(&query, &text)) {
			cr_assert_eq(address_classify(&address), ADDRESS_NEVER);
			continue;
		}
		policy = sample_compile(text.data);
		cr_assert_eq(policy_evaluate_flow(policy, &query).action, ACTION_ALLOW, "%s",
		             text.data);
	}
}
