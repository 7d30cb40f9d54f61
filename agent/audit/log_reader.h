/* SPDX-License-Identifier: Apache-2.0 */
/* Reading the log and checking every link on the way, whether or not the agent is writing it. */
#pragma once

#include "agent/audit/segment.h"

enum log_start {
	LOG_FROM_FIRST_RECORD,   /* takes nothing on trust */
	LOG_FROM_OLDEST_SEGMENT, /* these two believe the header of the segment that they start at
	                          */
	LOG_FROM_NEWEST_SEGMENT,
};

/* Callers may look at the first three members. */
struct log_reader {
	struct chain chain;         /* up to the last good record */
	uint64_t segment;           /* the one being read */
	struct frame_reader frames; /* its `offset` is just past the last good record */
	char *state_dir;
	int dir;
	struct segment_list segments;
	size_t upcoming; /* index into `segments` */
	bool trust_next_header;
	bool at_gap; /* the last failure was only that segments are missing before this one */
	Corpoclaw__Record *record;
};

/* -ENOENT when there is no log folder. */
int log_reader_open(const char *state_dir, enum log_start start, struct log_reader **out,
                    struct error *err);
/*
 * 1 with a record that lasts until the next call; 0 at the end, after which more may come; or
 * -EBADMSG when the record after chain.head is bad or missing.
 */
int log_reader_next(struct log_reader *reader, const Corpoclaw__Record **out, struct error *err);
/* After -EBADMSG: goes on from the next readable segment header, which it believes. */
void log_reader_skip_damage(struct log_reader *reader);
/*
 * At the end: the size of a last record that a crash, not a write in progress, left unfinished.
 * Not for the writer's own process, whose lock it would drop.
 */
uint64_t log_reader_torn_size(const struct log_reader *reader);
void log_reader_close(struct log_reader *reader);

DEFINE_CLEANUP(struct log_reader *, log_reader_close)
