/* SPDX-License-Identifier: Apache-2.0 */
/* The `detect` commands, and the options that they share. */
#pragma once

#include "agent/cli/log_filter.h"
#include "agent/detect/runs.h"

#define DETECT_USAGE                                                                       \
	"  --events FILE  read the output of `events --json`, not the log; - is standard " \
	"input\n" LOG_FILTER_USAGE

struct detect_options {
	bool json;
	const char *events;
	struct log_filter filter;
	const char *operand;
};

/* Both return an exit status. `operand` says what the one operand is. */
int detect_parse_options(const char *usage, const char *operand, int argc, char **argv,
                         struct detect_options *out);
int detect_read_runs(const struct detect_options *options, const struct run_reader *reader);

int command_detect_learn(int argc, char **argv);
int command_detect_replay(int argc, char **argv);
