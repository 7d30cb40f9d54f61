/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/net/rule.h"

#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/udata.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_tables.h>

#include "base/macro.h"
#include "schemas/address.h"

#define SANDBOX_MASK4 (~(uint32_t)(SANDBOX_SLOTS * 4 - 1))
#define TCP_FLAGS_OFFSET 13

static struct nftnl_expr *add(struct nftnl_rule *rule, const char *kind)
{
	struct nftnl_expr *expression = nftnl_expr_alloc(kind);

	if (!expression)
		abort();
	nftnl_rule_add_expr(rule, expression);
	return expression;
}

static void load_meta(struct nftnl_rule *rule, enum nft_meta_keys key)
{
	struct nftnl_expr *meta = add(rule, "meta");

	nftnl_expr_set_u32(meta, NFTNL_EXPR_META_KEY, key);
	nftnl_expr_set_u32(meta, NFTNL_EXPR_META_DREG, NFT_REG_1);
}

static void load_payload(struct nftnl_rule *rule, enum nft_payload_bases base, uint32_t offset,
                         uint32_t size)
{
	struct nftnl_expr *payload = add(rule, "payload");

	nftnl_expr_set_u32(payload, NFTNL_EXPR_PAYLOAD_BASE, base);
	nftnl_expr_set_u32(payload, NFTNL_EXPR_PAYLOAD_OFFSET, offset);
	nftnl_expr_set_u32(payload, NFTNL_EXPR_PAYLOAD_LEN, size);
	nftnl_expr_set_u32(payload, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
}

static void mask(struct nftnl_rule *rule, const void *bits, uint32_t size)
{
	struct nftnl_expr *bitwise = add(rule, "bitwise");

	nftnl_expr_set_u32(bitwise, NFTNL_EXPR_BITWISE_SREG, NFT_REG_1);
	nftnl_expr_set_u32(bitwise, NFTNL_EXPR_BITWISE_DREG, NFT_REG_1);
	nftnl_expr_set_u32(bitwise, NFTNL_EXPR_BITWISE_LEN, size);
	nftnl_expr_set(bitwise, NFTNL_EXPR_BITWISE_MASK, bits, size);
	nftnl_expr_set(bitwise, NFTNL_EXPR_BITWISE_XOR, &(uint32_t){ 0 }, size);
}

static void compare(struct nftnl_rule *rule, enum nft_cmp_ops how, const void *value, uint32_t size)
{
	struct nftnl_expr *cmp = add(rule, "cmp");

	nftnl_expr_set_u32(cmp, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
	nftnl_expr_set_u32(cmp, NFTNL_EXPR_CMP_OP, how);
	nftnl_expr_set(cmp, NFTNL_EXPR_CMP_DATA, value, size);
}

static void match_interface(struct nftnl_rule *rule, enum nft_meta_keys key, const char *name)
{
	size_t length = strlen(name);

	if (!length)
		return;
	load_meta(rule, key);
	compare(rule, NFT_CMP_EQ, name, name[length - 1] == '*' ? length - 1 : length + 1);
}

static void match_sandbox_address(struct nftnl_rule *rule, uint32_t offset)
{
	load_payload(rule, NFT_PAYLOAD_NETWORK_HEADER, offset, sizeof(uint32_t));
	mask(rule, &(uint32_t){ htonl(SANDBOX_MASK4) }, sizeof(uint32_t));
	compare(rule, NFT_CMP_EQ, &(uint32_t){ htonl(SANDBOX_NET4) }, sizeof(uint32_t));
}

static void match_states(struct nftnl_rule *rule, uint32_t states)
{
	struct nftnl_expr *ct = add(rule, "ct");

	nftnl_expr_set_u32(ct, NFTNL_EXPR_CT_KEY, NFT_CT_STATE);
	nftnl_expr_set_u32(ct, NFTNL_EXPR_CT_DREG, NFT_REG_1);
	mask(rule, &states, sizeof(states));
	compare(rule, NFT_CMP_NEQ, &(uint32_t){ 0 }, sizeof(states));
}

static void match_syn_bit(struct nftnl_rule *rule, bool set)
{
	load_payload(rule, NFT_PAYLOAD_TRANSPORT_HEADER, TCP_FLAGS_OFFSET, 1);
	mask(rule, &(uint8_t){ TH_SYN }, 1);
	compare(rule, set ? NFT_CMP_NEQ : NFT_CMP_EQ, &(uint8_t){ 0 }, 1);
}

static void add_match(struct nftnl_rule *rule, enum rule_match match)
{
	switch (match) {
	case MATCH_ANY:
		break;
	case MATCH_SANDBOX_SOURCE:
		match_sandbox_address(rule, offsetof(struct iphdr, saddr));
		break;
	case MATCH_SANDBOX_DESTINATION:
		match_sandbox_address(rule, offsetof(struct iphdr, daddr));
		break;
	case MATCH_UNSOLICITED:
		match_states(rule, NF_CT_STATE_INVALID_BIT | NF_CT_STATE_BIT(IP_CT_NEW) |
		                           NF_CT_STATE_UNTRACKED_BIT);
		break;
	case MATCH_INVALID:
		match_states(rule, NF_CT_STATE_INVALID_BIT);
		break;
	case MATCH_SYN:
		load_meta(rule, NFT_META_L4PROTO);
		compare(rule, NFT_CMP_EQ, &(uint8_t){ IPPROTO_TCP }, 1);
		match_syn_bit(rule, true);
		break;
	case MATCH_ROUTINE:
		/* A datagram that has this bit only takes the long way. */
		match_states(rule, NF_CT_STATE_BIT(IP_CT_ESTABLISHED));
		match_syn_bit(rule, false);
		break;
	}
}

/* tcp option maxseg size set rt mtu */
static void clamp_mss(struct nftnl_rule *rule)
{
	struct nftnl_expr *route = add(rule, "rt");
	struct nftnl_expr *swap = add(rule, "byteorder");
	struct nftnl_expr *option = add(rule, "exthdr");

	nftnl_expr_set_u32(route, NFTNL_EXPR_RT_KEY, NFT_RT_TCPMSS);
	nftnl_expr_set_u32(route, NFTNL_EXPR_RT_DREG, NFT_REG_1);
	nftnl_expr_set_u32(swap, NFTNL_EXPR_BYTEORDER_SREG, NFT_REG_1);
	nftnl_expr_set_u32(swap, NFTNL_EXPR_BYTEORDER_DREG, NFT_REG_1);
	nftnl_expr_set_u32(swap, NFTNL_EXPR_BYTEORDER_OP, NFT_BYTEORDER_HTON);
	nftnl_expr_set_u32(swap, NFTNL_EXPR_BYTEORDER_LEN, sizeof(uint16_t));
	nftnl_expr_set_u32(swap, NFTNL_EXPR_BYTEORDER_SIZE, sizeof(uint16_t));
	nftnl_expr_set_u32(option, NFTNL_EXPR_EXTHDR_OP, NFT_EXTHDR_OP_TCPOPT);
	nftnl_expr_set_u8(option, NFTNL_EXPR_EXTHDR_TYPE, TCPOPT_MAXSEG);
	nftnl_expr_set_u32(option, NFTNL_EXPR_EXTHDR_OFFSET, TCPOLEN_MAXSEG - sizeof(uint16_t));
	nftnl_expr_set_u32(option, NFTNL_EXPR_EXTHDR_LEN, sizeof(uint16_t));
	nftnl_expr_set_u32(option, NFTNL_EXPR_EXTHDR_SREG, NFT_REG_1);
}

static void add_action(struct nftnl_rule *rule, enum rule_action action)
{
	struct nftnl_expr *verdict;

	if (action == RULE_MASQUERADE) {
		add(rule, "masq");
	} else if (action == RULE_NOTRACK) {
		add(rule, "notrack");
	} else if (action == RULE_CLAMP_MSS) {
		clamp_mss(rule);
	} else {
		verdict = add(rule, "immediate");
		nftnl_expr_set_u32(verdict, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
		nftnl_expr_set_u32(verdict, NFTNL_EXPR_IMM_VERDICT,
		                   action == RULE_ACCEPT ? NF_ACCEPT : NF_DROP);
	}
}

struct nftnl_rule *rule_build(const struct rule *rule, uint8_t table_family)
{
	struct nftnl_udata_buf *notes = nftnl_udata_buf_alloc(NFT_USERDATA_MAXLEN);
	struct nftnl_rule *built = nftnl_rule_alloc();
	bool by_address =
		rule->match == MATCH_SANDBOX_SOURCE || rule->match == MATCH_SANDBOX_DESTINATION;

	if (!built || !notes)
		abort();
	if (rule->family && table_family == NFPROTO_INET) {
		load_meta(built, NFT_META_NFPROTO);
		compare(built, NFT_CMP_EQ, &rule->family, 1);
	}
	/* An address is quicker to compare than a name, and rules out nearly every packet. */
	if (by_address)
		add_match(built, rule->match);
	match_interface(built, NFT_META_IIFNAME, rule->from);
	match_interface(built, NFT_META_OIFNAME, rule->to);
	if (!by_address)
		add_match(built, rule->match);
	add_action(built, rule->action);

	nftnl_udata_put_strz(notes, NFTNL_UDATA_RULE_COMMENT, rule->comment);
	nftnl_rule_set_data(built, NFTNL_RULE_USERDATA, nftnl_udata_buf_data(notes),
	                    nftnl_udata_buf_len(notes));
	nftnl_udata_buf_free(notes);
	return built;
}

static void keep_if_ours(const char *text, size_t size, char *out)
{
	if (text && size > strlen(RULE_OWNER) && !strncmp(text, RULE_OWNER, strlen(RULE_OWNER)))
		snprintf(out, RULE_COMMENT_SIZE, "%.*s", (int)MIN(size, RULE_COMMENT_SIZE - 1),
		         text);
}

static int read_note(const struct nftnl_udata *note, void *out)
{
	if (nftnl_udata_type(note) == NFTNL_UDATA_RULE_COMMENT)
		keep_if_ours(nftnl_udata_get(note), nftnl_udata_len(note), out);
	return 0;
}

/* A trip through iptables-save and iptables-restore turns a comment into an xtables match. */
static int read_match(struct nftnl_expr *expression, void *out)
{
	uint32_t size = 0;

	if (!strcmp(nftnl_expr_get_str(expression, NFTNL_EXPR_NAME), "match") &&
	    !strcmp(nftnl_expr_get_str(expression, NFTNL_EXPR_MT_NAME), "comment")) {
		const char *text = nftnl_expr_get(expression, NFTNL_EXPR_MT_INFO, &size);

		keep_if_ours(text, size, out);
	}
	return 0;
}

void rule_read_comment(struct nftnl_rule *rule, char out[static RULE_COMMENT_SIZE])
{
	uint32_t size = 0;
	const void *notes = nftnl_rule_get_data(rule, NFTNL_RULE_USERDATA, &size);

	if (notes)
		nftnl_udata_parse(notes, size, read_note, out);
	nftnl_expr_foreach(rule, read_match, out);
}
