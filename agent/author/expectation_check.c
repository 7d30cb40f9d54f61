/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/author/expectation.h"
#include "policy-compiler/phases.h"

static enum ruling ask_broker(const struct expectation *test, const struct policy *policy,
                              struct buffer *why)
{
	const struct egress_rule *rule = brokered_rule(policy, test->question.name, test->port);

	if (!rule) {
		buffer_printf(why, ", which has no broker and so passes anything");
		return RULING_ALLOW;
	}
	if (test->method)
		return brokered_request(rule, test->method, test->path, test->query, why);
	if (test->tool)
		return brokered_tool(rule, test->tool, why);
	return brokered_git(rule, test->repository, test->ref, why);
}

static int check_stage(const struct expectation *test, const struct policy *policy,
                       const char *workspace, struct finding *out, struct error *err)
{
	_cleanup_(answer_free) struct answer answer = {};
	struct question question = test->question;
	int r;

	question.workspace = workspace;
	r = (question.file ? answer_file : answer_flow)(policy, &question, &answer, err);
	if (r < 0)
		return r;
	buffer_truncate(&out->rule, 0);
	buffer_printf(&out->rule, "%s", answer.rule.data ?: "");
	out->ruling = ruling_of_action(answer.action);
	if (answer.action == ACTION_ALLOW && (test->method || test->repository || test->tool))
		out->ruling = ask_broker(test, policy, &out->rule);
	/* To the kernel that is a denial, but a yes would lift it. */
	if (policy->asks && answer.action == ACTION_DENY && answer.suggestion.size &&
	    !answer.ceiling && question.name && !question.narrowed)
		out->ruling = RULING_APPROVE;
	out->is_met = test->rulings & 1u << out->ruling;
	return 0;
}

int expectation_check(const struct expectation *expectation, const struct policy *policy,
                      const char *workspace, struct finding *out, struct error *err)
{
	const struct policy_place *place = &expectation->place;
	int r = expectation->phase ? policy_find_phase(policy, expectation->phase, err) : 0;
	size_t end = expectation->phase ? (size_t)r + 1 : policy_stage_count(policy);

	out->is_met = true;
	for (size_t i = r; r >= 0 && i < end && out->is_met; i++) {
		out->phase = policy->phase_count ? policy->phases[i].name : NULL;
		r = check_stage(expectation, policy_stage(policy, i), workspace, out, err);
	}
	return r < 0 ? error_wrap(err, r, "%s:%u:%u", place->file, place->line, place->column) : 0;
}
