/* SPDX-License-Identifier: Apache-2.0 */
#include <string.h>

#include "base/alloc.h"
#include "policy-compiler/json/pattern.h"
#include "policy-compiler/node.h"
#include "policy-compiler/tools.h"
#include "policy-compiler/values.h"

typedef char *(*word_reader)(struct draft *draft, const struct node *node);

static char *read_pin(struct draft *draft, const struct node *node)
{
	char *pin = node_lower_case(draft, node, "'pin'");

	if (!policy_is_digest(pin))
		draft_fail(draft, &node->place,
		           "'%.80s' is not a pin; `corpoclaw tools pin` writes them", pin);
	return pin;
}

/* Blanks count in these two, and an argument may have several lines. */
static char *read_verbatim(struct draft *draft, const struct node *node)
{
	if (node->kind == NODE_SCALAR && (!node->null || *node->text))
		return arena_string(draft->kept, node->text);
	draft_fail(draft, &node->place, "expected a single value; put quotes around it");
	return "";
}

static char *read_pattern(struct draft *draft, const struct node *node)
{
	char *text = read_verbatim(draft, node);
	struct error why;
	_cleanup_(pattern_freep) struct pattern *pattern =
		pattern_compile(text, strlen(text), &why);

	if (!pattern || !*text)
		draft_fail(draft, &node->place, "in 'redact': %s",
		           pattern ? "a pattern is empty" : why.message);
	return text;
}

static char *read_method(struct draft *draft, const struct node *node)
{
	static const struct word methods[] = {
		{ "completion/complete", 0 },
		{ "elicitation/create", 1 },
		{ "prompts/get", 2 },
		{ "prompts/list", 3 },
		{ "resources/list", 4 },
		{ "resources/read", 5 },
		{ "resources/subscribe", 6 },
		{ "resources/templates/list", 7 },
		{ "roots/list", 8 },
		{ "sampling/createMessage", 9 },
		{},
	};

	return (char *)methods[node_word(draft, node, "'methods'", methods, 0)].text;
}

static size_t read_words(struct draft *draft, const struct node *node, word_reader read,
                         char ***out)
{
	struct node_list list = node_list(draft, node);

	if (list.count > TOOL_LIST_MAX)
		draft_fail(draft, &node->place, "this list has over %d entries", TOOL_LIST_MAX);
	if (draft->failed || !list.count)
		return 0;
	*out = (char **)arena_alloc(draft->kept, list.count * sizeof(**out));
	for (size_t i = 0; i < list.count; i++)
		(*out)[i] = read(draft, list.items[i]);
	return read == read_verbatim ? list.count : words_settle(*out, list.count);
}

static void read_limits(struct draft *draft, const struct node *rate, const struct node *max_result,
                        Terms__Tool *tool)
{
	const Terms__Rate *given = node_rate(draft, rate, "'rate'");
	uint64_t bytes = TOOL_RESULT_USUAL;

	if (given) {
		tool->rates = (Terms__ToolRate **)arena_alloc(draft->kept, sizeof(*tool->rates));
		tool->rates[tool->n_rates++] =
			TERMS_NEW(draft->kept, Terms__ToolRate, TERMS__TOOL_RATE);
		tool->rates[0]->count = given->count;
		tool->rates[0]->period_ms = given->period_ms;
	}
	if (max_result &&
	    NODE_PARSE(draft, max_result, "'max_result'", policy_parse_budget, &bytes) &&
	    bytes > TOOL_RESULT_MAX)
		draft_fail(draft, &max_result->place, "'max_result' is at most %uMiB",
		           TOOL_RESULT_MAX >> 20);
	tool->max_result = (uint32_t)bytes;
}

static Terms__Tool *read_tool(struct draft *draft, const struct node *node)
{
	enum {
		KEY_OPTIONAL,
		KEY_REQUIRED,
		KEY_ARGUMENTS
	};
	static const struct word effects[] = { { "read", TERMS__EFFECT__EFFECT_READ },
		                               { "write", TERMS__EFFECT__EFFECT_WRITE },
		                               { "external", TERMS__EFFECT__EFFECT_EXTERNAL },
		                               {} };
	static const struct word keys[] = { { "optional", KEY_OPTIONAL },
		                            { "required", KEY_REQUIRED },
		                            { "arguments", KEY_ARGUMENTS },
		                            {} };
	const struct node *name = NULL, *pin = NULL, *effect = NULL, *arguments = NULL,
			  *rate = NULL;
	const struct node *approve = NULL, *max_result = NULL, *redact = NULL, *idempotency = NULL;
	Terms__Tool *tool = TERMS_NEW(draft->kept, Terms__Tool, TERMS__TOOL);
	unsigned int key;

	NODE_FIELDS(draft, node, "a tool", { "name", &name }, { "pin", &pin },
	            { "effect", &effect }, { "arguments", &arguments }, { "rate", &rate },
	            { "approve", &approve }, { "max_result", &max_result }, { "redact", &redact },
	            { "idempotency", &idempotency });
	tool->name = arena_string(draft->kept, node_text(draft, name, "'name'"));
	if (strlen(tool->name) > TOOL_NAME_MAX || strpbrk(tool->name, "* "))
		draft_fail(draft, &name->place,
		           "a tool's name has at most %d bytes, and no blank or wildcard",
		           TOOL_NAME_MAX);
	tool->n_pins = read_words(draft, pin, read_pin, &tool->pins);
	if (!name || !tool->n_pins || !effect)
		draft_fail(draft, &node->place,
		           "a tool needs 'name', 'pin' and 'effect'; `corpoclaw tools pin` writes "
		           "them");
	tool->effect = node_word(draft, effect, "'effect'", effects, 0);
	if (arguments && !draft->failed) {
		tool->schemas = (char **)arena_alloc(draft->kept, sizeof(*tool->schemas));
		tool->schemas[tool->n_schemas++] = node_json_schema(draft, arguments);
	}
	read_limits(draft, rate, max_result, tool);
	tool->approve = node_bool(draft, approve, "'approve'", false);
	tool->n_redact = read_words(draft, redact, read_pattern, &tool->redact);
	key = node_word(draft, idempotency, "'idempotency'", keys, KEY_OPTIONAL);
	tool->needs_key = key == KEY_REQUIRED;
	tool->once = key == KEY_ARGUMENTS;
	return tool;
}

static void read_tools(struct draft *draft, const struct node *node, Terms__ToolServer *server)
{
	struct node_list list = node_list(draft, node);

	if (list.count > TOOLS_MAX)
		return draft_fail(draft, &node->place, "a server has at most %d tools", TOOLS_MAX);
	server->tools =
		(Terms__Tool **)arena_alloc(draft->kept, list.count * sizeof(*server->tools));
	for (size_t i = 0; i < list.count && !draft->failed; i++) {
		Terms__Tool *tool = read_tool(draft, list.items[i]);
		size_t at = server->n_tools;

		if (tools_find(server, tool->name))
			draft_fail(draft, &list.items[i]->place,
			           "the tool '%s' is listed twice; join the two", tool->name);
		for (; at && strcmp(server->tools[at - 1]->name, tool->name) > 0; at--)
			server->tools[at] = server->tools[at - 1];
		server->tools[at] = tool;
		server->n_tools++;
	}
}

static Terms__ToolProgram *read_program(struct draft *draft, const struct node *node)
{
	Terms__ToolProgram *program =
		TERMS_NEW(draft->kept, Terms__ToolProgram, TERMS__TOOL_PROGRAM);
	const struct node *command = NULL, *policy = NULL, *directory = NULL;
	const char *text;

	NODE_FIELDS(draft, node, "'stdio'", { "command", &command }, { "policy", &policy },
	            { "directory", &directory });
	program->n_command = read_words(draft, command, read_verbatim, &program->command);
	if (!program->n_command || !policy || !directory)
		draft_fail(draft, &node->place,
		           "'stdio' needs 'command', 'policy' and 'directory'");
	text = node_text(draft, policy, "'policy'");
	program->policy = strpbrk(text, "/.") ? node_host_file(draft, policy, "'policy'")
	                                      : arena_string(draft->kept, text);
	program->directory = node_host_file(draft, directory, "'directory'");
	return program;
}

static char *read_endpoint(struct draft *draft, const struct node *node)
{
	const char *path = node ? node_text(draft, node, "'path'") : "/mcp";
	_cleanup_free_ char *request = xasprintf("POST %s", path);
	_cleanup_buffer_ struct buffer normal = {};

	if (!strchr(path, '*') && policy_parse_request(request, &normal, NULL) >= 0)
		return arena_string(draft->kept, strchr(normal.data, '/'));
	draft_fail(draft, &node->place, "'%.80s' is not one exact path, such as /mcp", path);
	return "/";
}

/* A server may have its endpoint under more paths than the policy knows. */
static void refuse_ways_round(struct draft *draft, const struct node *node,
                              const Terms__Terms *terms)
{
	for (size_t i = 0; i < terms->n_requests; i++) {
		const char *request = terms->requests[i];

		if (tools_path_is_near(terms->mcp, strchr(request, '/')) ||
		    (!request_pattern_only_reads(request) && strchr(request, '*')))
			draft_fail(draft, &node->place,
			           "'%.80s' could lead round the tool gateway; beside 'mcp', keep "
			           "away from its path, and use wildcards only with GET and HEAD",
			           request);
	}
}

void draft_read_tools(struct draft *draft, const struct node *node, const struct node *requests,
                      Terms__Terms *terms)
{
	const struct node *path = NULL, *tools = NULL, *methods = NULL, *redact = NULL;
	const struct node *instructions = NULL, *program = NULL;
	Terms__ToolServer *server;

	if (!node)
		return;
	terms->mcp = server = TERMS_NEW(draft->kept, Terms__ToolServer, TERMS__TOOL_SERVER);
	NODE_FIELDS(draft, node, "'mcp'", { "path", &path }, { "tools", &tools },
	            { "methods", &methods }, { "redact", &redact },
	            { "instructions", &instructions }, { "stdio", &program });
	server->path = read_endpoint(draft, path);
	read_tools(draft, tools, server);
	server->n_methods = read_words(draft, methods, read_method, &server->methods);
	server->n_redact = read_words(draft, redact, read_pattern, &server->redact);
	server->instructions = node_bool(draft, instructions, "'instructions'", false);
	server->program = program ? read_program(draft, program) : NULL;
	if (program && (terms->credential || terms->n_requests || terms->git || terms->svid ||
	                *terms->ca_file))
		draft_fail(draft, &program->place,
		           "a 'stdio' server has no upstream, so this rule takes no 'credential', "
		           "'requests', 'git', 'svid' or 'ca_file'; the server's own policy does");
	if (!draft->failed)
		refuse_ways_round(draft, requests, terms);
}
