/* SPDX-License-Identifier: Apache-2.0 */
/* Reading the log and checking every link on the way, whether or not the agent is writing it. */
#pragma once

#include "agent/audit/segment.h"

enum log_start {
	LOG_FROM_FIRST_RECORD, /* takes nothing on trust */
	/* These two believe the header of the segment that they start at. */
	LOG_FROM_OLDEST_SEGMENT,
	LOG_FROM_NEWEST_SEGMENT,
};

/* Callers may look at the first three members. */
struct log_reader {
	/* As it stood before the record in hand; without one, after the last good record. */
	struct chain chain;
	struct segment_reader segment;
	struct segment_list segments;
	char *state_dir;
	int dir;
	size_t upcoming; /* index into `segments` */
	bool has_record;
	bool trust_next_header;
	bool at_gap; /* the last failure was only that segments are missing before this one */
};

/* -ENOENT when there is no log folder. */
int log_reader_open(const char *state_dir, enum log_start start, struct log_reader **out,
                    struct error *err);
/*
 * 1 with a record that lasts until the next call; 0 at the end, after which more may come; or
 * -EBADMSG when the record after chain.head is bad or missing; or -ESTALE when retention has
 * overtaken the reader, after which it goes on from the oldest segment that is left.
 */
int log_reader_next(struct log_reader *reader, const struct log_record **out, struct error *err);
/*
 * Makes `sequence` the next record, reading one segment at most, whose header it believes. If that
 * record is gone or not yet there, it stops at the nearer end of the log, as chain.head shows.
 */
int log_reader_seek(struct log_reader *reader, uint64_t sequence, struct error *err);
/* Says so, and returns -ESTALE. */
int log_reader_expired(uint64_t first, uint64_t last, struct error *err);
/* After -EBADMSG: goes on from the next readable segment header, which it believes. */
void log_reader_skip_damage(struct log_reader *reader);
/* Makes what was read survive a power cut. Nothing may be shipped that the log could yet lose. */
int log_reader_sync(struct log_reader *reader, struct error *err);
/*
 * At the end: the size of a last record that a crash, not a write in progress, left unfinished.
 * Not for the writer's own process, whose lock it would drop.
 */
uint64_t log_reader_torn_size(const struct log_reader *reader);
void log_reader_close(struct log_reader *reader);

DEFINE_CLEANUP(struct log_reader *, log_reader_close)

/* A descriptor that is readable once the log has changed, or -1 where inotify has run out. */
int log_watch_open(const char *state_dir);
/* Forgets the changes so far. */
void log_watch_clear(int watch);
