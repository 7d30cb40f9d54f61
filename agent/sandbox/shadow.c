/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sandbox/shadow.h"

#include "base/alloc.h"
#include "base/message.h"
#include "base/text.h"
#include "policy-compiler/values.h"
#include "schemas/address_text.h"

bool shadow_flow_is_not_tls(const Corpoclaw__Connection *flow)
{
	const char *reason = flow->decision ? flow->decision->reason : "";

	return !strcmp(reason, "not_tls") || !strcmp(reason, "no_server_name") ||
	       !strcmp(reason, "bad_hello");
}

/* The sinkhole and a door stand for the address that a lookup would give, and the other way. */
static bool resolves_alike(const struct policy *policy, const char *name,
                           const struct address *address)
{
	if (address_classify(address) == ADDRESS_NEVER || policy_name_brokered(policy, name))
		return false;
	return policy_name_status(policy, name) == NAME_ALLOWED ||
	       (policy->settings.egress_action == ACTION_AUDIT &&
	        !policy_name_ignored_at(policy, name));
}

static enum action judge_flow(const struct shadow_trial *trial, const struct policy *policy,
                              const Corpoclaw__Connection *flow, struct buffer *rule)
{
	_cleanup_free_ char *server = message_text(flow->server_name),
			    *target = xstrdup(flow->target);
	struct flow_query query = { .port = flow->port, .udp = !strcmp(flow->protocol, "udp") };
	struct flow_verdict best = { .action = ACTION_KILL };
	char *port = strrchr(target, ':');
	struct address address = {};
	const char *const *name;
	const char *asked;

	address_parse(flow->address, &address);
	name = trial->names ?: lookups_names_of(trial->lookups, &address);
	asked = trial->names ? *name ?: "" : flow->name;
	if (port) {
		*port = '\0';
		query.target = target;
		query.target_port = strtoul(port + 1, NULL, 10);
	}
	do {
		struct flow_verdict verdict;

		query.resolved_from = *name;
		query.address = !*name || resolves_alike(policy, *name, &address) ? &address : NULL;
		/* A hello that was not read, or not sent yet, is taken to be the right one. */
		query.server_name = query.udp ? NULL : query.target ?: *name;
		if (*server || shadow_flow_is_not_tls(flow))
			query.server_name = *server ? server : NULL;
		verdict = policy_evaluate_flow(policy, &query);
		if (verdict.action < best.action)
			best = verdict;
		name += !!*name;
	} while (*name);
	if (best.rule)
		policy_describe_egress_rule(best.rule, rule);
	else if (policy_name_ignored_at(policy, query.target ?: asked))
		return decision_on_name(policy, query.target ?: asked, rule);
	else
		decision_default_egress_rule(policy, rule);
	return best.action;
}

/* No symlink is followed, but for those that merge /bin and its like into /usr. */
static char *locate(const struct shadow_trial *trial, const char *given)
{
	char *path = policy_expand_path(given, trial->home, trial->workspace);

	if (text_path_below(path, "/usr/bin") || text_path_below(path, "/usr/sbin") ||
	    text_path_below(path, "/usr/lib"))
		memmove(path, path + strlen("/usr"), strlen(path) - strlen("/usr") + 1);
	return path;
}

static const struct path_rule *find_rule(const struct shadow_trial *trial,
                                         const struct path_rules *rules, const char *path)
{
	for (size_t i = 0; i < rules->count; i++) {
		const char *given = rules->rules[i].path;
		_cleanup_free_ char *folder = NULL;

		if (*given != '/' && !*(*given == '~' ? trial->home : trial->workspace))
			continue;
		folder = locate(trial, given);
		if (text_path_below(path, folder))
			return &rules->rules[i];
	}
	return NULL;
}

enum action shadow_verdict_on_open(const struct shadow_trial *trial, const struct policy *policy,
                                   const char *given, struct buffer *rule)
{
	_cleanup_free_ char *path = locate(trial, given);
	const struct path_rule *hidden = find_rule(trial, &policy->denied_files, path);

	if (!hidden) {
		buffer_printf(rule, "no rule denies it");
		return ACTION_ALLOW;
	}
	policy_describe_path_rule("files.deny", hidden, rule);
	return policy_file_action(policy, hidden,
	                          *trial->workspace && text_path_below(path, trial->workspace));
}

static enum action judge_program(const struct shadow_trial *trial, const struct policy *policy,
                                 ProtobufCBinaryData program, struct buffer *rule)
{
	_cleanup_free_ char *given = message_text(program),
			    *path = locate(trial, *given == '/' ? given : "/");
	const struct path_rule *denied = find_rule(trial, &policy->denied_programs, path),
			       *hidden = find_rule(trial, &policy->denied_files, path),
			       *listed = find_rule(trial, &policy->allowed_programs, path);

	/* The folder that it was run from is not known. */
	if (*given != '/')
		return ACTION_ALLOW;
	if (denied) {
		policy_describe_path_rule("exec.deny", denied, rule);
		return policy->exec_action;
	}
	if (hidden)
		return shadow_verdict_on_open(trial, policy, path, rule);
	if (policy->allowed_programs.count && !listed) {
		buffer_printf(rule, "exec.allow: not listed");
		return policy->exec_action;
	}
	buffer_printf(rule, "no rule denies it");
	return ACTION_ALLOW;
}

enum action shadow_verdict(const struct shadow_trial *trial, const struct policy *policy,
                           const Corpoclaw__Event *event, struct buffer *rule)
{
	const Corpoclaw__Connection *flow = event->connection;

	switch (event->type_case) {
	case CORPOCLAW__EVENT__TYPE_DNS:
		return decision_on_name(policy, event->dns->name, rule);
	case CORPOCLAW__EVENT__TYPE_CONNECTION:
		if (flow->inbound ||
		    (strcmp(flow->state, "open") != 0 && strcmp(flow->state, "refused") != 0) ||
		    (strcmp(flow->protocol, "tcp") != 0 && strcmp(flow->protocol, "udp") != 0))
			return ACTION_ALLOW;
		return judge_flow(trial, policy, flow, rule);
	case CORPOCLAW__EVENT__TYPE_EXEC:
		return judge_program(trial, policy, event->exec->path, rule);
	case CORPOCLAW__EVENT__TYPE_FILE:
		return strcmp(event->file->operation, "exec")
		               ? ACTION_ALLOW
		               : judge_program(trial, policy, event->file->path, rule);
	default:
		return ACTION_ALLOW;
	}
}

bool shadow_judge(const struct shadow_trial *trial, const Corpoclaw__Event *event,
                  struct decision *out)
{
	_cleanup_buffer_ struct buffer unused = {};
	enum action action = shadow_verdict(trial, trial->candidate, event, &out->rule);

	if (action == shadow_verdict(trial, trial->enforced, event, &unused))
		return false;
	decision_set(out, action, "");
	return true;
}
