/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cli/cli.h"

#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "agent/cli/colour.h"
#include "agent/cli/help.h"
#include "base/alloc.h"
#include "base/status_line.h"
#include "base/text.h"

#define DEFAULT_STATE_DIR "/var/lib/corpoclaw"
#define OPTIONS_MAX 64

enum {
	OPTION_HELP = 256,
	OPTION_STATE_DIR,
};

static const char *state_dir_option;
static char current_command[64]; /* as far as it has been dispatched, such as "log verify" */

const char *cli_state_dir(void)
{
	static char *absolute;
	const char *given = state_dir_option ?: getenv("CORPOCLAW_STATE_DIR");
	_cleanup_free_ char *current = NULL;

	if (absolute)
		return absolute;
	if (!given || !*given)
		given = DEFAULT_STATE_DIR;
	absolute = realpath(given, NULL);
	if (absolute)
		return absolute;
	current = *given == '/' ? NULL : getcwd(NULL, 0);
	absolute = current ? xasprintf("%s/%s", current, given) : xstrdup(given);
	return absolute;
}

int cli_fail(int status, const char *format, ...)
{
	va_list arguments;
	char prefix[32];

	status_line_end();
	snprintf(prefix, sizeof(prefix), "%scorpoclaw:%s ",
	         colour_on(STDERR_FILENO, status ? COLOUR_FATAL : COLOUR_WARNING),
	         colour_off(STDERR_FILENO));
	va_start(arguments, format);
	text_complain(prefix, format, arguments);
	va_end(arguments);
	return status;
}

int cli_fail_in_file(int status, const struct error *err)
{
	_cleanup_buffer_ struct buffer shown = {};

	text_escape_message(&shown, err->message);
	status_line_end();
	fprintf(stderr, "%s%s%s\n", colour_on(STDERR_FILENO, COLOUR_BAD), shown.data,
	        colour_off(STDERR_FILENO));
	return status;
}

void cli_print_json(json_t *value)
{
	json_dumpf(value, stdout, JSON_PRESERVE_ORDER);
	putchar('\n');
	json_decref(value);
}

/* Deals with all but --help. */
static int next_option(const struct cli_parser *parser, int argc, char **argv)
{
	struct option options[OPTIONS_MAX + 1] = {
		{ "help", no_argument, NULL, OPTION_HELP },
		{ "state-dir", required_argument, NULL, OPTION_STATE_DIR },
	};
	int status = parser->bad_usage_status ?: EXIT_BAD_INPUT;
	size_t count = 2;

	for (const struct option *own = parser->options; own && own->name && count < OPTIONS_MAX;
	     own++)
		options[count++] = *own;
	for (;;) {
		int from = MAX(optind, 1);
		int option = getopt_long(argc, argv, parser->stop_at_operand ? "+:h" : ":h",
		                         options, NULL);

		switch (option) {
		case OPTION_STATE_DIR:
			state_dir_option = optarg;
			break;
		case 'h':
			return OPTION_HELP;
		case ':':
			exit(cli_fail(status, "%s needs a value", argv[optind - 1]));
		case '?':
			/* Within a word such as -json, optind has not moved past it. */
			while (from < argc - 1 && (argv[from][0] != '-' || !argv[from][1]))
				from++;
			exit(help_refuse_option(status, argv[from], options));
		default:
			return option;
		}
	}
}

/* So that a command acts on no option of a line that asks for help. They are still checked. */
static bool asks_for_help(const struct cli_parser *parser, int argc, char **argv)
{
	_cleanup_free_ char **copy = NULL;
	int option, at = 1;

	while (at < argc && strcmp(argv[at], "--help") != 0)
		at++;
	if (at >= argc)
		return false;
	copy = xcalloc(argc + 1, sizeof(*copy));
	memcpy((void *)copy, (void *)argv, argc * sizeof(*copy));
	do
		option = next_option(parser, argc, copy);
	while (option != -1 && option != OPTION_HELP);
	optind = 0;
	return option == OPTION_HELP;
}

int cli_next_option(const struct cli_parser *parser, int argc, char **argv)
{
	int option = !optind && asks_for_help(parser, argc, argv) ? OPTION_HELP
	                                                          : next_option(parser, argc, argv);

	if (option != OPTION_HELP)
		return option;
	help_print(stdout, current_command, parser->usage);
	exit(EXIT_SUCCESS);
}

static int enter(const struct cli_command *command, int argc, char **argv)
{
	size_t length = strlen(current_command);

	snprintf(current_command + length, sizeof(current_command) - length, "%s%s",
	         length ? " " : "", command->name);
	optind = 0; /* makes getopt start afresh */
	return command->run(argc, argv);
}

int cli_dispatch(const char *prefix, const struct cli_command *commands, int argc, char **argv)
{
	const struct cli_parser parser = { .stop_at_operand = 1 };
	const struct cli_command *command = commands;
	bool help = false;
	int first;

	while (next_option(&parser, argc, argv) != -1)
		help = true;
	for (first = optind; first < argc && !strcmp(argv[first], "help"); first++)
		help = true;
	if (first == argc || (help && argv[first][0] == '-')) {
		_cleanup_free_ char *usage = help_list_commands(prefix, commands);

		help_print(help ? stdout : stderr, current_command, usage);
		return help ? EXIT_SUCCESS : EXIT_BAD_INPUT;
	}
	while (command->name && (!command->run || strcmp(command->name, argv[first]) != 0))
		command++;
	if (!command->name || (help && !command->summary))
		return help_refuse_command(current_command, argv[first], commands);
	if (help) {
		/* Right after the name, where no operand can hide it. */
		argv[first - 1] = argv[first];
		argv[first--] = "--help";
	}
	return enter(command, argc - first, argv + first);
}

int cli_main(const struct cli_command *commands, int argc, char **argv)
{
	int status;

	if (argc == 2 && !strcmp(argv[1], "--version")) {
		puts("corpoclaw " CORPOCLAW_VERSION);
		return EXIT_SUCCESS;
	}
	status = cli_dispatch("corpoclaw", commands, argc, argv);
	if ((fflush(stdout) || ferror(stdout)) && status == EXIT_SUCCESS)
		return cli_fail(EXIT_BAD_INPUT, "cannot write to standard output");
	return status;
}

const struct option cli_json_option[] = { { "json", no_argument, NULL, 'j' }, {} };

bool cli_wants_json(const struct cli_parser *parser, int argc, char **argv)
{
	bool json = false;

	while (cli_next_option(parser, argc, argv) != -1)
		json = true;
	return json;
}

bool cli_only_json(const struct cli_parser *parser, int argc, char **argv)
{
	bool json = cli_wants_json(parser, argc, argv);

	if (optind != argc)
		exit(cli_fail(EXIT_BAD_INPUT, "`%s` takes no arguments", argv[0]));
	return json;
}

bool cli_picks_form(const char *option, int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		if (!text_starts_with(argv[i], option) || !strchr("=", argv[i][strlen(option)]))
			continue;
		if (argc == 3 && !strcmp(argv[2], "--help"))
			argv[1] = argv[2];
		return true;
	}
	return false;
}
