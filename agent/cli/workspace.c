/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cli/workspace.h"

#include <inttypes.h>

#include "agent/cli/ask.h"
#include "agent/cli/cli.h"
#include "agent/cli/commands.h"
#include "base/alloc.h"
#include "base/text.h"
#include "evidence/event_time.h"

#define WHICH "\nID may be the start of an id. Without it: the newest for the current folder.\n"
#define PATH_HELP "  --path PATH  only this file or folder, from the workspace's top; repeatable\n"

enum {
	OPTION_JSON = 1,
	OPTION_PATH,
	OPTION_HELD,
	OPTION_FORCE,
};

struct request {
	const char *id;
	bool json;
	struct strings paths;
	struct restore_options restore;
	struct summaries summaries;
	struct quarantine *quarantine;
	struct error err;
};

static void request_free(struct request *request)
{
	strings_free(&request->paths);
	summaries_free(&request->summaries);
	quarantine_closep(&request->quarantine);
}

#define _cleanup_request_ _cleanup_(request_free)

static int request_parse(struct request *request, const struct cli_parser *parser, bool takes_id,
                         int argc, char **argv)
{
	for (int option; (option = cli_next_option(parser, argc, argv)) >= 0;) {
		request->json |= option == OPTION_JSON;
		request->restore.held |= option == OPTION_HELD;
		request->restore.force |= option == OPTION_FORCE;
		if (option == OPTION_PATH)
			strings_add(&request->paths, xstrdup(optarg));
	}
	if (takes_id && optind < argc)
		request->id = argv[optind++];
	if (optind < argc)
		return error_set(&request->err, EINVAL, "unexpected '%s'; see --help",
		                 argv[optind]);
	return summaries_load(&request->summaries, &request->err);
}

/* As it is stored: from the workspace's top, with no ./ or trailing slash, and unescaped. */
static char *normalised(const struct quarantine *quarantine, const char *given)
{
	const char *inside = text_path_below(given, quarantine->inventory.workspace);
	_cleanup_free_ char *copy = xstrdup(inside ?: given), *unescaped = NULL;
	_cleanup_buffer_ struct buffer path = {};

	buffer_printf(&path, "%s", *copy == '/' ? "/" : "");
	for (char *rest = copy, *name; (name = strsep(&rest, "/"));)
		if (*name && strcmp(name, ".") != 0)
			buffer_printf(&path, "%s%s", strspn(path.data, "/") < path.size ? "/" : "",
			              name);
	unescaped = text_unescaped(path.data);
	if (unescaped && !changes_find(&quarantine->changes, path.data))
		return TAKE_PTR(unescaped);
	return buffer_take(&path);
}

static void log_action(const struct request *request, const struct summary *summary, bool drop)
{
	Corpoclaw__WorkspaceRequest action = CORPOCLAW__WORKSPACE_REQUEST__INIT;
	_cleanup_buffer_ struct buffer options = {};

	buffer_printf(&options, "%s%s", request->restore.held ? " --held" : "",
	              request->restore.force ? " --force" : "");
	for (size_t i = 0; i < request->paths.count; i++)
		buffer_printf(&options, " --path %s", request->paths.items[i]);
	action.quarantine = summary->id;
	action.drop = drop;
	action.options = options.data + !!options.size;
	cli_log_own_action(&action);
}

static int request_open(struct request *request, bool to_restore)
{
	const struct summary *summary =
		summaries_pick(&request->summaries, request->id, &request->err);
	int r;

	if (summary && to_restore)
		log_action(request, summary, false);
	r = summary ? summary_adopt(summary, &request->err) : -ENOENT;
	r = r ?: quarantine_open(cli_state_dir(), summary->id, &request->quarantine, &request->err);
	for (size_t i = 0; r == 0 && i < request->paths.count; i++) {
		_cleanup_free_ char *given = request->paths.items[i];

		request->paths.items[i] = normalised(request->quarantine, given);
	}
	request->restore.paths = (const char *const *)request->paths.items;
	return r;
}

static int request_fail(const struct request *request)
{
	return cli_fail(EXIT_BAD_INPUT, "%s", request->err.message);
}

static void print_summary(const struct summary *summary, bool json)
{
	struct inventory shown = summary->inventory;
	_cleanup_free_ char *folder = text_escaped(shown.workspace ?: "");

	if (summary->raw || !shown.workspace)
		shown.reason = summary->raw ? "raw" : "damaged";
	if (json)
		cli_print_json(summary_json(summary->id, &shown));
	else
		printf("%-16s  %s  %-11s  %s\n", summary->id,
		       event_time_format(shown.time_ns, 0).text, shown.reason, folder);
}

static int workspace_list(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw workspace list [--json]\n\n"
			 "Lists your quarantines, the newest first.\n",
		.options =
			(const struct option[]){ { "json", no_argument, NULL, OPTION_JSON }, {} },
	};
	_cleanup_request_ struct request request = {};

	if (request_parse(&request, &parser, false, argc, argv) < 0)
		return request_fail(&request);
	if (!request.json)
		printf("%-16s  %-20s  %-11s  %s\n", "ID", "TIME", "REASON", "WORKSPACE");
	for (size_t i = 0; i < request.summaries.count; i++)
		print_summary(&request.summaries.items[i], request.json);
	return EXIT_SUCCESS;
}

static int workspace_diff(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage =
			"Usage: corpoclaw workspace diff [ID] [--path PATH]... [--json]\n\n"
			"Shows quarantined changes against what the run started from.\n\n" PATH_HELP
				WHICH,
		.options =
			(const struct option[]){ { "json", no_argument, NULL, OPTION_JSON },
		                                 { "path", required_argument, NULL, OPTION_PATH },
		                                 {} },
	};
	_cleanup_request_ struct request request = { .restore.everything = true };

	if (request_parse(&request, &parser, true, argc, argv) < 0 ||
	    request_open(&request, false) < 0 ||
	    quarantine_select(request.quarantine, &request.restore, &request.err) < 0 ||
	    print_diff(request.quarantine, request.json, &request.err) < 0)
		return request_fail(&request);
	return EXIT_SUCCESS;
}

static void print_restored_json(const struct quarantine *quarantine)
{
	json_t *whole = summary_json(quarantine->inventory.id, &quarantine->inventory);
	json_t *list = json_array();

	for (size_t i = 0; i < quarantine->changes.count; i++)
		json_array_append_new(list, change_json(&quarantine->changes.items[i]));
	json_object_set_new(whole, "changes", list);
	cli_print_json(whole);
}

static void print_restored(const struct quarantine *quarantine)
{
	_cleanup_free_ char *folder = text_escaped(quarantine->inventory.workspace);
	struct changes_tally tally = changes_tally(&quarantine->changes);
	_cleanup_buffer_ struct buffer report = {};

	changes_report(&quarantine->changes, &report);
	printf("restored %" PRIu64 " file%s to %s\n%s", tally.applied,
	       tally.applied == 1 ? "" : "s", folder, report.data ?: "");
	if (tally.held)
		printf("after reading the diff, release held files with --held or --path PATH\n");
	if (tally.conflicts)
		printf("--force overwrites the host's own edits\n");
	if (tally.open)
		printf("the rest stays in quarantine %s\n", quarantine->inventory.id);
}

static int workspace_restore(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw workspace restore [ID] [--path PATH]... [--held] "
			 "[--force] "
			 "[--json]\n\nWrites quarantined changes to their folder. Exits 1 on a "
			 "conflict.\n\n" PATH_HELP
			 "               a held file that is named is written\n"
			 "  --held       also write what is held for review\n"
			 "  --force      overwrite the host's own edits\n" WHICH,
		.options =
			(const struct option[]){ { "json", no_argument, NULL, OPTION_JSON },
		                                 { "path", required_argument, NULL, OPTION_PATH },
		                                 { "held", no_argument, NULL, OPTION_HELD },
		                                 { "force", no_argument, NULL, OPTION_FORCE },
		                                 {} },
	};
	_cleanup_request_ struct request request = {};
	const struct changes *changes;

	if (request_parse(&request, &parser, true, argc, argv) < 0 ||
	    request_open(&request, true) < 0 ||
	    quarantine_restore(request.quarantine, &request.restore, &request.err) < 0)
		return request_fail(&request);
	if (request.json)
		print_restored_json(request.quarantine);
	else
		print_restored(request.quarantine);
	changes = &request.quarantine->changes;
	for (size_t i = 0; i < changes->count; i++)
		if (changes->items[i].wanted && changes->items[i].state >= CHANGE_CONFLICT)
			return EXIT_CHECK_FAILED;
	return EXIT_SUCCESS;
}

static int workspace_drop(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw workspace drop [ID]\n\nDeletes quarantined changes for "
			 "good.\n" WHICH,
	};
	_cleanup_request_ struct request request = {};
	const struct summary *summary = NULL;

	if (request_parse(&request, &parser, true, argc, argv) == 0)
		summary = summaries_pick(&request.summaries, request.id, &request.err);
	if (summary)
		log_action(&request, summary, true);
	if (!summary || (!summary->raw && summary_adopt(summary, &request.err) < 0) ||
	    quarantine_drop(cli_state_dir(), summary->id, summary->raw, &request.err) < 0)
		return request_fail(&request);
	printf("dropped %s\n", summary->id);
	return EXIT_SUCCESS;
}

int command_workspace(int argc, char **argv)
{
	static const struct cli_command commands[] = {
		{ "list", workspace_list, "list the runs that have changes in quarantine" },
		{ "diff", workspace_diff, "show a run's quarantined changes" },
		{ "restore", workspace_restore, "write them to their folder" },
		{ "drop", workspace_drop, "delete them" },
		{},
	};

	return cli_dispatch("corpoclaw workspace", commands, argc, argv);
}
