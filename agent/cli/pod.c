/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw pod tombstones` and `lift`. */
#include "agent/cli/ask.h"
#include "agent/cli/cli.h"
#include "agent/cli/commands.h"
#include "base/text.h"
#include "evidence/event_json.h"
#include "evidence/event_time.h"

#define ROW "%-12s  %-20s  %-9s  %-10s  %-10s  %s%s%s\n"

static void print_row(const Corpoclaw__Tombstone *stone)
{
	_cleanup_free_ char *tenant = text_escaped(stone->tenant), *pod = text_escaped(stone->pod),
			    *space = text_escaped(stone->namespace_);

	printf(ROW, stone->sandbox, event_time_format(stone->killed_ns, 0).text, stone->reason,
	       *stone->owner_uid ? "controller" : "pod", tenant, space, "/", pod);
}

/* Returns how many there were, or a negative number once it has said what went wrong. */
static int ask_and_show(Corpoclaw__Request *request, bool json)
{
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	struct error err;
	int r = cli_ask(CLIENT_START_IF_LOG, request, &reply, &err);
	size_t count;
	json_t *list;

	if (r < 0 && r != -ESRCH)
		return -cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	count = reply ? reply->tombstones->n_tombstones : 0;
	if (!json) {
		printf(ROW, "SANDBOX", "KILLED", "REASON", "BARS", "TENANT", "POD", "", "");
		for (size_t i = 0; i < count; i++)
			print_row(reply->tombstones->tombstones[i]);
		return (int)count;
	}
	list = json_array();
	for (size_t i = 0; i < count; i++)
		json_array_append_new(list,
		                      message_to_json(&reply->tombstones->tombstones[i]->base));
	cli_print_json(list);
	return (int)count;
}

static int command_tombstones(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw pod tombstones [--json]\n"
			 "\n"
			 "Lists the pods that were killed on this node. Under the same policy they "
			 "do\n"
			 "not start here again, nor do their controllers' other pods.\n",
		.options = cli_json_option,
	};
	Corpoclaw__TombstonesRequest list = CORPOCLAW__TOMBSTONES_REQUEST__INIT;
	bool json = cli_wants_json(&parser, argc, argv);

	if (optind != argc)
		return cli_fail(EXIT_BAD_INPUT, "`pod tombstones` takes no arguments");
	return ask_and_show(AGENT_REQUEST(POD_TOMBSTONES, .pod_tombstones = &list), json) < 0
	               ? EXIT_BAD_INPUT
	               : EXIT_SUCCESS;
}

static int command_lift_tombstones(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw pod lift (NAME | --all) [--json]\n"
			 "\n"
			 "Removes tombstones, so that those pods may start again. NAME is "
			 "NAMESPACE/POD,\n"
			 "a sandbox's id, or the uid of a pod or a controller. Exits with 1 if "
			 "nothing\n"
			 "matched, except for --all.\n",
		.options = (const struct option[]){ { "all", no_argument, NULL, 'a' },
		                                    { "json", no_argument, NULL, 'j' },
		                                    {} },
	};
	Corpoclaw__LiftRequest lift = CORPOCLAW__LIFT_REQUEST__INIT;
	bool json = false;
	int count;

	for (int option; (option = cli_next_option(&parser, argc, argv)) != -1;) {
		lift.all |= option == 'a';
		json |= option == 'j';
	}
	if (lift.all + argc - optind != 1)
		return cli_fail(EXIT_BAD_INPUT, "give one name, or --all");
	lift.name = lift.all ? "" : argv[optind];
	count = ask_and_show(AGENT_REQUEST(POD_LIFT, .pod_lift = &lift), json);
	if (!count && !lift.all)
		return cli_fail(EXIT_CHECK_FAILED,
		                "no tombstone matches; see `corpoclaw pod tombstones`");
	return count < 0 ? EXIT_BAD_INPUT : EXIT_SUCCESS;
}

int command_pod(int argc, char **argv)
{
	static const struct cli_command commands[] = {
		{ "tombstones", command_tombstones, "list killed pods that may not start again" },
		{ "lift", command_lift_tombstones, "let them start again" },
		{},
	};

	return cli_dispatch("corpoclaw pod", commands, argc, argv);
}
