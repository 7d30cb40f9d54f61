/* SPDX-License-Identifier: Apache-2.0 */
/* `log hold`, `log release` and `log erase`. The agent does them, and logs who asked. */
#include <inttypes.h>

#include "agent/cli/ask.h"
#include "agent/cli/log.h"
#include "agent/cli/log_filter.h"
#include "base/text.h"
#include "evidence/event_json.h"
#include "evidence/event_time.h"

/* Returns an exit status. */
static int ask(Corpoclaw__Request *request, Corpoclaw__Reply **reply)
{
	struct error err;
	int r = cli_ask(CLIENT_START_IF_LOG, request, reply, &err);

	if (r == -ESRCH)
		return cli_fail(
			EXIT_BAD_INPUT, "%s",
			geteuid() ? "only root may do that, so use sudo"
				  : "there is no log; check --state-dir or CORPOCLAW_STATE_DIR");
	if (r < 0)
		return cli_fail(r == -EREMOTE && !geteuid() ? EXIT_CHECK_FAILED : EXIT_BAD_INPUT,
		                "%s", err.message);
	return EXIT_SUCCESS;
}

static int ask_and_show_holds(Corpoclaw__Request *request, bool json)
{
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	int status = ask(request, &reply);
	json_t *list;

	if (status)
		return status;
	list = json_array();
	for (size_t i = 0; i < reply->holds->n_holds; i++) {
		const Corpoclaw__Hold *hold = reply->holds->holds[i];

		json_array_append_new(list, message_to_json(&hold->base));
		if (!json)
			printf("%s: since %s, by %s%s%s\n", hold->name,
			       event_time_format(hold->time_ns, 0).text, hold->actor,
			       *hold->reason ? ": " : "", hold->reason);
	}
	if (json)
		cli_print_json(json_incref(list));
	else if (!reply->holds->n_holds)
		puts("No hold is in force.");
	json_decref(list);
	return EXIT_SUCCESS;
}

int command_log_hold(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw log hold NAME [--reason TEXT] [--json]\n"
			 "       corpoclaw log hold --list [--json]\n\n"
			 "Places a legal hold. Until each is released, no record expires or is "
			 "erased.\n"
			 "Prints the holds that are in force.\n",
		.options = (const struct option[]){ { "reason", required_argument, NULL, 'r' },
		                                    { "list", no_argument, NULL, 'l' },
		                                    { "json", no_argument, NULL, 'j' },
		                                    {} },
	};
	Corpoclaw__HoldRequest hold = CORPOCLAW__HOLD_REQUEST__INIT;
	bool list = false, json = false;

	for (int option; (option = cli_next_option(&parser, argc, argv)) >= 0;) {
		if (option == 'r')
			hold.reason = optarg;
		list |= option == 'l';
		json |= option == 'j';
	}
	if (list ? optind < argc || *hold.reason : optind + 1 != argc || !*argv[optind])
		return cli_fail(EXIT_BAD_INPUT, "give the hold's name, or --list alone");
	if (!list)
		hold.name = argv[optind];
	return ask_and_show_holds(AGENT_REQUEST(HOLD, .hold = &hold), json);
}

int command_log_release(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw log release NAME [--json]\n\n"
			 "Releases a legal hold, and prints those that are still in force.\n",
		.options = cli_json_option,
	};
	Corpoclaw__ReleaseRequest release = CORPOCLAW__RELEASE_REQUEST__INIT;
	bool json = cli_wants_json(&parser, argc, argv);

	if (optind + 1 != argc)
		return cli_fail(EXIT_BAD_INPUT,
		                "give the name of one hold; see `corpoclaw log hold --list`");
	release.name = argv[optind];
	return ask_and_show_holds(AGENT_REQUEST(RELEASE, .release = &release), json);
}

static const struct cli_parser erase_parser = {
	.usage = "Usage: corpoclaw log erase (--user U | --sandbox ID | --task ID | --tenant T)\n"
		 "                           [--since TIME] [--until TIME] [--dry-run] [--json]\n\n"
		 "Erases the personal fields of records for good: users, actors, arguments, paths "
		 "and\n"
		 "messages. The records stay, and every proof holds. Copies in sinks are not "
		 "reached.\n"
		 "Exits with 1 if no record had any.\n\n"
		 "  --user U       this user's, and those where they are the "
		 "actor\n" LOG_FILTER_USAGE "  --dry-run      only count them\n",
	.options = (const struct option[]){ { "user", required_argument, NULL, 'u' },
	                                    { "dry-run", no_argument, NULL, 'n' },
	                                    { "json", no_argument, NULL, 'j' },
	                                    LOG_FILTER_OPTIONS,
	                                    {} },
};

static int parse_erase(Corpoclaw__EraseRequest *erase, bool *json, int argc, char **argv)
{
	struct log_filter filter = { .sandbox = "", .tenant = "", .task = "" };
	int selectors = 0;

	for (int option; (option = cli_next_option(&erase_parser, argc, argv)) >= 0;) {
		if (cli_filter_option(&filter, option, optarg))
			return EXIT_BAD_INPUT;
		if (option == 'u')
			erase->user = optarg;
		selectors += !!strchr("uSTK", option);
		erase->dry_run |= option == 'n';
		*json |= option == 'j';
	}
	erase->sandbox = (char *)filter.sandbox;
	erase->tenant = (char *)filter.tenant;
	erase->task = (char *)filter.task;
	erase->since_ns = filter.since_ns;
	erase->until_ns = filter.until_ns;
	if (optind < argc || selectors != 1 ||
	    !(*erase->user || *erase->sandbox || *erase->tenant || *erase->task))
		return cli_fail(EXIT_BAD_INPUT,
		                "give one of --user, --sandbox, --task or --tenant, with a name");
	return 0;
}

int command_log_erase(int argc, char **argv)
{
	Corpoclaw__EraseRequest erase = CORPOCLAW__ERASE_REQUEST__INIT;
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	bool json = false;
	uint64_t count;
	int status;

	status = parse_erase(&erase, &json, argc, argv)
	                 ?: ask(AGENT_REQUEST(ERASE, .erase = &erase), &reply);
	if (status)
		return status;
	count = reply->erased->records;
	if (json)
		cli_print_json(message_to_json(&reply->erased->base));
	else if (count)
		printf("%s the personal fields of %" PRIu64 " record%s\n",
		       erase.dry_run ? "would erase" : "erased", count, count == 1 ? "" : "s");
	return count ? EXIT_SUCCESS
	             : cli_fail(EXIT_CHECK_FAILED, "no such record has personal fields");
}
