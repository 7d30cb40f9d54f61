/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/author/brokered.h"

#include "agent/broker/git/target.h"
#include "base/alloc.h"
#include "policy-compiler/tools.h"

enum ruling ruling_of_action(enum action action)
{
	static const enum ruling rulings[] = { [ACTION_ALLOW] = RULING_ALLOW,
		                               [ACTION_AUDIT] = RULING_AUDIT,
		                               [ACTION_DENY] = RULING_DENY,
		                               [ACTION_KILL] = RULING_KILL };

	return rulings[action];
}

const char *ruling_name(enum ruling ruling)
{
	static const char *const names[] = { "allow", "audit", "approve", "deny", "kill" };

	return names[ruling];
}

const struct egress_rule *brokered_rule(const struct policy *policy, const char *name,
                                        uint16_t port)
{
	const struct flow_query query = { .resolved_from = name,
		                          .server_name = name,
		                          .port = port };
	const struct egress_rule *rule = policy_evaluate_flow(policy, &query).rule;

	return rule && policy_rule_is_brokered(rule) ? rule : NULL;
}

static enum ruling rule_thus(enum ruling ruling, const struct egress_rule *rule, const char *words,
                             const char *entry, struct buffer *why)
{
	buffer_truncate(why, 0);
	buffer_printf(why, "%s%s, in ", words, entry);
	policy_describe_egress_rule(rule, why);
	return ruling;
}

/* What is allowed may still have to wait. */
static enum ruling unless_marked(enum ruling ruling, const struct egress_rule *rule,
                                 const char *method, const char *path, struct buffer *why)
{
	const Terms__Terms *terms = rule->broker;

	for (size_t i = 0; ruling == RULING_ALLOW && i < terms->n_approve; i++)
		if (request_may_match(terms->approve[i], method, path))
			return rule_thus(RULING_APPROVE, rule, "approve: ", terms->approve[i], why);
	return ruling;
}

static enum ruling judge_listed(const struct egress_rule *rule, const char *method,
                                const char *path, struct buffer *why)
{
	const Terms__Terms *terms = rule->broker;

	if (terms_take_any_request(terms))
		return rule_thus(RULING_ALLOW, rule, "any request", "", why);
	for (size_t i = 0; i < terms->n_requests; i++)
		if (request_matches(terms->requests[i], method, path))
			return rule_thus(RULING_ALLOW, rule, "requests: ", terms->requests[i], why);
	return rule_thus(RULING_DENY, rule, "'requests' does not list it", "", why);
}

static enum ruling judge_repository(const struct egress_rule *rule, const char *repository,
                                    const char *ref, struct buffer *why)
{
	const Terms__Repository *entry = git_terms_find(rule->broker->git, repository);
	enum ref_right right = ref ? git_ref_right(entry, ref) : REF_GRANTED;

	if (!entry)
		return rule_thus(RULING_DENY, rule, "'git' does not list ", repository, why);
	if (right == REF_REFUSED)
		return rule_thus(RULING_DENY, rule, "'git' allows no push to ", ref, why);
	return rule_thus(right == REF_MARKED ? RULING_APPROVE : RULING_ALLOW, rule,
	                 "git: ", entry->name, why);
}

static enum ruling judge_request(const struct egress_rule *rule, const char *method,
                                 const char *path, const char *query, struct buffer *why)
{
	const Terms__Terms *terms = rule->broker;
	struct git_target target =
		terms->git ? git_target_of(method, path, query) : (struct git_target){};

	if (!strcmp(method, "CONNECT") || !strcmp(method, "TRACE"))
		return rule_thus(RULING_DENY, rule, "the broker never passes on ", method, why);
	if (target.service == GIT_AMBIGUOUS || target.service == GIT_LFS)
		return rule_thus(RULING_DENY, rule, "'git' takes only git's own requests", "", why);
	if (target.service > GIT_FILE ||
	    (target.service == GIT_FILE && !git_terms_find(terms->git, target.repository)))
		return judge_repository(rule, target.repository, NULL, why);
	if (terms->mcp && (terms->mcp->program || tools_path_is_near(terms->mcp, path)))
		return rule_thus(strcmp(path, terms->mcp->path) ? RULING_DENY : RULING_ALLOW, rule,
		                 "the tools are at ", terms->mcp->path, why);
	return judge_listed(rule, method, path, why);
}

enum ruling brokered_request(const struct egress_rule *rule, const char *method, const char *path,
                             const char *query, struct buffer *why)
{
	return unless_marked(judge_request(rule, method, path, query, why), rule, method, path,
	                     why);
}

enum ruling brokered_git(const struct egress_rule *rule, const char *repository, const char *ref,
                         struct buffer *why)
{
	_cleanup_free_ char *path =
		xasprintf("/%s.git/git-%s-pack", repository, ref ? "receive" : "upload");

	if (!rule->broker->git)
		return brokered_request(rule, "POST", path, "", why);
	return unless_marked(judge_repository(rule, repository, ref, why), rule, "POST", path, why);
}

enum ruling brokered_tool(const struct egress_rule *rule, const char *tool, struct buffer *why)
{
	const Terms__ToolServer *server = rule->broker->mcp;
	const Terms__Tool *entry = server ? tools_find(server, tool) : NULL;

	/* The endpoint is not known, so any POST may be the call. */
	for (size_t i = 0; !server && i < rule->broker->n_requests; i++)
		if (!strncmp(rule->broker->requests[i], "POST ", strlen("POST ")) ||
		    *rule->broker->requests[i] == '*')
			return rule_thus(RULING_ALLOW, rule, "without 'mcp', any tool behind ",
			                 rule->broker->requests[i], why);
	if (!server)
		return judge_listed(rule, "POST", "/", why);
	if (!entry)
		return rule_thus(RULING_DENY, rule, "'mcp' does not list the tool ", tool, why);
	return unless_marked(rule_thus(entry->approve ? RULING_APPROVE : RULING_ALLOW, rule,
	                               "tool: ", tool, why),
	                     rule, "POST", server->path, why);
}
