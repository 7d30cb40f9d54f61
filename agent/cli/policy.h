/* SPDX-License-Identifier: Apache-2.0 */
/* What the `policy` commands share. */
#pragma once

#include "agent/cli/cli.h"
#include "policy-compiler/policy.h"

#define PROFILES_MAX 64
#define CEILINGS_MAX 3

/* The options that all of them take, and what they gather. */
struct policy_request {
	const char *path;
	const char *profiles[PROFILES_MAX + 1]; /* ends with NULL */
	size_t profile_count;
	const char *ceilings[CEILINGS_MAX];
	size_t ceiling_count;
	bool json;
};

#define POLICY_OPTIONS \
	{ "json", no_argument, NULL, 'j' }, { "profile", required_argument, NULL, 'P' }
#define POLICY_USAGE                                                                          \
	"  --profile NAME   a profile, in place of FILE or extended by it; may be repeated\n" \
	"  --json           print one JSON object\n"
#define CEILING_OPTION { "ceiling", required_argument, NULL, 'C' }
#define CEILING_USAGE "  --ceiling FILE   only what it has in common with FILE; may be repeated\n"

/* The next option of the command's own, or -1 once FILE is taken too. Exits on bad usage. */
int policy_request_next(struct policy_request *request, const struct cli_parser *parser, int argc,
                        char **argv);
/* The same, for a command that takes its operands itself. */
int policy_request_take_options(struct policy_request *request, const struct cli_parser *parser,
                                int argc, char **argv);
/* "-" is standard input. */
const char *policy_operand_path(const char *operand);
/* Reports a failure itself, and returns the error of policy_compile(). */
int policy_request_load(const struct policy_request *request, struct policy **out);
/* Says what is wrong with a file, with `json` on standard output too. Returns EXIT_BAD_INPUT. */
int policy_refuse_file(bool json, const struct error *err);
/* A JSON string of any bytes; null for NULL or "". */
json_t *policy_json_text(const char *text);
/* What its bounds took from it, as an array of lines. */
json_t *policy_cuts_json(const struct policy *policy);
/* Prints the worst that it permits, or adds that to `answer`. Returns the number of warnings. */
size_t policy_tell_exposure(const struct policy *policy, json_t *answer);

int command_policy_apply(int argc, char **argv);
int command_policy_compile(int argc, char **argv);
int command_policy_diff(int argc, char **argv);
int command_policy_explain(int argc, char **argv);
int command_policy_import(int argc, char **argv);
int command_policy_learn(int argc, char **argv);
int command_policy_test(int argc, char **argv);
