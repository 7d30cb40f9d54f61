/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cli/cli.h"

#include <stdarg.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define DEFAULT_STATE_DIR "/var/lib/corpoclaw"
#define WORDS_MAX 32

enum {
	OPTION_HELP = 256,
	OPTION_STATE_DIR,
};

static const char *state_dir_option;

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

	va_start(arguments, format);
	text_complain("corpoclaw: ", format, arguments);
	va_end(arguments);
	return status;
}

int cli_fail_in_file(int status, const struct error *err)
{
	_cleanup_buffer_ struct buffer shown = {};

	text_escape_message(&shown, err->message);
	fprintf(stderr, "%s\n", shown.data);
	return status;
}

void cli_print_json(json_t *value)
{
	json_dumpf(value, stdout, JSON_PRESERVE_ORDER);
	putchar('\n');
	json_decref(value);
}

static int refuse_word(int status, const char *kind, const char *dashes, const char *word,
                       const char *const *known)
{
	const char *nearest = text_nearest(word + strspn(word, "-"), known);

	if (nearest)
		return cli_fail(status, "unknown %s '%s'; did you mean '%s%s'?", kind, word, dashes,
		                nearest);
	return cli_fail(status, "unknown %s '%s'; see --help", kind, word);
}

int cli_next_option(const struct cli_parser *parser, int argc, char **argv)
{
	struct option options[WORDS_MAX + 1] = {
		{ "help", no_argument, NULL, OPTION_HELP },
		{ "state-dir", required_argument, NULL, OPTION_STATE_DIR },
	};
	const char *names[WORDS_MAX + 1] = { "help", "state-dir" };
	int status = parser->bad_usage_status ?: EXIT_BAD_INPUT;
	size_t count = 2;

	for (const struct option *own = parser->options; own && own->name && count < WORDS_MAX;
	     own++) {
		names[count] = own->name;
		options[count++] = *own;
	}
	for (;;) {
		int option = getopt_long(argc, argv, parser->stop_at_operand ? "+:h" : ":h",
		                         options, NULL);

		switch (option) {
		case OPTION_STATE_DIR:
			state_dir_option = optarg;
			break;
		case 'h':
		case OPTION_HELP:
			fputs(parser->usage, stdout);
			exit(EXIT_SUCCESS);
		case ':':
			exit(cli_fail(status, "%s needs a value", argv[optind - 1]));
		case '?':
			exit(refuse_word(status, "option", "--", argv[optind - 1], names));
		default:
			return option;
		}
	}
}

static char *list_commands(const char *prefix, const struct cli_command *commands)
{
	struct buffer usage = {};

	buffer_printf(&usage, "Usage: %s [--state-dir DIR] COMMAND [--help] ...\n\n", prefix);
	for (; commands->name; commands++)
		if (commands->summary)
			buffer_printf(&usage, "  %-11s%s\n", commands->name, commands->summary);
	return buffer_take(&usage);
}

int cli_dispatch(const char *prefix, const struct cli_command *commands, int argc, char **argv)
{
	_cleanup_free_ char *usage = list_commands(prefix, commands);
	const char *names[WORDS_MAX + 1] = {};
	int first;

	cli_next_option(&(struct cli_parser){ .usage = usage, .stop_at_operand = 1 }, argc, argv);
	first = optind;
	if (first == argc) {
		fputs(usage, stderr);
		return EXIT_BAD_INPUT;
	}
	for (size_t i = 0; commands[i].name && i < WORDS_MAX; i++) {
		if (!strcmp(commands[i].name, argv[first])) {
			optind = 0; /* makes getopt start afresh */
			return commands[i].run(argc - first, argv + first);
		}
		names[i] = commands[i].name;
	}
	return refuse_word(EXIT_BAD_INPUT, "command", "", argv[first], names);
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

bool cli_only_json(const struct cli_parser *parser, int argc, char **argv)
{
	bool json = false;

	while (cli_next_option(parser, argc, argv) != -1)
		json = true;
	if (optind != argc)
		exit(cli_fail(EXIT_BAD_INPUT, "`%s` takes no arguments", argv[0]));
	return json;
}
