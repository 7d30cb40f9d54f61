/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/gpu.h"

#include <string.h>

#include "policy-compiler/meeting.h"
#include "policy-compiler/node.h"
#include "policy-compiler/values.h"

static int parse_count(const char *text, unsigned int *out, struct error *err)
{
	const char *rest = text + strspn(text, DIGITS);
	unsigned long count = strtoul(text, NULL, 10);

	if (rest == text || (*rest && strcmp(rest, ".0") != 0) || count > POLICY_GPUS_MAX)
		return error_set(err, EINVAL, "'%.80s' is not a whole number from 0 to %d", text,
		                 POLICY_GPUS_MAX);
	*out = (unsigned int)count;
	return 0;
}

void draft_read_gpu(struct draft *draft, const struct node *node)
{
	const struct node *count = NULL;

	if (!node || node->null)
		return;
	if (node->kind == NODE_MAPPING)
		NODE_FIELDS(draft, node, "'gpu'", { "count", &count });
	if (!count)
		return draft_fail(draft, &node->place, "say how many, as in 'gpu: {count: 1}'");
	if (NODE_PARSE(draft, count, "gpu.count", parse_count, &draft->policy->gpu_count))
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
