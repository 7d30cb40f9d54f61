/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Our nftables rules: a table of our own, and a way through each chain of other firewalls. The
 * rules that keep borrowed forwarding to sandboxes are also the record of the loan.
 */
#pragma once

#include "agent/net/forwarding.h"
#include "agent/net/nft.h"

#define FIREWALL_TABLE "corpoclaw"
#define LOAN_COUNT 2 /* IPv4 and IPv6 */

/* Merges into `loans` what the table records. -EPROTO: a later version wrote it. */
int firewall_read_loans(struct netlink *netlink, struct forwarding loans[static LOAN_COUNT]);
/* Appends the changes that would put our rules right, which is nothing if they are. */
int firewall_plan(struct netlink *netlink, const struct forwarding loans[static LOAN_COUNT],
                  struct buffer *batch);
int firewall_plan_removal(struct netlink *netlink, struct buffer *batch);
