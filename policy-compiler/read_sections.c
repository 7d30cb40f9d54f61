/* SPDX-License-Identifier: Apache-2.0 */
/* Every section but egress. A key that is absent keeps what an earlier file set. */
#include <sys/socket.h>

#include "base/alloc.h"
#include "policy-compiler/node.h"
#include "policy-compiler/values.h"

#define PIDS_MAX 4194304

static const struct word actions[] = { { "kill", ACTION_KILL }, { "deny", ACTION_DENY }, {} };

static struct path_rule *add_path(struct draft *draft, struct draft_paths *paths,
                                  const struct node *node, const char *what)
{
	struct path_rule *rule = ARRAY_PUSH(paths->rules, paths->count);

	rule->path = node_path(draft, node, what);
	rule->place = node->place;
	return rule;
}

static void read_denied_file(struct draft *draft, const struct node *node)
{
	const struct node *path = node, *on_violation = NULL;
	struct path_rule *rule;

	if (node->kind == NODE_MAPPING) {
		path = NULL;
		NODE_FIELDS(draft, node, "a files.deny entry", { "path", &path },
		            { "on_violation", &on_violation });
	}
	if (!path)
		return draft_fail(draft, &node->place, "this entry needs 'path'");
	rule = add_path(draft, &draft->denied_files, path, "files.deny");
	rule->has_action = on_violation;
	rule->action = node_word(draft, on_violation, "'on_violation'", actions, ACTION_ALLOW);
}

void draft_read_files(struct draft *draft, const struct node *node)
{
	const struct node *deny = NULL, *read_only = NULL, *toolchains = NULL, *on_violation = NULL;
	struct policy *policy = draft->policy;
	struct node_list list;

	NODE_FIELDS(draft, node, "'files'", { "deny", &deny }, { "read_only", &read_only },
	            { "toolchains", &toolchains }, { "on_violation", &on_violation });
	list = node_list(draft, deny);
	for (size_t i = 0; i < list.count; i++)
		read_denied_file(draft, list.items[i]);
	list = node_list(draft, read_only);
	for (size_t i = 0; i < list.count; i++)
		add_path(draft, &draft->read_only_files, list.items[i], "files.read_only");
	list = node_list(draft, toolchains);
	for (size_t i = 0; i < list.count; i++) {
		const struct path_rule *rule =
			add_path(draft, &draft->toolchains, list.items[i], "files.toolchains");

		if (policy_path_in_workspace(rule->path))
			draft_fail(draft, &rule->place,
			           "a toolchain is a folder of the host; start its path with '/' "
			           "or '~/'");
	}
	policy->files_action =
		node_word(draft, on_violation, "files.on_violation", actions, policy->files_action);
}

static size_t read_programs(struct draft *draft, struct draft_paths *paths, const struct node *node,
                            const char *what)
{
	struct node_list list = node_list(draft, node);

	for (size_t i = 0; i < list.count; i++) {
		const struct path_rule *rule = add_path(draft, paths, list.items[i], what);

		if (!draft->failed && !strchr(list.items[i]->text, '/'))
			draft_fail(draft, &rule->place,
			           "PATH is not searched; write /usr/bin/%.80s, or ./%.80s for a "
			           "program in the workspace",
			           rule->path, rule->path);
	}
	return list.count;
}

void draft_read_exec(struct draft *draft, const struct node *node)
{
	const struct node *allow = NULL, *deny = NULL, *on_violation = NULL;
	struct policy *policy = draft->policy;

	NODE_FIELDS(draft, node, "'exec'", { "allow", &allow }, { "deny", &deny },
	            { "on_violation", &on_violation });
	read_programs(draft, &draft->denied_programs, deny, "exec.deny");
	if (!read_programs(draft, &draft->allowed_programs, allow, "exec.allow") && allow)
		draft_fail(draft, &allow->place,
		           "an empty exec.allow would let nothing run; list programs or folders, "
		           "or remove the key");
	policy->exec_action =
		node_word(draft, on_violation, "exec.on_violation", actions, policy->exec_action);
}

void draft_read_kernel(struct draft *draft, const struct node *node)
{
	static const struct word module_rules[] = { { "deny", 0 }, {} };
	static const struct word families[] = {
		{ "unix", AF_UNIX },     { "inet", AF_INET },
		{ "inet6", AF_INET6 },   { "netlink", AF_NETLINK },
		{ "packet", AF_PACKET }, { "key", AF_KEY },
		{ "rds", AF_RDS },       { "can", AF_CAN },
		{ "tipc", AF_TIPC },     { "bluetooth", AF_BLUETOOTH },
		{ "alg", AF_ALG },       { "vsock", AF_VSOCK },
		{ "xdp", AF_XDP },       {},
	};
	const struct node *modules = NULL, *socket_families = NULL, *on_violation = NULL;
	const struct node *privileged = NULL;
	struct policy *policy = draft->policy;
	struct node_list list;

	NODE_FIELDS(draft, node, "'kernel'", { "modules", &modules },
	            { "socket_families", &socket_families }, { "on_violation", &on_violation },
	            { "privileged", &privileged });
	policy->privileged = node_bool(draft, privileged, "kernel.privileged", policy->privileged);
	if (privileged)
		policy->privileged_place = privileged->place;
	node_word(draft, modules, "kernel.modules", module_rules, 0);
	policy->modules_action = node_word(draft, on_violation, "kernel.on_violation", actions,
	                                   policy->modules_action);
	draft->has_socket_families |= socket_families && !socket_families->null;
	list = node_list(draft, socket_families);
	for (size_t i = 0; i < list.count; i++)
		policy->settings.socket_families |=
			UINT64_C(1)
			<< node_word(draft, list.items[i], "kernel.socket_families", families, 0);
}

void draft_read_workspace(struct draft *draft, const struct node *node)
{
	static const struct word modes[] = { { "staged", false }, { "live", true }, {} };
	struct policy *policy = draft->policy;
	const struct node *mode = NULL;

	NODE_FIELDS(draft, node, "'workspace'", { "mode", &mode });
	policy->live_workspace =
		node_word(draft, mode, "workspace.mode", modes, policy->live_workspace);
}

void draft_read_limits(struct draft *draft, const struct node *node)
{
	const struct node *cpus = NULL, *memory = NULL, *pids = NULL, *disk = NULL, *time = NULL;
	struct policy_limits *limits = &draft->policy->limits;

	NODE_FIELDS(draft, node, "'limits'", { "cpus", &cpus }, { "memory", &memory },
	            { "pids", &pids }, { "disk", &disk }, { "time", &time });
	if (cpus)
		NODE_PARSE(draft, cpus, "limits.cpus", policy_parse_cpus, &limits->millicpus);
	if (memory)
		NODE_PARSE(draft, memory, "limits.memory", policy_parse_size,
		           &limits->memory_bytes);
	if (pids)
		NODE_PARSE(draft, pids, "limits.pids", policy_parse_count, 1, PIDS_MAX,
		           &limits->pids);
	if (disk)
		NODE_PARSE(draft, disk, "limits.disk", policy_parse_size, &limits->disk_bytes);
	if (time && NODE_PARSE(draft, time, "limits.time", policy_parse_duration, &limits->time_ms))
		limits->time_place = time->place;
}

void draft_read_approvals(struct draft *draft, const struct node *node)
{
	const struct node *timeout = NULL;
	uint64_t ms = 0;

	NODE_FIELDS(draft, node, "'approvals'", { "timeout", &timeout });
	if (!timeout ||
	    !NODE_PARSE(draft, timeout, "approvals.timeout", policy_parse_duration, &ms))
		return;
	if (ms < 1000 || ms > UINT64_C(24) * 3600 * 1000)
		draft_fail(draft, &timeout->place, "approvals.timeout is from a second to a day");
	draft->policy->approval_ms = ms == POLICY_APPROVAL_DEFAULT_MS ? 0 : ms;
}

static void add_variable(struct draft *draft, const struct node *name, const char *value)
{
	struct draft_variable entry = {
		.variable = { node_variable_name(draft, name), value },
		.place = name->place,
		.order = draft->variable_count,
	};

	*ARRAY_PUSH(draft->variables, draft->variable_count) = entry;
}

void draft_read_env(struct draft *draft, const struct node *node)
{
	const struct node *pass = NULL, *set = NULL;
	struct node_list list;

	NODE_FIELDS(draft, node, "'env'", { "pass", &pass }, { "set", &set });
	list = node_list(draft, pass);
	for (size_t i = 0; i < list.count; i++)
		add_variable(draft, list.items[i], NULL);
	if (!set || set->null)
		return;
	if (set->kind != NODE_MAPPING)
		return draft_fail(draft, &set->place, "env.set must hold 'NAME: value' pairs");
	for (size_t i = 0; i < set->count; i++) {
		const struct node *value = set->pairs[i].value;

		if (value->kind != NODE_SCALAR || value->null)
			return draft_fail(
				draft, &value->place,
				"a variable needs a single value; put it in quotes, or write "
				"\"\" for an empty one");
		add_variable(draft, set->pairs[i].key, arena_string(draft->kept, value->text));
	}
}
