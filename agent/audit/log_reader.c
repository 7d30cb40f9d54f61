/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/audit/log_reader.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/alloc.h"

int log_reader_open(const char *state_dir, enum log_start start, struct log_reader **out,
                    struct error *err)
{
	_cleanup_free_ char *path = xasprintf("%s/" LOG_FOLDER, state_dir);
	_cleanup_(log_reader_closep) struct log_reader *reader = xcalloc(1, sizeof(*reader));
	int r;

	reader->state_dir = xstrdup(state_dir);
	reader->trust_next_header = start != LOG_FROM_FIRST_RECORD;
	reader->frames.fd = -1;
	reader->dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	r = reader->dir < 0 ? -errno : segment_list_read(reader->dir, &reader->segments);
	if (r < 0)
		return error_errno(err, r, "cannot read %s", path);
	if (start == LOG_FROM_NEWEST_SEGMENT && reader->segments.count)
		reader->upcoming = reader->segments.count - 1;
	*out = TAKE_PTR(reader);
	return 0;
}

/* Whether a segment is known to follow the current one. */
static int find_upcoming(struct log_reader *reader)
{
	struct segment_list *list = &reader->segments;
	int r;

	if (reader->upcoming < list->count)
		return 1;
	r = segment_list_read(reader->dir, list);
	if (r < 0)
		return r;
	reader->upcoming = 0;
	while (reader->upcoming < list->count && list->firsts[reader->upcoming] <= reader->segment)
		reader->upcoming++;
	return reader->upcoming < list->count;
}

static uint64_t take_upcoming(struct log_reader *reader)
{
	uint64_t expected = reader->chain.head.sequence + 1;

	/* A listing made while segments were being added can have holes. */
	if (!reader->trust_next_header && expected > reader->segment &&
	    expected < reader->segments.firsts[reader->upcoming] &&
	    faccessat(reader->dir, segment_name(expected).text, F_OK, AT_EACCESS) == 0)
		return expected;
	return reader->segments.firsts[reader->upcoming++];
}

static int enter_upcoming(struct log_reader *reader, struct error *err)
{
	struct frame header;
	uint64_t expected;
	int r;

	reader->segment = take_upcoming(reader);
	r = segment_open(reader->dir, reader->segment, &reader->frames, &header, err);
	if (r < 0)
		return r;
	if (reader->trust_next_header && chain_load(&reader->chain, &header) < 0)
		return error_set(err, EBADMSG, "the segment's header is malformed");

	expected = reader->chain.head.sequence + 1;
	reader->at_gap = !reader->trust_next_header && reader->segment > expected;
	reader->trust_next_header = false;
	if (reader->segment > expected)
		return error_set(err, EBADMSG, "records %" PRIu64 " to %" PRIu64 " are missing",
		                 expected, reader->segment - 1);
	if (reader->segment < expected)
		return error_set(err, EBADMSG, "the segment repeats earlier records");
	if (!chain_matches(&reader->chain, &header))
		return error_set(err, EBADMSG, "the segment does not continue the one before");
	return 0;
}

static int read_record(struct log_reader *reader, struct error *err)
{
	uint64_t offset = reader->frames.offset;
	struct frame frame;
	int r;

	if (reader->frames.fd < 0)
		return 0;
	r = frame_reader_next(&reader->frames, FRAME_RECORD, &frame);
	if (r == -EBADMSG)
		return error_set(err, r, "its bytes were changed");
	if (r <= 0)
		return r ? error_errno(err, r, "cannot read it") : 0;

	record_freep(&reader->record);
	reader->record = corpoclaw__record__unpack(NULL, frame.size, frame.payload);
	r = reader->record ? chain_follow(&reader->chain, reader->record, frame.hash, err)
	                   : error_set(err, EBADMSG, "it is not a record");
	if (r < 0) {
		frame_reader_seek(&reader->frames, offset);
		return r;
	}
	return 1;
}

static int advance(struct log_reader *reader, struct error *err)
{
	for (;;) {
		int r = read_record(reader, err);

		if (r)
			return r;
		r = find_upcoming(reader);
		if (r <= 0)
			return r ? error_errno(err, r, "cannot list the segments after it") : 0;
		/* Only now is this segment known to be complete. */
		r = read_record(reader, err);
		if (r)
			return r;
		if (reader->frames.fd >= 0 && reader->frames.unfinished)
			return error_set(err, EBADMSG,
			                 "it is cut short, though more segments follow");
		r = enter_upcoming(reader, err);
		if (r < 0)
			return r;
	}
}

int log_reader_next(struct log_reader *reader, const Corpoclaw__Record **out, struct error *err)
{
	int r = advance(reader, err);

	*out = reader->record;
	if (r >= 0)
		return r;
	if (r == -EBADMSG)
		error_prepend(err, "record %" PRIu64,
		              reader->trust_next_header ? reader->segment
		                                        : reader->chain.head.sequence + 1);
	return error_wrap(err, r, "%s/" LOG_FOLDER "/%s", reader->state_dir,
	                  segment_name(reader->segment).text);
}

void log_reader_skip_damage(struct log_reader *reader)
{
	if (reader->at_gap && reader->upcoming)
		reader->upcoming--;
	reader->at_gap = false;
	closep(&reader->frames.fd);
	reader->trust_next_header = true;
}

static bool writer_is_alive(const char *state_dir)
{
	_cleanup_free_ char *path = xasprintf("%s/" LOG_LOCK_FILE, state_dir);
	_cleanup_close_ int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct flock lock = { .l_type = F_RDLCK };

	return fd >= 0 && fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

uint64_t log_reader_torn_size(const struct log_reader *reader)
{
	const struct frame_reader *frames = &reader->frames;
	struct stat status;

	if (frames->fd < 0 || !frames->unfinished || writer_is_alive(reader->state_dir))
		return 0;
	if (fstat(frames->fd, &status) == 0 &&
	    (uint64_t)status.st_size != frames->offset + frames->unfinished)
		return 0; /* the writer finished the record, then left */
	return frames->unfinished;
}

void log_reader_close(struct log_reader *reader)
{
	record_freep(&reader->record);
	chain_free(&reader->chain);
	segment_list_free(&reader->segments);
	frame_reader_free(&reader->frames);
	closep(&reader->frames.fd);
	closep(&reader->dir);
	free(reader->state_dir);
	free(reader);
}
