/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/author/replay_event.h"

#include "agent/broker/git/target.h"
#include "agent/sandbox/shadow.h"
#include "base/alloc.h"
#include "base/message.h"
#include "base/text.h"
#include "evidence/decision.h"
#include "policy-compiler/range.h"
#include "policy-compiler/values.h"
#include "schemas/address_text.h"

static bool has_reason(const Corpoclaw__Event *event, const char *reason)
{
	return !strcmp(event_decision(event)->reason, reason);
}

static enum replay_sight judge_flow(struct replay_scene *scene, const Corpoclaw__Event *event,
                                    enum ruling *ruling, struct buffer *rule)
{
	const Corpoclaw__Connection *flow = event->connection;
	const struct policy *policy = scene->policy;
	struct address address = {};
	bool guessed;
	const char *names[] = { trail_follow(&scene->trail, flow, &guessed), NULL };
	enum action action =
		shadow_verdict(&(struct shadow_trial){ .names = names }, policy, event, rule);

	if (action == ACTION_DENY && flow_falls_back(policy, flow, *names))
		return SIGHT_NONE;
	*ruling = ruling_of_action(action);
	address_parse(flow->address, &address);
	/* Its requests went unseen, and would now be judged. */
	if (*names && brokered_rule(policy, *names, flow->port) && !address_is_door(&address))
		return SIGHT_PARTIAL;
	return guessed ? SIGHT_PARTIAL : SIGHT_FULL;
}

/* The log has no home folder, but a rule such as "files.deny: ~/.ssh (p.yaml:9)" shows it. */
static void learn_home(struct replay_scene *scene, const char *rule, const char *path)
{
	const char *tilde = strstr(rule, ": ~/"), *end = tilde ? strrchr(tilde, '(') : NULL;
	_cleanup_free_ char *rest = end ? xstrndup(tilde + 3, end - tilde - 4) : NULL;
	const char *at = rest ? strstr(path, rest) : NULL;

	if (!at || *path != '/' || at == path)
		return;
	free(scene->home);
	scene->home = xstrndup(path, at - path);
}

static enum replay_sight judge_path(struct replay_scene *scene, const Corpoclaw__Event *event,
                                    enum ruling *ruling, struct buffer *rule)
{
	bool is_exec = event->type_case == CORPOCLAW__EVENT__TYPE_EXEC;
	_cleanup_free_ char *path = message_text(is_exec ? event->exec->path : event->file->path);
	bool opens = !is_exec && !strcmp(event->file->operation, "open") &&
	             (*ruling == RULING_ALLOW || has_reason(event, "denied_file"));
	const struct policy *policy = scene->policy;
	struct shadow_trial trial = { .workspace = scene->workspace };

	if (!is_exec && !opens && strcmp(event->file->operation, "exec") != 0)
		return SIGHT_NONE;
	if (*path != '/')
		return opens || policy->allowed_programs.count || policy->denied_programs.count
		               ? SIGHT_PARTIAL
		               : SIGHT_NONE;
	learn_home(scene, event_decision(event)->rule, path);
	trial.home = scene->home;
	*ruling = ruling_of_action(opens ? shadow_verdict_on_open(&trial, policy, path, rule)
	                                 : shadow_verdict(&trial, policy, event, rule));
	return SIGHT_FULL;
}

/* A push's detail reads "forward refs/heads/a from ... to ...; create refs/heads/b to ...". */
static enum replay_sight judge_refs(const struct egress_rule *brokered, const char *repository,
                                    char *detail, enum ruling *ruling, struct buffer *rule)
{
	bool is_whole = !strstr(detail, " more that are granted") && !strstr(detail, "[cut]");
	const char *before = "";

	for (const char *word; *ruling != RULING_DENY && (word = strsep(&detail, " "));
	     before = word)
		if (text_starts_with(word, "refs/") && strcmp(before, "option") != 0)
			*ruling = brokered_git(brokered, repository, word, rule);
	return is_whole ? SIGHT_FULL : SIGHT_PARTIAL;
}

static enum replay_sight judge_request(const struct policy *policy, const Corpoclaw__Event *event,
                                       enum ruling *ruling, struct buffer *rule)
{
	const Corpoclaw__BrokeredRequest *request = event->request;
	const struct egress_rule *brokered = brokered_rule(policy, request->name, request->port);
	_cleanup_free_ char *method = message_text(request->method),
			    *path = message_text(request->path);
	_cleanup_free_ char *detail = message_text(request->detail);
	/* The log has no query, and git's one request with a query is for the refs. */
	const char *query = strstr(path, "/info/refs") ? "service=git-upload-pack" : "";
	bool by_ref = has_reason(event, "git_ref");
	struct git_target target;

	if (*path != '/' || !strcmp(method, "MCP") ||
	    (*ruling != RULING_ALLOW && !by_ref && !has_reason(event, "request_not_allowed") &&
	     !has_reason(event, "git_repository")))
		return SIGHT_NONE;
	/* Whether the host can be reached at all is said of the connection. */
	if (!brokered) {
		if (policy_name_goes_direct(policy, request->name))
			*ruling = RULING_ALLOW;
		buffer_printf(rule, "the name has no broker");
		return SIGHT_FULL;
	}
	*ruling = brokered_request(brokered, method, path, query, rule);
	target = git_target_of(method, path, query);
	if (target.service != GIT_PUSH || !brokered->broker->git || *ruling == RULING_DENY)
		return SIGHT_FULL;
	if (strstr(detail, "refs/"))
		return judge_refs(brokered, target.repository, detail, ruling, rule);
	*ruling = by_ref ? RULING_DENY : *ruling;
	return SIGHT_PARTIAL;
}

static enum replay_sight judge_tool(const struct policy *policy, const Corpoclaw__Event *event,
                                    enum ruling *ruling, struct buffer *rule)
{
	const Corpoclaw__ToolCall *call = event->tool;
	const struct egress_rule *brokered =
		brokered_rule(policy, call->server, call->port ?: HTTPS_PORT);
	_cleanup_free_ char *tool = message_text(call->tool);

	if (strcmp(call->state, "allow") != 0 && !has_reason(event, "unlisted_tool"))
		return SIGHT_NONE;
	if (brokered) {
		*ruling = brokered_tool(brokered, tool, rule);
		return SIGHT_FULL;
	}
	*ruling = policy_name_goes_direct(policy, call->server) ? RULING_ALLOW : RULING_DENY;
	buffer_printf(rule, "the name has no broker");
	return SIGHT_FULL;
}

enum replay_sight replay_judge(struct replay_scene *scene, const Corpoclaw__Event *event,
                               enum ruling *ruling, struct buffer *rule)
{
	switch (event->type_case) {
	case CORPOCLAW__EVENT__TYPE_DNS:
		/* A lookup never kills, and what follows from it shows in the connection. */
		trail_see_lookup(&scene->trail, event->dns);
		return SIGHT_NONE;
	case CORPOCLAW__EVENT__TYPE_CONNECTION:
		return flow_is_up_to_rules(event->connection)
		               ? judge_flow(scene, event, ruling, rule)
		               : SIGHT_NONE;
	case CORPOCLAW__EVENT__TYPE_EXEC:
	case CORPOCLAW__EVENT__TYPE_FILE:
		return judge_path(scene, event, ruling, rule);
	case CORPOCLAW__EVENT__TYPE_REQUEST:
		return judge_request(scene->policy, event, ruling, rule);
	case CORPOCLAW__EVENT__TYPE_TOOL:
		return judge_tool(scene->policy, event, ruling, rule);
	default:
		return SIGHT_NONE;
	}
}
