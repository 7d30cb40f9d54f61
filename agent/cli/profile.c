/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw profile`: the policies that come with CorpoClaw. Each explains itself in comments. */
#include "agent/cli/cli.h"
#include "agent/cli/commands.h"
#include "agent/cli/policy.h"
#include "agent/loader/policy_files.h"
#include "agent/paths/paths.h"
#include "base/alloc.h"
#include "base/text.h"

/* The first line, if that is a comment. The caller frees it. */
static char *summary_of(const struct buffer *text)
{
	const char *start = text->size ? text->data + text_mark_size(text->data, text->size) : "";
	_cleanup_free_ char *line = NULL;

	if (*start != '#')
		return xstrdup("");
	start += strspn(start, "# ");
	line = xstrndup(start, strcspn(start, "\r\n"));
	return text_escaped(line);
}

static int profile_list(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw profile list [--json]\n\n"
			 "Lists the profiles that --profile and `extends` take.\n",
		.options = cli_json_option,
	};
	bool json = cli_only_json(&parser, argc, argv);
	_cleanup_buffer_ struct buffer names = {};

	policy_files_list_profiles(paths_profile_dir(), &names);
	for (size_t at = 0; at < names.size; at += strlen(names.data + at) + 1) {
		_cleanup_free_ char *name = text_escaped(names.data + at), *summary = NULL;
		_cleanup_free_ char *path =
			xasprintf("%s/%s.yaml", paths_profile_dir(), names.data + at);
		_cleanup_buffer_ struct buffer text = {};
		int r = policy_files_read(NULL, path, &text);

		if (r < 0)
			return cli_fail(EXIT_BAD_INPUT, "cannot read %s: %s", path, strerror(-r));
		summary = summary_of(&text);
		if (json)
			cli_print_json(json_pack("{ss ss so}", "name", name, "summary", summary,
			                         "path", policy_json_text(path)));
		else
			printf("%-15s  %s\n", name, summary);
	}
	return EXIT_SUCCESS;
}

static int profile_show(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw profile show NAME [--json]\n\n"
			 "Prints a profile, which says how its tool logs in, what state it keeps, "
			 "and\n"
			 "which of its hosts take uploads from anyone.\n",
		.options = cli_json_option,
	};
	_cleanup_(policy_freep) struct policy *policy = NULL;
	_cleanup_buffer_ struct buffer text = {}, shown = {};
	struct policy_request request = {};
	int r;

	request.json = cli_wants_json(&parser, argc, argv);
	if (argc - optind != 1)
		return cli_fail(EXIT_BAD_INPUT, "give one name; `corpoclaw profile list` has them");
	request.profiles[request.profile_count++] = argv[optind];
	if (policy_request_load(&request, &policy) < 0)
		return EXIT_BAD_INPUT;
	r = policy_files_read(NULL, policy->path, &text);
	if (r < 0)
		return cli_fail(EXIT_BAD_INPUT, "cannot read %s: %s", policy->path, strerror(-r));
	text_escape_message(&shown, text.data);
	if (request.json)
		cli_print_json(json_pack("{so so ss so}", "name", policy_json_text(policy->name),
		                         "path", policy_json_text(policy->path), "digest",
		                         policy->digest_text, "text", policy_json_text(text.data)));
	else
		fputs(shown.data, stdout);
	return EXIT_SUCCESS;
}

int command_profile(int argc, char **argv)
{
	static const struct cli_command commands[] = {
		{ "list", profile_list, "list the profiles" },
		{ "show", profile_show, "print one, with its notes on logins and state" },
		{},
	};

	return cli_dispatch("corpoclaw profile", commands, argc, argv);
}
