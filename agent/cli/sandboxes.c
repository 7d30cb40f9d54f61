/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw ps` and `corpoclaw kill`. */
#include <inttypes.h>

#include "agent/cli/ask.h"
#include "agent/cli/bundle.h"
#include "agent/cli/cli.h"
#include "agent/cli/colour.h"
#include "agent/cli/commands.h"
#include "base/clock.h"
#include "base/text.h"
#include "evidence/event_json.h"

#define COMMAND_SHOWN 60

/* Without an agent there are no sandboxes, and *out stays NULL. */
static int ask(Corpoclaw__Request *request, enum client_start start, Corpoclaw__Reply **out)
{
	struct error err;
	int r = cli_ask(start, request, out, &err);

	return r < 0 && r != -ESRCH ? cli_fail(EXIT_BAD_INPUT, "%s", err.message) : EXIT_SUCCESS;
}

static void print_json(const Corpoclaw__SandboxList *list)
{
	json_t *sandboxes = json_array();

	for (size_t i = 0; list && i < list->n_sandboxes; i++)
		json_array_append_new(sandboxes, message_to_json(&list->sandboxes[i]->base));
	cli_print_json(sandboxes);
}

static void print_row(const Corpoclaw__SandboxInfo *info)
{
	uint64_t now = clock_ns(CLOCK_REALTIME),
		 age = (now - MIN(now, info->started_ns)) / NS_PER_SECOND;
	_cleanup_free_ char *policy = text_escaped(*info->policy_name ? info->policy_name : "-");
	_cleanup_buffer_ struct buffer raw = {}, command = {};

	for (size_t i = 0; i < info->n_argv && raw.size < COMMAND_SHOWN; i++) {
		buffer_append(&raw, " ", i ? 1 : 0);
		buffer_append(&raw, info->argv[i].data, MIN(info->argv[i].len, COMMAND_SHOWN));
	}
	if (info->in_pod)
		buffer_printf(&raw, "pod %s/%s", info->in_pod->namespace_, info->in_pod->pod);
	text_escape(&command, raw.data, raw.size);
	printf("%-12s  %s%-8s%s %-10s %-10s %-12s %-14s %-8s %3" PRIu64 ":%02" PRIu64 ":%02" PRIu64
	       "  %s\n",
	       info->sandbox,
	       colour_on(STDOUT_FILENO, *info->runtime ? COLOUR_GOOD : COLOUR_WARNING),
	       *info->runtime ? info->runtime : info->state, colour_off(STDOUT_FILENO),
	       info->tenant, info->user, info->task, policy, *info->client ? info->client : "-",
	       age / 3600, age / 60 % 60, age % 60, command.data);
}

int command_ps(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw ps [--json]\n\nLists your running sandboxes; root sees "
			 "everyone's.\n",
		.options = cli_json_option,
	};
	Corpoclaw__ListRequest list = CORPOCLAW__LIST_REQUEST__INIT;
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	bool json = cli_only_json(&parser, argc, argv);

	if (ask(AGENT_REQUEST(LIST, .list = &list), CLIENT_START_IF_SANDBOXES, &reply))
		return EXIT_BAD_INPUT;

	if (json) {
		print_json(reply ? reply->sandboxes : NULL);
		return EXIT_SUCCESS;
	}
	printf("%s%-12s  %-8s %-10s %-10s %-12s %-14s %-8s %9s  %s%s\n",
	       colour_on(STDOUT_FILENO, COLOUR_HEADING), "SANDBOX", "RUNTIME", "TENANT", "USER",
	       "TASK", "POLICY", "CLIENT", "TIME", "COMMAND", colour_off(STDOUT_FILENO));
	for (size_t i = 0; reply && i < reply->sandboxes->n_sandboxes; i++)
		print_row(reply->sandboxes->sandboxes[i]);
	return EXIT_SUCCESS;
}

int command_kill(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw kill (ID | --task ID | --tenant T | --all) [--bar] "
			 "[--json]\n"
			 "       corpoclaw kill --fleet --help\n"
			 "\n"
			 "Cuts sandboxes off, ends them, and prints their ids once no process is "
			 "left.\n"
			 "Their changes are quarantined. The start of an ID will do. Exits with 1 "
			 "if\n"
			 "nothing matched, except for --all and --bar.\n"
			 "\n"
			 "  --bar             also refuse such work until `corpoclaw lift`; needs "
			 "root\n"
			 "  --fleet NAME      on all nodes; see `corpoclaw kill --fleet --help`\n",
		.options = (const struct option[]){ { "task", required_argument, NULL, 't' },
		                                    { "tenant", required_argument, NULL, 'T' },
		                                    { "all", no_argument, NULL, 'a' },
		                                    { "bar", no_argument, NULL, 'b' },
		                                    { "json", no_argument, NULL, 'j' },
		                                    {} },
	};
	Corpoclaw__KillRequest kill = CORPOCLAW__KILL_REQUEST__INIT;
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	int option, selectors = 0;
	bool json = false;
	size_t count;

	if (cli_picks_form("--fleet", argc, argv))
		return command_kill_fleet(argc, argv);
	while ((option = cli_next_option(&parser, argc, argv)) != -1) {
		if (option == 't')
			kill.task = optarg;
		if (option == 'T')
			kill.tenant = optarg;
		kill.all |= option == 'a';
		json |= option == 'j';
		kill.bar |= option == 'b';
		selectors += option != 'j' && option != 'b';
	}
	if (selectors + argc - optind != 1)
		return cli_fail(EXIT_BAD_INPUT,
		                "give one of a sandbox's id, --task, --tenant or --all");
	if (optind < argc)
		kill.sandbox = argv[optind];
	if (ask(AGENT_REQUEST(KILL, .kill = &kill), kill.bar ? CLIENT_START : CLIENT_START_IF_LOG,
	        &reply))
		return EXIT_BAD_INPUT;

	count = reply ? reply->sandboxes->n_sandboxes : 0;
	if (json)
		print_json(reply ? reply->sandboxes : NULL);
	for (size_t i = 0; !json && i < count; i++)
		puts(reply->sandboxes->sandboxes[i]->sandbox);
	if (!count && !kill.all && !kill.bar)
		return cli_fail(EXIT_CHECK_FAILED,
		                "no running sandbox of yours matches; see `corpoclaw ps`");
	return EXIT_SUCCESS;
}
