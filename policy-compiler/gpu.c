/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/gpu.h"

#include "policy-compiler/meeting.h"
#include "policy-compiler/node.h"
#include "policy-compiler/values.h"

void draft_read_gpu(struct draft *draft, const struct node *node)
{
	const struct node *count = NULL;
	uint64_t number = 0;

	if (!node || node->null)
		return;
	if (node->kind == NODE_MAPPING)
		NODE_FIELDS(draft, node, "'gpu'", { "count", &count });
	if (!count)
		return draft_fail(draft, &node->place, "say how many, as in 'gpu: {count: 1}'");
	NODE_PARSE(draft, count, "gpu.count", policy_parse_count, 0, POLICY_GPUS_MAX, &number);
	draft->policy->gpu_count = number;
	draft->policy->gpu_place = count->place;
}

void meet_gpu(struct meeting *meeting)
{
	struct policy *out = meeting->draft->policy;

	out->gpu_count = MIN(meeting->asked->gpu_count, meeting->bound->gpu_count);
	out->gpu_place = meeting->asked->gpu_place;
	if (out->gpu_count < meeting->asked->gpu_count)
		meeting_cut(meeting, "gpu.count is lowered to %u", out->gpu_count);
}
