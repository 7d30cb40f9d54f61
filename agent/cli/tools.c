/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw tools pin`: a server's tools, as entries for a policy. */
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "agent/cli/cli.h"
#include "agent/cli/commands.h"
#include "agent/loader/policy_files.h"
#include "base/alloc.h"
#include "base/text.h"
#include "policy-compiler/json/text.h"

#define PAGES_MAX 64
#define PATIENCE_S 120

static const struct cli_parser parser = {
	.usage = "Usage: corpoclaw tools pin [--json] FILE\n"
		 "       corpoclaw tools pin [--json] --stdio -- COMMAND...\n"
		 "\n"
		 "Prints an MCP server's tools as entries for a policy's `mcp.tools`, each after "
		 "the\n"
		 "definition that its pin stands for. FILE, or - for standard input, has the\n"
		 "server's answers to tools/list, as JSON or as server-sent events.\n"
		 "\n"
		 "  --stdio   run the command and ask it; start it with `corpoclaw run` to confine "
		 "it\n"
		 "  --json    print an array of {name, pin, definition}\n",
	.options = (const struct option[]){ { "json", no_argument, NULL, 'j' },
	                                    { "stdio", no_argument, NULL, 's' },
	                                    {} },
};

static json_t *page_of(json_t *message)
{
	json_t *page = json_object_get(message, "result") ?: message;

	return json_is_array(json_object_get(page, "tools")) ? page : NULL;
}

static int read_answers(const char *path, json_t *tools, json_t **cursor, struct error *err)
{
	_cleanup_buffer_ struct buffer text = {};
	struct error fault = {};
	int r = policy_files_read(NULL, strcmp(path, "-") ? path : "/dev/stdin", &text);
	char *rest = text.data ? text.data + text_mark_size(text.data, text.size) : NULL;
	json_auto_t *whole = rest ? json_read(rest, strlen(rest), &fault) : NULL;
	bool found = false;

	if (r < 0)
		return error_errno(err, r, "cannot read %s", path);
	for (char *line; (line = strsep(&rest, whole ? "" : "\r\n"));) {
		const char *data = text_starts_with(line, "data:") ? line + strlen("data:") : line;
		json_auto_t *message = json_read(data, strlen(data), NULL);

		if (!page_of(message))
			continue;
		found = true;
		json_array_extend(tools, json_object_get(page_of(message), "tools"));
		json_decref(*cursor);
		*cursor = json_incref(json_object_get(page_of(message), "nextCursor"));
	}
	if (!found && !whole && text_starts_with(text.data ?: "", "{"))
		return error_set(err, EINVAL, "%s:%s", path, fault.message);
	return found ? 0 : error_set(err, EINVAL, "%s has no answer to tools/list", path);
}

static void say(int fd, const char *method, json_int_t id, json_t *params)
{
	json_auto_t *message =
		json_pack("{ss, ss, so*}", "jsonrpc", "2.0", "method", method, "params", params);
	_cleanup_buffer_ struct buffer text = {};

	if (id)
		json_object_set_new(message, "id", json_integer(id));
	json_write(&text, message);
	dprintf(fd, "%s\n", text.data);
}

/* The response, or NULL at the end of the output. */
static json_t *await_response(FILE *from, json_int_t id)
{
	_cleanup_free_ char *line = NULL;
	size_t capacity = 0;

	for (ssize_t size; (size = getline(&line, &capacity, from)) > 0;) {
		json_auto_t *message = json_read(line, size, NULL);

		if (json_integer_value(json_object_get(message, "id")) == id &&
		    !json_object_get(message, "method"))
			return json_incref(message);
	}
	return NULL;
}

static int converse(int to, FILE *from, json_t *tools, json_t **cursor, struct error *err)
{
	json_auto_t *greeting = NULL, *meta = NULL;

	say(to, "initialize", 1,
	    json_pack("{ss, s{}, s{ss, ss}}", "protocolVersion", "2025-11-25", "capabilities",
	              "clientInfo", "name", "corpoclaw", "version", CORPOCLAW_VERSION));
	greeting = await_response(from, 1);
	if (json_object_get(greeting, "result"))
		say(to, "notifications/initialized", 0, NULL);
	else
		meta = json_pack("{ss, s{}}", "io.modelcontextprotocol/protocolVersion",
		                 "2026-07-28", "io.modelcontextprotocol/clientCapabilities");
	for (json_int_t id = 2; id == 2 || (json_string_length(*cursor) && id < 2 + PAGES_MAX);
	     id++) {
		json_auto_t *response = NULL;

		say(to, "tools/list", id,
		    json_pack("{so*, sO*}", "cursor", TAKE_PTR(*cursor), "_meta", meta));
		response = await_response(from, id);
		if (!page_of(response))
			return error_set(err, EPROTO, "the command gave no answer to tools/list");
		json_array_extend(tools, json_object_get(page_of(response), "tools"));
		*cursor = json_incref(json_object_get(page_of(response), "nextCursor"));
	}
	return 0;
}

static void interrupt(_unused_ int number)
{
}

static int ask_server(char **argv, json_t *tools, json_t **cursor, struct error *err)
{
	posix_spawn_file_actions_t actions;
	int input[2], output[2], r;
	FILE *from;
	pid_t pid;

	if (pipe2(input, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC) < 0)
		return error_errno(err, errno, "cannot make a pipe");
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, input[0], STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
	r = posix_spawnp(&pid, argv[0], &actions, NULL, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(input[0]);
	close(output[1]);
	from = fdopen(output[0], "r");
	if (r || !from)
		return error_errno(err, r ?: errno, "cannot run %s", argv[0]);
	signal(SIGPIPE, SIG_IGN);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = interrupt }, NULL);
	alarm(PATIENCE_S);
	r = converse(input[1], from, tools, cursor, err);
	close(input[1]);
	fclose(from);
	alarm(2);
	if (waitpid(pid, NULL, 0) < 0)
		kill(pid, SIGTERM);
	alarm(0);
	return r;
}

/* All that a model would be told is shown, in ASCII, so that nothing in it is invisible. */
static void print_entry(json_t *definition)
{
	json_t *name = json_object_get(definition, "name");
	json_t *hints = json_object_get(definition, "annotations");
	_cleanup_free_ char *shown = json_dumps(definition, JSON_INDENT(2) | JSON_ENSURE_ASCII);
	_cleanup_free_ char *quoted = json_dumps(name, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
	bool reads = json_is_true(json_object_get(hints, "readOnlyHint"));

	for (char *rest = shown, *line; (line = strsep(&rest, "\n"));) {
		for (char *at = line; (at = strchr(at, '\x7f'));)
			*at = '?';
		printf("# %s\n", line);
	}
	printf("- name: %s\n  pin: %s\n  effect: external%s\n", quoted, json_hash(definition).text,
	       reads ? "  # the server says that it only reads" : "");
}

static int command_pin(int argc, char **argv)
{
	json_auto_t *tools = json_array(), *cursor = NULL, *entries = json_array();
	bool json = false, stdio = false;
	json_t *definition;
	struct error err;
	size_t i;

	for (int option; (option = cli_next_option(&parser, argc, argv)) != -1;)
		*(option == 'j' ? &json : &stdio) = true;
	if (optind == argc || (!stdio && optind + 1 != argc))
		return cli_fail(EXIT_BAD_INPUT, "give one file, or --stdio and a command after --");
	if ((stdio ? ask_server(argv + optind, tools, &cursor, &err)
	           : read_answers(argv[optind], tools, &cursor, &err)) < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	json_array_foreach(tools, i, definition) {
		const char *name = json_plain_string(json_object_get(definition, "name"));

		if (!name)
			return cli_fail(EXIT_BAD_INPUT, "tool number %zu has no name", i + 1);
		json_array_append_new(entries, json_pack("{ss, ss, sO}", "name", name, "pin",
		                                         json_hash(definition).text, "definition",
		                                         definition));
		if (!json)
			print_entry(definition);
	}
	if (json)
		cli_print_json(json_incref(entries));
	if (json_string_length(cursor))
		return cli_fail(EXIT_CHECK_FAILED, "the list goes on; ask with the cursor '%.200s'",
		                json_string_value(cursor));
	return EXIT_SUCCESS;
}

int command_tools(int argc, char **argv)
{
	static const struct cli_command commands[] = {
		{ "pin", command_pin, "print an MCP server's tools, pinned, for a policy" },
		{},
	};

	return cli_dispatch("corpoclaw tools", commands, argc, argv);
}
