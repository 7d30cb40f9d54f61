/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/net/nft.h"

#include <arpa/inet.h>
#include <libnftnl/chain.h>
#include <libnftnl/common.h>
#include <libnftnl/rule.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nfnetlink.h>

#include "base/alloc.h"

#define MESSAGE_MAX 4096

DEFINE_CLEANUP(struct nftnl_chain *, nftnl_chain_free)
DEFINE_CLEANUP(struct nftnl_rule *, nftnl_rule_free)

static struct nlmsghdr *begin_query(struct netlink *netlink, int operation, uint16_t flags,
                                    uint8_t family)
{
	const struct nfgenmsg header = { .nfgen_family = family };

	return netlink_begin(netlink, NFNL_SUBSYS_NFTABLES << 8 | operation, flags, &header,
	                     sizeof(header));
}

static const struct nlattr *find(const struct nlmsghdr *message, uint16_t type)
{
	return netlink_find(message, sizeof(struct nfgenmsg), type);
}

static int note_table(const struct nlmsghdr *message, void *context)
{
	const struct nfgenmsg *header = mnl_nlmsg_get_payload(message);
	struct nft_listing *listing = context;
	struct nft_table *table = ARRAY_PUSH(listing->tables, listing->table_count);

	table->family = header->nfgen_family;
	table->flags = ntohl(mnl_attr_get_u32(find(message, NFTA_TABLE_FLAGS)));
	snprintf(table->name, sizeof(table->name), "%s",
	         mnl_attr_get_str(find(message, NFTA_TABLE_NAME)));
	return MNL_CB_OK;
}

int nft_list_tables(struct netlink *netlink, struct nft_listing *out)
{
	begin_query(netlink, NFT_MSG_GETTABLE, NLM_F_DUMP, NFPROTO_UNSPEC);
	return netlink_call(netlink, note_table, out);
}

static int note_chain(const struct nlmsghdr *message, void *context)
{
	_cleanup_(nftnl_chain_freep) struct nftnl_chain *parsed = nftnl_chain_alloc();
	struct nft_listing *listing = context;
	struct nft_chain *chain;

	if (!parsed)
		abort();
	if (!find(message, NFTA_CHAIN_HOOK) || nftnl_chain_nlmsg_parse(message, parsed) < 0)
		return MNL_CB_OK;
	chain = ARRAY_PUSH(listing->chains, listing->chain_count);
	chain->family = nftnl_chain_get_u32(parsed, NFTNL_CHAIN_FAMILY);
	chain->hook = (int)nftnl_chain_get_u32(parsed, NFTNL_CHAIN_HOOKNUM);
	chain->priority = nftnl_chain_get_s32(parsed, NFTNL_CHAIN_PRIO);
	chain->drops = nftnl_chain_get_u32(parsed, NFTNL_CHAIN_POLICY) == NF_DROP;
	snprintf(chain->table, sizeof(chain->table), "%s",
	         nftnl_chain_get_str(parsed, NFTNL_CHAIN_TABLE));
	snprintf(chain->name, sizeof(chain->name), "%s",
	         nftnl_chain_get_str(parsed, NFTNL_CHAIN_NAME));
	snprintf(chain->type, sizeof(chain->type), "%s",
	         nftnl_chain_get_str(parsed, NFTNL_CHAIN_TYPE));
	return MNL_CB_OK;
}

int nft_list_base_chains(struct netlink *netlink, struct nft_listing *out)
{
	begin_query(netlink, NFT_MSG_GETCHAIN, NLM_F_DUMP, NFPROTO_UNSPEC);
	return netlink_call(netlink, note_chain, out);
}

static int note_rule(const struct nlmsghdr *message, void *context)
{
	_cleanup_(nftnl_rule_freep) struct nftnl_rule *parsed = nftnl_rule_alloc();
	struct nft_listing *listing = context;
	struct nft_listed_rule *rule = ARRAY_PUSH(listing->rules, listing->rule_count);

	if (!parsed)
		abort();
	/* A rule with an expression that the library does not know is not one of ours. */
	if (nftnl_rule_nlmsg_parse(message, parsed) == 0) {
		rule->handle = nftnl_rule_get_u64(parsed, NFTNL_RULE_HANDLE);
		rule_read_comment(parsed, rule->comment);
	}
	return MNL_CB_OK;
}

static void name_chain(struct nlmsghdr *message, const struct nft_chain *chain)
{
	mnl_attr_put_strz(message, NFTA_RULE_TABLE, chain->table);
	mnl_attr_put_strz(message, NFTA_RULE_CHAIN, chain->name);
}

int nft_list_rules(struct netlink *netlink, const struct nft_chain *chain, struct nft_listing *out)
{
	name_chain(begin_query(netlink, NFT_MSG_GETRULE, NLM_F_DUMP, chain->family), chain);
	return netlink_call(netlink, note_rule, out);
}

void nft_listing_free(struct nft_listing *listing)
{
	free(listing->tables);
	free(listing->chains);
	free(listing->rules);
}

static int note_generation(const struct nlmsghdr *message, void *generation)
{
	*(uint32_t *)generation = ntohl(mnl_attr_get_u32(find(message, NFTA_GEN_ID)));
	return MNL_CB_OK;
}

int nft_generation(struct netlink *netlink, uint32_t *out)
{
	begin_query(netlink, NFT_MSG_GETGEN, 0, NFPROTO_UNSPEC);
	return netlink_call(netlink, note_generation, out);
}

static char *reserve_message(struct buffer *batch)
{
	return memset(buffer_extend(batch, MESSAGE_MAX), 0, MESSAGE_MAX);
}

static struct nlmsghdr *begin_change(struct buffer *batch, int operation, uint8_t family,
                                     uint16_t flags)
{
	return nftnl_nlmsg_build_hdr(reserve_message(batch), operation, family, flags, 0);
}

static void end_message(struct buffer *batch, const struct nlmsghdr *message)
{
	buffer_truncate(batch, batch->size - MESSAGE_MAX + message->nlmsg_len);
}

void nft_put_table(struct buffer *batch, int operation, const char *name, uint32_t flags)
{
	struct nlmsghdr *message = begin_change(batch, operation, NFPROTO_INET, 0);

	mnl_attr_put_strz(message, NFTA_TABLE_NAME, name);
	if (operation == NFT_MSG_NEWTABLE)
		mnl_attr_put_u32(message, NFTA_TABLE_FLAGS, htonl(flags));
	end_message(batch, message);
}

void nft_put_chain(struct buffer *batch, const struct nft_chain *chain)
{
	struct nlmsghdr *message =
		begin_change(batch, NFT_MSG_NEWCHAIN, chain->family, NLM_F_CREATE);
	struct nlattr *hook;

	mnl_attr_put_strz(message, NFTA_CHAIN_TABLE, chain->table);
	mnl_attr_put_strz(message, NFTA_CHAIN_NAME, chain->name);
	mnl_attr_put_strz(message, NFTA_CHAIN_TYPE, chain->type);
	hook = mnl_attr_nest_start(message, NFTA_CHAIN_HOOK);
	mnl_attr_put_u32(message, NFTA_HOOK_HOOKNUM, htonl(chain->hook));
	mnl_attr_put_u32(message, NFTA_HOOK_PRIORITY, htonl(chain->priority));
	mnl_attr_nest_end(message, hook);
	end_message(batch, message);
}

void nft_put_rule_first(struct buffer *batch, const struct nft_chain *chain,
                        const struct rule *rule)
{
	_cleanup_(nftnl_rule_freep) struct nftnl_rule *built = rule_build(rule, chain->family);
	struct nlmsghdr *message =
		begin_change(batch, NFT_MSG_NEWRULE, chain->family, NLM_F_CREATE);

	name_chain(message, chain);
	nftnl_rule_nlmsg_build_payload(message, built);
	end_message(batch, message);
}

void nft_put_rule_removal(struct buffer *batch, const struct nft_chain *chain, uint64_t handle)
{
	struct nlmsghdr *message = begin_change(batch, NFT_MSG_DELRULE, chain->family, 0);

	name_chain(message, chain);
	mnl_attr_put_u64(message, NFTA_RULE_HANDLE, htobe64(handle));
	end_message(batch, message);
}

int nft_commit(struct netlink *netlink, const struct buffer *batch)
{
	_cleanup_buffer_ struct buffer whole = {};
	int fd = mnl_socket_get_fd(netlink->socket), room, r = 0;
	struct {
		struct nlmsghdr header;
		int error;
	} reply;

	if (!batch->size)
		return 0;
	end_message(&whole, nftnl_batch_begin(reserve_message(&whole), 0));
	buffer_append(&whole, batch->data, batch->size);
	end_message(&whole, nftnl_batch_end(reserve_message(&whole), 0));
	room = (int)whole.size + MESSAGE_MAX;
	setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &room, sizeof(room));
	if (mnl_socket_sendto(netlink->socket, whole.data, whole.size) < 0)
		return -errno;
	/* The kernel runs the batch within the send, and replies only to what failed. */
	for (;;) {
		if (recv(fd, &reply, sizeof(reply), MSG_DONTWAIT) >= 0)
			r = r ?: reply.error;
		else if (errno == ENOBUFS)
			r = r ?: -ENOBUFS;
		else
			return r;
	}
}
