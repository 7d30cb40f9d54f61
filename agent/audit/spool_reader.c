/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Progress is noted only after the log is durable, so it can lag but never lead. What it lags by
 * is found by looking in the log itself.
 */
#include <fcntl.h>

#include "agent/audit/chain.h"
#include "agent/audit/spool.h"
#include "agent/audit/spool_file.h"
#include "base/alloc.h"
#include "base/message.h"
#include "evidence/outline.h"

#define BATCH_MAX 1024
/* How far the log may move on before an idle spool notes it; bounds the search after a crash. */
#define LOG_LAG_MAX (256U << 10)
#define RECLAIM_SIZE (4U << 20)
#define BLOCK_SIZE 4096

struct spool_reader {
	struct frame_reader frames;
	struct spool_progress taken, saved;
	uint64_t reclaimed;
};

/* 1 with the next event, which lasts until the next call, and stays the next one until take(). */
static int peek(struct spool_reader *reader, struct event_outline *event, struct error *err)
{
	struct frame frame;
	int r;

	if (reader->frames.offset != reader->taken.offset)
		frame_reader_seek(&reader->frames, reader->taken.offset);
	r = frame_reader_next(&reader->frames, HASH_SPOOL, &frame);
	/* Damage is a power cut's work. The next writer cuts it off and counts a loss. */
	if (r == 0 || r == -EBADMSG)
		return 0;
	if (r < 0)
		return error_errno(err, r, "cannot read the event spool");
	if (!event_outline_read(event,
	                        (ProtobufCBinaryData){ frame.size, (uint8_t *)frame.payload }))
		return error_set(err, EPROTO, "the event spool holds something else");
	return 1;
}

static void take(struct spool_reader *reader, const struct event_outline *event)
{
	reader->taken.offset = reader->frames.offset;
	reader->taken.sandbox_sequence = event->sandbox_sequence;
	reader->taken.saw_start |= event->type == CORPOCLAW__EVENT__TYPE_START;
	reader->taken.saw_stop |= event->type == CORPOCLAW__EVENT__TYPE_STOP;
}

static int skip_logged(struct spool_reader *reader, struct log *log, struct error *err)
{
	_cleanup_(event_free_unpackedp) Corpoclaw__Event *first = NULL;
	struct event_outline event;
	uint64_t logged = 0;
	int r = peek(reader, &event, err);

	if (r > 0)
		first = message_unpack(&corpoclaw__event__descriptor, event.packed.data,
		                       event.packed.len);
	if (first)
		r = log_find_last_event(log, reader->saved.log, first->sandbox, &logged, err) ?: 1;
	for (; r > 0 && event.sandbox_sequence <= logged; r = peek(reader, &event, err))
		take(reader, &event);
	return MIN(r, 0);
}

int spool_reader_open(int sandbox_dir, struct log *log, struct spool_reader **out,
                      struct error *err)
{
	struct spool_reader *reader = xcalloc(1, sizeof(*reader));
	int r = spool_file_open(sandbox_dir, &reader->saved, NULL, err);

	reader->frames.fd = r;
	reader->taken = reader->saved;
	reader->reclaimed = BLOCK_SIZE; /* the first block holds the progress */
	if (r >= 0)
		r = skip_logged(reader, log, err);
	if (r < 0) {
		spool_reader_close(reader);
		return r;
	}
	*out = reader;
	return 0;
}

int spool_reader_drain(struct spool_reader *reader, struct log *log, struct error *err)
{
	for (int count = 0; count < BATCH_MAX; count++) {
		struct event_outline event;
		int r = peek(reader, &event, err);

		if (r <= 0)
			return r ?: count;
		r = log_append_packed(log, &event, err);
		if (r < 0)
			return r;
		take(reader, &event);
	}
	return BATCH_MAX;
}

/* Best effort: the space comes back anyway when the sandbox ends. */
static void reclaim(struct spool_reader *reader)
{
	uint64_t end = reader->saved.offset / BLOCK_SIZE * BLOCK_SIZE;

	/* The sync keeps a power cut from leaving the progress pointing into the hole. */
	if (end < reader->reclaimed + RECLAIM_SIZE || fdatasync(reader->frames.fd) < 0)
		return;
	fallocate(reader->frames.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
	          (off_t)reader->reclaimed, (off_t)(end - reader->reclaimed));
	reader->reclaimed = end;
}

void spool_reader_committed(struct spool_reader *reader, const struct log *log)
{
	struct log_position now = log_committed_position(log), then = reader->saved.log;

	if (log_needs_commit(log))
		return;
	if (reader->taken.offset == reader->saved.offset && now.segment == then.segment &&
	    now.offset - then.offset < LOG_LAG_MAX)
		return;
	reader->taken.log = now;
	if (spool_file_save(reader->frames.fd, &reader->taken) < 0)
		return;
	reader->saved = reader->taken;
	reclaim(reader);
}

bool spool_reader_saw_start(const struct spool_reader *reader)
{
	return reader->taken.saw_start;
}

bool spool_reader_saw_stop(const struct spool_reader *reader)
{
	return reader->taken.saw_stop;
}

void spool_reader_close(struct spool_reader *reader)
{
	if (!reader)
		return;
	frame_reader_free(&reader->frames);
	closep(&reader->frames.fd);
	free(reader);
}
