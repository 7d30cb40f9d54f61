/* SPDX-License-Identifier: Apache-2.0 */
/* The files of the log. Each is known by the sequence number of its first record. */
#pragma once

#include "agent/audit/chain.h"

#define LOG_FOLDER "log"
#define LOG_LOCK_FILE "log.lock" /* beside the folder; the writer holds a POSIX lock on it */

struct segment_name {
	char text[32];
};

struct segment_list {
	uint64_t *firsts; /* ascending */
	size_t count;
};

struct segment_name segment_name(uint64_t first);
int segment_list_read(int dir, struct segment_list *list);
void segment_list_free(struct segment_list *list);

/* Durably creates the segment that follows `chain`: with its whole header, or not at all. */
int segment_create(int dir, const struct chain *chain, uint64_t *size);
/*
 * Points `frames` at the segment's first record; the caller closes frames->fd, even after a
 * failure. -EBADMSG when the file does not start as a segment does.
 */
int segment_open(int dir, uint64_t first, struct frame_reader *frames, struct frame *header,
                 struct error *err);
