/* SPDX-License-Identifier: Apache-2.0 */
/* Writing the hash-chained log in STATE/log. The agent is its only writer. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "schemas/event.pb-c.h"

struct log;

/* Creates the log or continues it. A tail torn by a crash is cut off, and a record says so. */
int log_open(const char *state_dir, struct log **out, struct error *err);
/* Chains the event. It stays in memory until the next flush. */
int log_append(struct log *log, const Corpoclaw__Event *event, struct error *err);
/* Makes all appended records visible to readers. After a failure they are kept for the next try. */
int log_flush(struct log *log, struct error *err);
/* Flushes, and makes them survive a power cut. */
int log_commit(struct log *log, struct error *err);
bool log_needs_commit(const struct log *log);
/* Commits and frees. */
void log_close(struct log *log);
