/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A spool's file: one frame of progress, which only the agent rewrites, then a frame for each
 * event. Nothing in it is synced; the log is what survives a power cut.
 */
#pragma once

#include "agent/audit/frame.h"
#include "agent/audit/log.h"

#define SPOOL_FILE "spool"
#define SPOOL_VERSION 1

/* Never leaves the host, so it is in the host's byte order. */
struct spool_progress {
	uint32_t version;
	uint16_t saw_start, saw_stop;
	uint64_t offset;           /* the log durably has every event before this */
	uint64_t sandbox_sequence; /* of the last of those */
	struct log_position log;   /* any later event that the log has lies after this */
};

#define SPOOL_FIRST_EVENT (sizeof(struct spool_progress) + FRAME_OVERHEAD)

/*
 * Returns the descriptor. `wiped`, which may be NULL, tells that a power cut took the file's
 * contents; the progress is then that of an empty spool.
 */
int spool_file_open(int sandbox_dir, struct spool_progress *progress, bool *wiped,
                    struct error *err);
int spool_file_save(int fd, const struct spool_progress *progress);
