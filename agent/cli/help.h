/* SPDX-License-Identifier: Apache-2.0 */
/* What --help prints, and what is said of a word that is not known. */
#pragma once

#include "agent/cli/cli.h"

struct cli_example {
	const char *command; /* such as "log verify"; "" for the program itself */
	const char *purpose;
	const char *line;
};

/* Each program has its own. The list ends with NULL, and each table with a zeroed entry. */
extern const struct cli_example *const cli_examples[];

/* The caller frees it. */
char *help_list_commands(const char *prefix, const struct cli_command *commands);
/* A command that has only subcommands borrows some of their examples. */
void help_print(FILE *stream, const char *command, const char *usage);

/* Each complains, and returns the exit status. `command` is the one that the word followed. */
int help_refuse_command(const char *command, const char *word, const struct cli_command *commands);
int help_refuse_option(int status, const char *word, const struct option *options);
