/* SPDX-License-Identifier: Apache-2.0 */
/* `egress.on_violation: ask`: an unlisted name is denied, and offered for approval. */
#pragma once

#include "agent/dns/resolver.h"

struct supervisor;
struct kernel_report;

/* Whether the workload gets the resolver's answer now. Each of the two may ask. */
enum dns_answer asks_hear_lookup(struct supervisor *supervisor, const struct dns_lookup *lookup);
void asks_hear_refusal(struct supervisor *supervisor, const struct kernel_report *report);
/* Of all that are open. */
void asks_withdraw(struct supervisor *supervisor);
/* Once the sandbox has ended: tells the user what to add to the policy. */
void asks_sum_up(struct supervisor *supervisor);
