/* SPDX-License-Identifier: Apache-2.0 */
/* nftables over netlink: what is there, and transactions that change it. */
#pragma once

#include <linux/netfilter/nf_tables.h>
#include <stdbool.h>

#include "agent/net/netlink.h"
#include "agent/net/rule.h"
#include "base/buffer.h"

struct nft_table {
	uint8_t family;
	char name[NFT_NAME_MAXLEN];
	uint32_t flags;
};

struct nft_chain {
	uint8_t family;
	char table[NFT_NAME_MAXLEN];
	char name[NFT_NAME_MAXLEN];
	char type[16];
	int hook;
	int priority;
	bool drops; /* by policy */
};

struct nft_listed_rule {
	uint64_t handle;
	char comment[RULE_COMMENT_SIZE]; /* "" unless the rule is ours */
};

struct nft_listing {
	struct nft_table *tables;
	size_t table_count;
	struct nft_chain *chains;
	size_t chain_count;
	struct nft_listed_rule *rules;
	size_t rule_count;
};

/* Each appends to its part of the listing. */
int nft_list_tables(struct netlink *netlink, struct nft_listing *out);
int nft_list_base_chains(struct netlink *netlink, struct nft_listing *out);
int nft_list_rules(struct netlink *netlink, const struct nft_chain *chain, struct nft_listing *out);
void nft_listing_free(struct nft_listing *listing);
#define _cleanup_listing_ _cleanup_(nft_listing_free)

/* A number that every transaction in the namespace changes. */
int nft_generation(struct netlink *netlink, uint32_t *out);

/* A transaction is a buffer of messages. `operation` is NFT_MSG_NEWTABLE or NFT_MSG_DELTABLE. */
void nft_put_table(struct buffer *batch, int operation, const char *name, uint32_t flags);
void nft_put_chain(struct buffer *batch, const struct nft_chain *chain);
void nft_put_rule_first(struct buffer *batch, const struct nft_chain *chain,
                        const struct rule *rule);
void nft_put_rule_removal(struct buffer *batch, const struct nft_chain *chain, uint64_t handle);
/* Applies all of the batch or none of it. */
int nft_commit(struct netlink *netlink, const struct buffer *batch);
