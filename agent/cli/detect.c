/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cli/detect.h"

#include "agent/cli/commands.h"
#include "agent/cli/log.h"

int detect_parse_options(const char *usage, const char *operand, int argc, char **argv,
                         struct detect_options *out)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "events", required_argument, NULL, 'e' },
		LOG_FILTER_OPTIONS,
		{},
	};
	const struct cli_parser parser = { .usage = usage, .options = options };

	for (int option; (option = cli_next_option(&parser, argc, argv)) >= 0;) {
		if (option == 'j')
			out->json = true;
		else if (option == 'e')
			out->events = optarg;
		else if (cli_filter_option(&out->filter, option, optarg))
			return EXIT_BAD_INPUT;
	}
	if (optind + 1 != argc)
		return cli_fail(EXIT_BAD_INPUT, "give %s, and no other operand; see --help",
		                operand);
	out->operand = argv[optind];
	return 0;
}

int detect_read_runs(const struct detect_options *options, const struct run_reader *reader)
{
	struct error err;
	int r = runs_read(options->events, cli_state_dir(), &options->filter, reader, &err);

	if (r == 0)
		return 0;
	return options->events ? cli_fail_in_file(EXIT_BAD_INPUT, &err)
	                       : cli_fail_reading_log(r, &err);
}

int command_detect(int argc, char **argv)
{
	static const struct cli_command commands[] = {
		{ "learn", command_detect_learn, "make a baseline from a policy's past runs" },
		{ "replay", command_detect_replay,
		  "say what a policy would have found in past runs" },
		{},
	};

	return cli_dispatch("corpoclaw detect", commands, argc, argv);
}
