/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cli/token_holder.h"

#include "agent/token/caveat.h"
#include "agent/token/grant.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/json_text.h"
#include "base/text.h"
#include "policy-compiler/values.h"

#define BLANKS " \t\r\n"
#define TOKEN_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ" LOWER_CASE DIGITS "-_"
#define PART_OPTION(part) ((part) + 1)

int token_read_given(const char *given, char **text, struct token **out, struct error *err)
{
	_cleanup_buffer_ struct buffer input = {};
	size_t length;

	given = given ?: getenv(TOKEN_VARIABLE);
	if (!given)
		return error_set(err, ENOENT,
		                 "no token is given, and " TOKEN_VARIABLE " is not set");
	if (!strcmp(given, "-")) {
		int r = fd_read_all(STDIN_FILENO, (size_t)2 * TOKEN_TEXT_MAX, &input);

		if (r < 0)
			return error_errno(err, r, "cannot read a token from standard input");
		given = input.data ?: "";
	}
	given += text_mark_size(given, strlen(given));
	given += strspn(given, BLANKS);
	for (length = strlen(given); length && strchr(BLANKS, given[length - 1]);)
		length--;
	if (text)
		*text = xstrndup(given, length);
	return token_open(given, length, NULL, out, err);
}

int token_read_operand(int argc, char **argv, char **text, struct token **out, struct error *err)
{
	if (argc - optind > 1)
		return error_set(err, EINVAL, "give one token at most");
	return token_read_given(argv[optind], text, out, err);
}

static json_t *expiry_json(const struct token *token)
{
	char text[sizeof("2000-01-01T00:00:00Z")];
	uint64_t expiry = token_expiry(token);
	struct tm parts;

	if (expiry == UINT64_MAX)
		return json_null();
	strftime(text, sizeof(text), "%FT%TZ", gmtime_r(&(time_t){ (time_t)expiry }, &parts));
	return json_string(text);
}

static json_t *describe(const struct token *token)
{
	json_t *caveats = json_array();

	for (const char *const *caveat = token_caveats(token); *caveat; caveat++)
		json_array_append_new(caveats, json_verbatim(*caveat));
	return json_pack("{ss so so so so}", "id", token_id(token), "sandbox",
	                 json_verbatim(token_first_value(token, CAVEAT_SANDBOX) ?: ""), "task",
	                 json_verbatim(token_first_value(token, CAVEAT_TASK) ?: ""), "expires",
	                 expiry_json(token), "caveats", caveats);
}

static void print_token(const struct token *token)
{
	json_auto_t *expiry = expiry_json(token);
	bool expired = token_expiry(token) <= clock_ns(CLOCK_REALTIME) / NS_PER_SECOND;

	printf("id       %s\n%s  %s\n", token_id(token), expired ? "expired" : "expires",
	       json_string_value(expiry) ?: "never");
	for (const char *const *caveat = token_caveats(token); *caveat; caveat++) {
		_cleanup_free_ char *shown = text_escaped(*caveat);

		printf("caveat   %s\n", shown);
	}
}

int command_token_show(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw token show [TOKEN] [--json]\n\n"
			 "Prints a token's id and caveats, without checking that it is "
			 "genuine.\n" TOKEN_OPERAND_USAGE,
		.options = cli_json_option,
	};
	_cleanup_(token_freep) struct token *token = NULL;
	struct error err;
	bool json = cli_wants_json(&parser, argc, argv);

	if (token_read_operand(argc, argv, NULL, &token, &err) < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	if (json)
		cli_print_json(describe(token));
	else
		print_token(token);
	return EXIT_SUCCESS;
}

/* A token may be a part of a value, as after "Bearer", and an earlier narrowing may have missed
 * one. */
static char *with_tokens_replaced(const char *entry, const char *narrowed)
{
	struct buffer out = {};

	for (const char *at; (at = strstr(entry, TOKEN_PREFIX));) {
		_cleanup_(token_freep) struct token *token = NULL;
		size_t length = strspn(at, TOKEN_CHARACTERS);

		buffer_append(&out, entry, at - entry);
		if (token_open(at, length, NULL, &token, NULL) == 0)
			buffer_printf(&out, "%s", narrowed);
		else
			buffer_append(&out, at, length);
		entry = at + length;
	}
	buffer_printf(&out, "%s", entry);
	return buffer_take(&out);
}

static int run_with(const char *narrowed, char **command)
{
	_cleanup_(strings_free) struct strings environment = {};
	int r = token_wall_off_other_processes();

	if (r < 0)
		cli_fail(0,
		         "warning: %s can read a wider token from /proc, for want of Landlock: %s",
		         command[0], strerror(-r));
	setenv(TOKEN_VARIABLE, narrowed, true);
	for (char **entry = environ; *entry; entry++)
		strings_add(&environment, with_tokens_replaced(*entry, narrowed));
	execvpe(command[0], command, environment.items);
	return cli_fail(errno == ENOENT ? 127 : 126, "cannot run %s: %s", command[0],
	                strerror(errno));
}

static int narrow(const char *given, const struct grant *grant, uint64_t ttl_ms, char **out,
                  struct error *err)
{
	_cleanup_(strings_free) struct strings caveats = {};
	_cleanup_(token_freep) struct token *token = NULL;
	char nonce[TOKEN_ID_LENGTH + 1];

	/* First, so that no two narrowings share an id on the way to their own. */
	token_make_nonce(nonce);
	strings_add(&caveats, xasprintf(CAVEAT_NONCE "%s", nonce));
	grant_caveats(grant, &caveats);
	if (ttl_ms)
		strings_add(&caveats, caveat_expiry_after(ttl_ms));
	return token_read_given(given, NULL, &token, err)
	               ?: token_narrow(token, strings_list(&caveats), out, err);
}

static int print_narrowed(const char *text, bool json)
{
	_cleanup_(token_freep) struct token *token = NULL;
	json_t *description;

	if (!json || token_open(text, strlen(text), NULL, &token, NULL) < 0) {
		puts(text);
		return EXIT_SUCCESS;
	}
	description = describe(token);
	json_object_set_new(description, "token", json_string(text));
	cli_print_json(description);
	return EXIT_SUCCESS;
}

static const struct cli_parser narrow_parser = {
	.usage = "Usage: corpoclaw token narrow [OPTION]... [-- COMMAND...]\n\n"
		 "Prints a token that allows no more than the given one, or runs the command with "
		 "it\n"
		 "in every variable that held a token. The first six options may be repeated. With "
		 "any\n"
		 "from --request to --ref, all that those do not name is refused.\n\n"
		 "  --host NAME          only this host\n"
		 "  --request PATTERN    such as 'POST /v1/messages' or 'GET /**'\n"
		 "  --tool NAME          an MCP tool; a final * stands for any rest\n"
		 "  --effect CLASS       tools that are read, write or external\n"
		 "  --repository NAME    fetch from it; a final * stands for any rest\n"
		 "  --ref NAME           fetch, and push to this, such as 'refs/heads/agent/*'\n"
		 "  --ttl TIME           expire after that long, such as 10m\n"
		 "  --token TOKEN        in place of $" TOKEN_VARIABLE "; - is standard input\n"
		 "  --json               the token and its description as one JSON object\n",
	.options =
		(const struct option[]){
			{ "host", required_argument, NULL, PART_OPTION(GRANT_HOST) },
			{ "request", required_argument, NULL, PART_OPTION(GRANT_REQUEST) },
			{ "tool", required_argument, NULL, PART_OPTION(GRANT_TOOL) },
			{ "effect", required_argument, NULL, PART_OPTION(GRANT_EFFECT) },
			{ "repository", required_argument, NULL, PART_OPTION(GRANT_REPOSITORY) },
			{ "ref", required_argument, NULL, PART_OPTION(GRANT_REF) },
			{ "ttl", required_argument, NULL, 'l' },
			{ "token", required_argument, NULL, 't' },
			{ "json", no_argument, NULL, 'j' },
			{},
		},
	.stop_at_operand = 1,
};

int command_token_narrow(int argc, char **argv)
{
	_cleanup_(grant_free) struct grant grant = {};
	_cleanup_free_ char *narrowed = NULL;
	const char *given = NULL;
	uint64_t ttl_ms = 0;
	bool json = false;
	struct error err;

	for (int option; (option = cli_next_option(&narrow_parser, argc, argv)) != -1;) {
		if (option == 't')
			given = optarg;
		else if (option == 'j')
			json = true;
		else if (option == 'l' && policy_parse_duration(optarg, &ttl_ms, &err) < 0)
			return cli_fail(EXIT_BAD_INPUT, "--ttl: %s", err.message);
		else if (option != 'l' &&
		         grant_add(&grant, option - PART_OPTION(0), optarg, &err) < 0)
			return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	}
	/* A second value for an option, or a token, must not be taken for a command. */
	if (optind < argc && (json || strcmp(argv[optind - 1], "--") != 0))
		return cli_fail(EXIT_BAD_INPUT, "a command comes after --, and without --json");
	if (narrow(given, &grant, ttl_ms, &narrowed, &err) < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	return optind < argc ? run_with(narrowed, argv + optind) : print_narrowed(narrowed, json);
}
