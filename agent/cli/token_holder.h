/* SPDX-License-Identifier: Apache-2.0 */
/* What a token's holder can do without asking anybody, on the host or in a sandbox. */
#pragma once

#include "agent/cli/cli.h"
#include "agent/token/token.h"

#define TOKEN_OPERAND_USAGE \
	"TOKEN is by default $" TOKEN_VARIABLE ", and - reads it from standard input.\n"

#define TOKEN_HOLDER_COMMANDS                                      \
	{ "show", command_token_show, "say what a token allows" }, \
		{ "narrow", command_token_narrow, "make a token that allows less" }

int command_token_show(int argc, char **argv);
int command_token_narrow(int argc, char **argv);

/* token_wall.c: for this process and its children, for good. */
int token_wall_off_other_processes(void);

/* `given` is the text, "-" or NULL. Unless `text` is NULL, the caller frees that too. */
int token_read_given(const char *given, char **text, struct token **out, struct error *err);
/* From the one operand that may follow the options. */
int token_read_operand(int argc, char **argv, char **text, struct token **out, struct error *err);
