/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/audit/log_reader.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/inotify.h>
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
	reader->segment.frames.fd = -1;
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
	while (reader->upcoming < list->count &&
	       list->firsts[reader->upcoming] <= reader->segment.first)
		reader->upcoming++;
	return reader->upcoming < list->count;
}

static bool segment_exists(const struct log_reader *reader, uint64_t first)
{
	return faccessat(reader->dir, segment_name(first).text, F_OK, AT_EACCESS) == 0;
}

int log_reader_expired(uint64_t first, uint64_t last, struct error *err)
{
	return error_set(err, ESTALE,
	                 "records %" PRIu64 " to %" PRIu64 " expired before they were read", first,
	                 last);
}

/*
 * Retention takes the oldest segments first, so it explains a missing one only if all before it
 * are gone too. Whether it left its signed trace is for a verifier to check, from the start.
 */
static int check_overtaken(struct log_reader *reader, uint64_t wanted, struct error *err)
{
	_cleanup_(segment_list_free) struct segment_list list = {};

	if (segment_list_read(reader->dir, &list) < 0 || !list.count || list.firsts[0] <= wanted)
		return 0;
	segment_list_free(&reader->segments);
	reader->segments = list;
	list = (struct segment_list){};
	segment_close(&reader->segment);
	reader->upcoming = 0;
	reader->trust_next_header = true;
	return log_reader_expired(wanted, reader->segments.firsts[0] - 1, err);
}

static uint64_t take_upcoming(struct log_reader *reader)
{
	uint64_t expected = reader->chain.head.sequence + 1;

	/* A listing made while segments were being added can have holes. */
	if (!reader->trust_next_header && expected > reader->segment.first &&
	    expected < reader->segments.firsts[reader->upcoming] &&
	    segment_exists(reader, expected))
		return expected;
	return reader->segments.firsts[reader->upcoming++];
}

static int enter_upcoming(struct log_reader *reader, struct error *err)
{
	bool continues = !reader->trust_next_header && reader->segment.first;
	uint64_t expected = reader->chain.head.sequence + 1, first = take_upcoming(reader);
	struct frame header;
	int r = segment_open(reader->dir, first, &reader->segment, &header, err);

	if ((r == -ENOENT || (continues && first > expected)) &&
	    check_overtaken(reader, continues ? expected : first, err) < 0)
		return -ESTALE;
	if (r < 0)
		return r;
	if (reader->trust_next_header && chain_load(&reader->chain, &header) < 0)
		return error_set(err, EBADMSG, "the segment's header is malformed");

	expected = reader->chain.head.sequence + 1;
	reader->at_gap = !reader->trust_next_header && reader->segment.first > expected;
	reader->trust_next_header = false;
	if (reader->segment.first > expected)
		return error_set(err, EBADMSG, "records %" PRIu64 " to %" PRIu64 " are missing",
		                 expected, reader->segment.first - 1);
	if (reader->segment.first < expected)
		return error_set(err, EBADMSG, "the segment repeats earlier records");
	if (!chain_matches(&reader->chain, reader->segment.version > 1, &header))
		return error_set(err, EBADMSG, "the segment does not continue the one before");
	return 0;
}

static int read_record(struct log_reader *reader, struct error *err)
{
	struct segment_reader *segment = &reader->segment;
	int r = segment->frames.fd < 0 ? 0 : segment_next(segment, err);

	if (r > 0 && chain_check(&reader->chain, &segment->record.fields, err) < 0) {
		frame_reader_seek(&segment->frames, segment->record_offset);
		return -EBADMSG;
	}
	reader->has_record = r > 0;
	return r;
}

static void pass_record(struct log_reader *reader)
{
	if (reader->has_record)
		chain_advance(&reader->chain, reader->segment.record.tenant,
		              &reader->segment.record.hash);
	reader->has_record = false;
}

/* A listing can miss a file that is being replaced. */
static int expect_successor(struct log_reader *reader)
{
	uint64_t first = reader->chain.head.sequence + 1;
	struct segment_list *list = &reader->segments;

	if (first == reader->segment.first || !segment_exists(reader, first))
		return find_upcoming(reader) ?: -EBADMSG;
	*ARRAY_PUSH(list->firsts, list->count) = first;
	return 1;
}

static int advance(struct log_reader *reader, struct error *err)
{
	for (;;) {
		int r = read_record(reader, err);

		if (r)
			return r;
		r = find_upcoming(reader);
		if (!r && reader->segment.frames.packed)
			r = expect_successor(reader);
		if (r == -EBADMSG)
			return error_set(err, r, "the segments after this closed one are missing");
		if (r <= 0)
			return r ? error_errno(err, r, "cannot list the segments after it") : 0;
		/* Only now is this segment known to be complete. */
		r = read_record(reader, err);
		if (r)
			return r;
		if (reader->segment.frames.fd >= 0 && reader->segment.frames.unfinished)
			return error_set(err, EBADMSG,
			                 "it is cut short, though more segments follow");
		r = enter_upcoming(reader, err);
		if (r < 0)
			return r;
	}
}

static int name_place(const struct log_reader *reader, int r, struct error *err)
{
	if (r == -ESTALE)
		return r;
	if (r == -EBADMSG)
		error_prepend(err, "record %" PRIu64,
		              reader->trust_next_header ? reader->segment.first
		                                        : reader->chain.head.sequence + 1);
	return error_wrap(err, r, "%s/" LOG_FOLDER "/%s", reader->state_dir,
	                  segment_name(reader->segment.first).text);
}

int log_reader_next(struct log_reader *reader, const struct log_record **out, struct error *err)
{
	int r;

	pass_record(reader);
	r = advance(reader, err);
	*out = &reader->segment.record;
	return r < 0 ? name_place(reader, r, err) : r;
}

/* The last segment that starts at or before `sequence`, or else the oldest. */
static size_t find_segment(const struct segment_list *list, uint64_t sequence)
{
	size_t low = 0;

	for (size_t high = list->count; high - low > 1;) {
		size_t middle = low + (high - low) / 2;

		*(list->firsts[middle] <= sequence ? &low : &high) = middle;
	}
	return low;
}

static int seek_once(struct log_reader *reader, uint64_t sequence, struct error *err)
{
	const struct segment_list *list = &reader->segments;
	const struct log_record *record;
	size_t index = find_segment(list, sequence);
	int r = 0;

	pass_record(reader);
	if (list->count &&
	    (reader->segment.frames.fd < 0 || reader->chain.head.sequence >= sequence ||
	     reader->segment.first < list->firsts[index])) {
		reader->upcoming = index;
		reader->trust_next_header = true;
		r = enter_upcoming(reader, err);
		if (r < 0)
			return name_place(reader, r, err);
	}
	while (reader->chain.head.sequence + 1 < sequence &&
	       (r = log_reader_next(reader, &record, err)) > 0)
		pass_record(reader);
	return MIN(r, 0);
}

int log_reader_seek(struct log_reader *reader, uint64_t sequence, struct error *err)
{
	int r;

	do
		r = seek_once(reader, sequence, err);
	while (r == -ESTALE);
	return r;
}

int log_reader_sync(struct log_reader *reader, struct error *err)
{
	/* The writer syncs a segment before it starts the next. */
	if (reader->segment.frames.fd >= 0 && fdatasync(reader->segment.frames.fd) < 0)
		return error_errno(err, errno, "cannot sync the log");
	return 0;
}

void log_reader_skip_damage(struct log_reader *reader)
{
	if (reader->at_gap && reader->upcoming)
		reader->upcoming--;
	reader->at_gap = false;
	segment_close(&reader->segment);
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
	const struct frame_reader *frames = &reader->segment.frames;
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
	chain_free(&reader->chain);
	segment_list_free(&reader->segments);
	segment_close(&reader->segment);
	closep(&reader->dir);
	free(reader->state_dir);
	free(reader);
}

int log_watch_open(const char *state_dir)
{
	_cleanup_free_ char *path = xasprintf("%s/" LOG_FOLDER, state_dir);
	_cleanup_close_ int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

	return inotify_add_watch(fd, path, IN_MODIFY | IN_CREATE | IN_MOVED_TO) < 0 ? -1
	                                                                            : TAKE_FD(fd);
}

void log_watch_clear(int watch)
{
	char notices[4096];

	while (watch >= 0 && read(watch, notices, sizeof(notices)) > 0)
		continue;
}
