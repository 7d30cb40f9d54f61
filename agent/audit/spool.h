/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A file that carries one sandbox's events from its supervisor to the log. The supervisor never
 * waits for the agent, and each event reaches the log exactly once however often the agent dies.
 */
#pragma once

#include "agent/audit/log.h"

struct spool_writer;
struct spool_reader;

/* Creates the spool in the sandbox's folder. The agent does this before the supervisor starts. */
int spool_create(int sandbox_dir, const struct log *log, struct error *err);

/* Continues after the last whole event, so the agent can add to a dead supervisor's spool. */
int spool_writer_open(int sandbox_dir, struct spool_writer **out, struct error *err);
/* Sets the event's sandbox_sequence and buffers it. */
void spool_writer_append(struct spool_writer *writer, Corpoclaw__Event *event);
/* After a failure, events are kept up to a limit; a Loss event later counts those beyond it. */
int spool_writer_flush(struct spool_writer *writer, struct error *err);
void spool_writer_close(struct spool_writer *writer);

/* Starts at the first event that `log` does not have. */
int spool_reader_open(int sandbox_dir, struct log *log, struct spool_reader **out,
                      struct error *err);
/* Appends a bounded batch of events to the log and returns how many; 0 when it has caught up. */
int spool_reader_drain(struct spool_reader *reader, struct log *log, struct error *err);
/* Call right after log_commit(): notes the progress and frees the space of what is in the log. */
void spool_reader_committed(struct spool_reader *reader, const struct log *log);
/* Whether the sandbox's start event, and its stop event, are among those that the log has. */
bool spool_reader_saw_start(const struct spool_reader *reader);
bool spool_reader_saw_stop(const struct spool_reader *reader);
void spool_reader_close(struct spool_reader *reader);
