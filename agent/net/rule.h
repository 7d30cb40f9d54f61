/* SPDX-License-Identifier: Apache-2.0 */
/* The few shapes of nftables rule that we make. iptables-nft can print those in others' chains. */
#pragma once

#include <net/if.h>
#include <stdint.h>

#define RULE_OWNER "corpoclaw:"
#define RULE_TAG RULE_OWNER "1 " /* with the version of the comments, which hold state */
#define RULE_COMMENT_SIZE 80

struct nftnl_rule;

enum rule_match {
	MATCH_ANY,
	MATCH_SANDBOX_SOURCE, /* IPv4 */
	MATCH_SANDBOX_DESTINATION,
	MATCH_UNSOLICITED, /* belongs to no connection that conntrack has seen */
	MATCH_INVALID,
	MATCH_SYN,
	MATCH_ROUTINE, /* established, and surely no SYN */
};

enum rule_action {
	RULE_ACCEPT,
	RULE_DROP,
	RULE_MASQUERADE,
	RULE_CLAMP_MSS,
	RULE_NOTRACK,
};

struct rule {
	char comment[RULE_COMMENT_SIZE]; /* starts with RULE_TAG; unique in its chain */
	uint8_t family;                  /* NFPROTO_IPV4, NFPROTO_IPV6 or 0 for both */
	char from[IFNAMSIZ];             /* "" for any; a last '*' matches any ending */
	char to[IFNAMSIZ];
	enum rule_match match;
	enum rule_action action;
};

/* The caller frees the result. */
struct nftnl_rule *rule_build(const struct rule *rule, uint8_t table_family);
/* Leaves `out` alone unless the rule is ours, of whatever version. */
void rule_read_comment(struct nftnl_rule *rule, char out[static RULE_COMMENT_SIZE]);
