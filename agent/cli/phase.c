/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw phase`, on the host. */
#include <string.h>

#include "agent/cli/ask.h"
#include "agent/cli/cli.h"
#include "agent/cli/commands.h"
#include "evidence/event_json.h"

static const struct cli_parser parser = {
	.usage = "Usage: corpoclaw phase next ID [--from PHASE] [--json]\n"
		 "\n"
		 "Moves a running sandbox on to its policy's next phase, for good, and cuts the\n"
		 "connections which that does not allow. Exits with 1 if it did not move.\n"
		 "\n"
		 "  --from PHASE   only if it is in that phase, so that none is passed over\n"
		 "  --json         print one JSON object\n",
	.options = (const struct option[]){ { "from", required_argument, NULL, 'f' },
	                                    { "json", no_argument, NULL, 'j' },
	                                    {} },
};

int command_phase(int argc, char **argv)
{
	Corpoclaw__PhaseRequest phase = CORPOCLAW__PHASE_REQUEST__INIT;
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	bool json = false;
	struct error err;

	for (int option; (option = cli_next_option(&parser, argc, argv)) >= 0;) {
		if (option == 'j')
			json = true;
		else if (!*optarg)
			return cli_fail(EXIT_BAD_INPUT, "--from is empty");
		else
			phase.from = optarg;
	}
	if (argc - optind != 2 || strcmp(argv[optind], "next") != 0 || !*argv[optind + 1])
		return cli_fail(EXIT_BAD_INPUT,
		                "give `next` and a sandbox's id; `corpoclaw ps` lists them");
	phase.sandbox = argv[optind + 1];
	if (cli_ask(CLIENT_START_IF_LOG, AGENT_REQUEST(PHASE, .phase = &phase), &reply, &err) < 0)
		return cli_fail(EXIT_CHECK_FAILED, "%s", err.message);
	if (reply->type_case != CORPOCLAW__REPLY__TYPE_APPLIED)
		return cli_fail(EXIT_CHECK_FAILED, "the agent gave an answer of another kind");
	if (json)
		cli_print_json(message_to_json(&reply->applied->base));
	else
		printf("moved from '%s' to '%s'; connections cut: %u\n",
		       reply->applied->previous_phase, reply->applied->phase,
		       reply->applied->connections_cut);
	return EXIT_SUCCESS;
}
