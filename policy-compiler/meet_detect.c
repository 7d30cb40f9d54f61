/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/detect_rule.h"
#include "policy-compiler/meeting.h"
#include "policy-compiler/taint.h"

static void add_rules(struct draft *draft, const struct policy_detect *detect)
{
	for (size_t i = 0; i < detect->rule_count; i++)
		draft_add_detect_rule(draft, &detect->rules[i]);
	draft_add_taint(draft, detect->taint);
	draft_add_honeytokens(draft, detect->honeytokens);
}

void meet_detect(struct meeting *meeting)
{
	add_rules(meeting->draft, &meeting->bound->detect);
	add_rules(meeting->draft, &meeting->asked->detect);
}
