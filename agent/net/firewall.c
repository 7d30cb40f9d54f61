/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/net/firewall.h"

#include <netinet/in.h>

#include <linux/netfilter_ipv4.h>
#include <linux/rtnetlink.h>

#include "agent/net/link.h"
#include "base/alloc.h"
#include "base/text.h"

#define SANDBOXES NET_LINK_PREFIX "*"
#define BORROWED RULE_TAG "ipv%d forwarding was off"
#define KEPT RULE_TAG "ipv%d forwarding was on for "

struct rules {
	struct rule *items;
	size_t count;
};

static const struct nft_chain own_forward = { .family = NFPROTO_INET,
	                                      .table = FIREWALL_TABLE,
	                                      .name = "forward",
	                                      .type = "filter",
	                                      .hook = NF_INET_FORWARD,
	                                      .priority = NF_IP_PRI_FILTER };

static const struct nft_chain own_nat = { .family = NFPROTO_INET,
	                                  .table = FIREWALL_TABLE,
	                                  .name = "postrouting",
	                                  .type = "nat",
	                                  .hook = NF_INET_POST_ROUTING,
	                                  .priority = NF_IP_PRI_NAT_SRC };

static const struct rule masquerade = { RULE_TAG "masquerade", .from = SANDBOXES,
	                                .action = RULE_MASQUERADE };

/* The filter does not count lookups as flows, so they must not take room in conntrack. */
static const struct {
	struct nft_chain chain;
	struct rule rule;
} untracked[] = {
	{ { .family = NFPROTO_INET,
	    .table = FIREWALL_TABLE,
	    .name = "queries",
	    .type = "filter",
	    .hook = NF_INET_PRE_ROUTING,
	    .priority = NF_IP_PRI_RAW },
	  { RULE_TAG "queries are not tracked", NFPROTO_IPV4, .from = SANDBOXES,
	    .match = MATCH_SANDBOX_DESTINATION, .action = RULE_NOTRACK } },
	{ { .family = NFPROTO_INET,
	    .table = FIREWALL_TABLE,
	    .name = "answers",
	    .type = "filter",
	    .hook = NF_INET_LOCAL_OUT,
	    .priority = NF_IP_PRI_RAW },
	  { RULE_TAG "answers are not tracked", NFPROTO_IPV4, .to = SANDBOXES,
	    .match = MATCH_SANDBOX_SOURCE, .action = RULE_NOTRACK } },
};

static const struct rule hygiene[] = {
	/* Nearly all packets end here. The rest would do nothing to them. */
	{ RULE_TAG "routine, inward", .to = SANDBOXES, .match = MATCH_ROUTINE },
	{ RULE_TAG "routine, outward", .from = SANDBOXES, .match = MATCH_ROUTINE },
	{ RULE_TAG "only replies go in", .to = SANDBOXES, .match = MATCH_UNSOLICITED,
	  .action = RULE_DROP },
	{ RULE_TAG "nothing skips NAT", .from = SANDBOXES, .match = MATCH_INVALID,
	  .action = RULE_DROP },
	{ RULE_TAG "segments fit, outward", .from = SANDBOXES, .match = MATCH_SYN,
	  .action = RULE_CLAMP_MSS },
	{ RULE_TAG "segments fit, inward", .to = SANDBOXES, .match = MATCH_SYN,
	  .action = RULE_CLAMP_MSS },
};

static const struct {
	int hook;
	struct rule rule;
} passes[] = {
	{ NF_INET_FORWARD, { RULE_TAG "from sandboxes", .from = SANDBOXES } },
	{ NF_INET_FORWARD, { RULE_TAG "to sandboxes", .to = SANDBOXES } },
	{ NF_INET_LOCAL_IN,
	  { RULE_TAG "to resolvers", NFPROTO_IPV4, .from = SANDBOXES,
	    .match = MATCH_SANDBOX_DESTINATION } },
	{ NF_INET_LOCAL_OUT,
	  { RULE_TAG "from resolvers", NFPROTO_IPV4, .to = SANDBOXES,
	    .match = MATCH_SANDBOX_SOURCE } },
};

static void rules_free(struct rules *rules)
{
	free(rules->items);
}

static struct rule *rules_add(struct rules *rules)
{
	return ARRAY_PUSH(rules->items, rules->count);
}

static int version_of(const struct forwarding *loan)
{
	return loan->family == AF_INET ? 4 : 6;
}

static void add_passes(struct rules *rules, const struct nft_chain *chain)
{
	for (size_t i = 0; i < ARRAY_SIZE(passes); i++)
		if (passes[i].hook == chain->hook &&
		    !(passes[i].rule.family == NFPROTO_IPV4 && chain->family == NFPROTO_IPV6))
			*rules_add(rules) = passes[i].rule;
}

/* With br_netfilter, frames that only cross a bridge come through the forward hook too. */
static int add_bridge(const struct nlmsghdr *message, void *rules)
{
	const struct nlattr *info = netlink_find(message, sizeof(struct ifinfomsg), IFLA_LINKINFO);
	const struct nlattr *name = netlink_find(message, sizeof(struct ifinfomsg), IFLA_IFNAME);
	const struct nlattr *kind = netlink_find_nested(info, IFLA_INFO_KIND);
	struct rule *rule;

	if (!name || !kind || strcmp(mnl_attr_get_str(kind), "bridge") != 0)
		return MNL_CB_OK;
	rule = rules_add(rules);
	snprintf(rule->from, IFNAMSIZ, "%s", mnl_attr_get_str(name));
	memcpy(rule->to, rule->from, IFNAMSIZ);
	snprintf(rule->comment, RULE_COMMENT_SIZE, RULE_TAG "bridged on %s", rule->from);
	return MNL_CB_OK;
}

static int add_bridges(struct rules *rules)
{
	_cleanup_netlink_ struct netlink netlink = {};
	const struct ifinfomsg header = {};
	struct nlmsghdr *message;
	struct nlattr *info;
	int r = netlink_open(&netlink, NETLINK_ROUTE);

	if (r < 0)
		return r;
	message = netlink_begin(&netlink, RTM_GETLINK, NLM_F_DUMP, &header, sizeof(header));
	info = mnl_attr_nest_start(message, IFLA_LINKINFO);
	mnl_attr_put_strz(message, IFLA_INFO_KIND, "bridge");
	mnl_attr_nest_end(message, info);
	return netlink_call(&netlink, add_bridge, rules);
}

static void add_loan(struct rules *rules, const struct forwarding *loan)
{
	uint8_t family = loan->family == AF_INET ? NFPROTO_IPV4 : NFPROTO_IPV6;
	struct rule *rule;

	if (!loan->borrowed)
		return;
	for (size_t i = 0; i < loan->kept_count; i++) {
		rule = rules_add(rules);
		rule->family = family;
		memcpy(rule->from, loan->kept[i].text, IFNAMSIZ);
		snprintf(rule->comment, RULE_COMMENT_SIZE, KEPT "%s", version_of(loan),
		         loan->kept[i].text);
	}
	rule = rules_add(rules);
	*rule = (struct rule){ .family = family, .action = RULE_DROP };
	snprintf(rule->comment, RULE_COMMENT_SIZE, BORROWED, version_of(loan));
}

static void read_loan(const struct nft_listing *listing, struct forwarding *loan)
{
	_cleanup_(forwarding_forget) struct forwarding recorded = { .family = loan->family };
	_cleanup_free_ char *borrowed = xasprintf(BORROWED, version_of(loan));
	_cleanup_free_ char *kept = xasprintf(KEPT, version_of(loan));

	for (size_t i = 0; i < listing->rule_count; i++) {
		const char *comment = listing->rules[i].comment;

		if (!strcmp(comment, borrowed))
			recorded.borrowed = true;
		else if (text_starts_with(comment, kept))
			forwarding_keep(&recorded, comment + strlen(kept));
	}
	forwarding_merge(loan, &recorded);
}

int firewall_read_loans(struct netlink *netlink, struct forwarding loans[static LOAN_COUNT])
{
	_cleanup_listing_ struct nft_listing listing = {};
	int r = nft_list_rules(netlink, &own_forward, &listing);

	if (r < 0)
		return r;
	for (size_t i = 0; i < listing.rule_count; i++)
		if (*listing.rules[i].comment &&
		    !text_starts_with(listing.rules[i].comment, RULE_TAG))
			return -EPROTO;
	for (size_t i = 0; i < LOAN_COUNT; i++)
		read_loan(&listing, &loans[i]);
	return 0;
}

static bool has_exactly(const struct nft_listing *listing, const struct rules *wanted)
{
	size_t matched = 0;

	for (size_t i = 0; i < listing->rule_count; i++) {
		const char *comment = listing->rules[i].comment;

		if (!*comment)
			continue;
		if (matched == wanted->count ||
		    strcmp(comment, wanted->items[matched].comment) != 0)
			return false;
		matched++;
	}
	return matched == wanted->count;
}

static void replace_rules(struct buffer *batch, const struct nft_chain *chain,
                          const struct nft_listing *listing, const struct rules *wanted)
{
	for (size_t i = 0; i < listing->rule_count; i++)
		if (*listing->rules[i].comment)
			nft_put_rule_removal(batch, chain, listing->rules[i].handle);
	for (size_t i = wanted->count; i-- > 0;)
		nft_put_rule_first(batch, chain, &wanted->items[i]);
}

static int plan_own_chain(struct netlink *netlink, const struct nft_chain *chain,
                          const struct rules *wanted, struct buffer *batch)
{
	_cleanup_listing_ struct nft_listing listing = {};
	int r = nft_list_rules(netlink, chain, &listing);

	if (r < 0 || has_exactly(&listing, wanted))
		return r;
	if (!listing.rule_count) {
		nft_put_table(batch, NFT_MSG_NEWTABLE, FIREWALL_TABLE, 0);
		nft_put_chain(batch, chain);
	}
	replace_rules(batch, chain, &listing, wanted);
	return 0;
}

/* Chains that only mark or rewrite packets must go on seeing a sandbox's. */
static bool may_drop(const struct nft_chain *chain, const struct nft_listing *listing)
{
	if (chain->drops)
		return true;
	for (size_t i = 0; i < listing->rule_count; i++)
		if (!*listing->rules[i].comment)
			return chain->priority > NF_IP_PRI_MANGLE;
	return false;
}

static bool is_open_to_us(const struct nft_chain *chain, const struct nft_listing *ruleset)
{
	if ((chain->family != NFPROTO_IPV4 && chain->family != NFPROTO_IPV6 &&
	     chain->family != NFPROTO_INET) ||
	    strcmp(chain->type, "filter") != 0 || !strcmp(chain->table, FIREWALL_TABLE))
		return false;
	for (size_t i = 0; i < ruleset->table_count; i++)
		if (ruleset->tables[i].family == chain->family &&
		    !strcmp(ruleset->tables[i].name, chain->table))
			return !(ruleset->tables[i].flags & NFT_TABLE_F_OWNER);
	return false;
}

/* An accept ends only its own chain, so each one that could drop a sandbox's packet needs ours. */
static int plan_foreign_chains(struct netlink *netlink, bool present, struct buffer *batch)
{
	_cleanup_listing_ struct nft_listing ruleset = {};
	int r = nft_list_tables(netlink, &ruleset) ?: nft_list_base_chains(netlink, &ruleset);

	for (size_t i = 0; !r && i < ruleset.chain_count; i++) {
		const struct nft_chain *chain = &ruleset.chains[i];
		_cleanup_listing_ struct nft_listing listing = {};
		_cleanup_(rules_free) struct rules wanted = {};

		if (!is_open_to_us(chain, &ruleset))
			continue;
		r = nft_list_rules(netlink, chain, &listing);
		if (present && may_drop(chain, &listing))
			add_passes(&wanted, chain);
		if (!has_exactly(&listing, &wanted))
			replace_rules(batch, chain, &listing, &wanted);
	}
	return r;
}

int firewall_plan(struct netlink *netlink, const struct forwarding loans[static LOAN_COUNT],
                  struct buffer *batch)
{
	_cleanup_(rules_free) struct rules forward = {}, nat = {};
	int r = 0;

	*rules_add(&nat) = masquerade;
	for (size_t i = 0; i < ARRAY_SIZE(hygiene); i++)
		*rules_add(&forward) = hygiene[i];
	if (loans[0].borrowed || loans[1].borrowed) {
		add_passes(&forward, &own_forward);
		r = add_bridges(&forward);
	}
	for (size_t i = 0; i < LOAN_COUNT; i++)
		add_loan(&forward, &loans[i]);

	r = r ?: plan_own_chain(netlink, &own_forward, &forward, batch);
	r = r ?: plan_own_chain(netlink, &own_nat, &nat, batch);
	for (size_t i = 0; !r && i < ARRAY_SIZE(untracked); i++) {
		struct rule rule = untracked[i].rule;

		r = plan_own_chain(netlink, &untracked[i].chain, &(struct rules){ &rule, 1 },
		                   batch);
	}
	return r ?: plan_foreign_chains(netlink, true, batch);
}

int firewall_plan_removal(struct netlink *netlink, struct buffer *batch)
{
	/* Made first, so that it is there to be deleted. */
	nft_put_table(batch, NFT_MSG_NEWTABLE, FIREWALL_TABLE, 0);
	nft_put_table(batch, NFT_MSG_DELTABLE, FIREWALL_TABLE, 0);
	return plan_foreign_chains(netlink, false, batch);
}
