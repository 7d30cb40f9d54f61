/* SPDX-License-Identifier: Apache-2.0 */
/* What every command shares: exit codes, option parsing and messages. */
#pragma once

#include <getopt.h>
#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/cleanup.h"
#include "base/error.h"

enum {
	EXIT_CHECK_FAILED = 1,
	EXIT_BAD_INPUT = 2,
	EXIT_OWN_FAILURE = 125, /* `run` only */
};

struct cli_parser {
	const char *usage;            /* printed by --help */
	const struct option *options; /* long options only, each with a nonzero `val` below 256 */
	int bad_usage_status;         /* 0 means EXIT_BAD_INPUT */
	int stop_at_operand;          /* else options and operands may be mixed */
};

/*
 * The next option's `val`, with its argument in optarg, or -1; the operands then start at optind.
 * Deals with --state-dir itself, and exits on --help and on bad usage.
 */
int cli_next_option(const struct cli_parser *parser, int argc, char **argv);

/* For a command whose one option is --json. */
extern const struct option cli_json_option[];
/* With that option: whether it was given. The second also exits at an operand. */
bool cli_wants_json(const struct cli_parser *parser, int argc, char **argv);
bool cli_only_json(const struct cli_parser *parser, int argc, char **argv);

/*
 * Whether `option`, such as "--fleet", is there to pick another form of the command. Right after
 * it, a last --help asks for that form's help, and is not its value.
 */
bool cli_picks_form(const char *option, int argc, char **argv);

struct cli_command {
	const char *name;
	int (*run)(int argc, char **argv); /* argv[0] is the command's name */
	const char *summary;               /* NULL hides it */
};

/* In a table of commands: the title of those that follow. */
#define CLI_HEADING(title) { "", NULL, title }

/* Runs the command that argv[1] names, from a table that ends with a zeroed entry. */
int cli_dispatch(const char *prefix, const struct cli_command *commands, int argc, char **argv);
/* A whole program with those commands. */
int cli_main(const struct cli_command *commands, int argc, char **argv);

/* From --state-dir, CORPOCLAW_STATE_DIR or the default. Absolute; need not exist. */
const char *cli_state_dir(void);

/* Under sudo, the name of the user who called it if they are `owner`. Else "". */
const char *cli_sudo_account(uid_t owner);

/* Prints "corpoclaw: message" on standard error, escaped, and returns `status`. */
int cli_fail(int status, const char *format, ...) _printf_(2, 3);
/* The same for a word that is not among those `known`, a list that ends with NULL. */
int cli_refuse_word(const char *kind, const char *word, const char *const *known);
/* For "FILE:LINE:COLUMN: ...": with nothing in front, so that an editor can jump there. */
int cli_fail_in_file(int status, const struct error *err);
/* Prints the value on one line, and releases it. */
void cli_print_json(json_t *value);
