/* SPDX-License-Identifier: Apache-2.0 */
/* Past events, from the log or from a file of `events --json`, handed out run by run. */
#pragma once

#include "agent/audit/query.h"

#define RUNS_OPEN_MAX 20000

struct run_reader {
	/* The state for a run that is wanted, or NULL. A run whose start is missing is not offered.
	 */
	void *(*open)(void *context, const Corpoclaw__Event *start);
	void (*see)(void *context, void *run, const Corpoclaw__Event *event);
	/* `stopped` is false if the events end before the run does. */
	void (*close)(void *context, void *run, bool stopped);
	void *context;
};

/*
 * Reads `file` ("-" for standard input), or else the log. The filter picks runs by their starts,
 * and each is then read whole. -EBADMSG for a damaged log; an error in a file reads "FILE:LINE:
 * ...".
 */
int runs_read(const char *file, const char *state_dir, const struct log_filter *filter,
              const struct run_reader *reader, struct error *err);
