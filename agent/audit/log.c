/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/audit/log.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "agent/audit/encoder.h"
#include "agent/audit/latest.h"
#include "agent/audit/log_reader.h"
#include "agent/audit/log_search.h"
#include "agent/audit/migrate.h"
#include "agent/audit/notes.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/message.h"

/* log_open() checks the newest segment, so this bounds the agent's start time. */
#define SEGMENT_SIZE (8U << 20)
#define PENDING_MAX (1U << 20)

struct log {
	int dir, lock, fd;
	struct chain chain;
	struct encoder encoder;
	struct buffer pending;
	struct log_position written, committed;
	uint64_t segment_size;
	uint64_t segment_used; /* pending records included; 0 until it has one */
	uint64_t inherited;
	int sync_error;
	log_observer *observer;
	void *observer_context;
};

static void log_free(struct log *log)
{
	closep(&log->fd);
	closep(&log->lock);
	closep(&log->dir);
	chain_free(&log->chain);
	encoder_free(&log->encoder);
	buffer_free(&log->pending);
	free(log);
}

DEFINE_CLEANUP(struct log *, log_free)

/* A POSIX lock, since the agent's children outlive it and must not inherit this. */
static int open_folder(struct log *log, const char *state_dir, struct error *err)
{
	_cleanup_close_ int state = open(state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (state < 0)
		return error_errno(err, errno, "cannot open %s", state_dir);
	log->lock = openat(state, LOG_LOCK_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (log->lock < 0)
		return error_errno(err, errno, "cannot open %s/" LOG_LOCK_FILE, state_dir);
	if (fcntl(log->lock, F_SETLK, &(struct flock){ .l_type = F_WRLCK }) < 0)
		return error_set(err, EBUSY, "another process is writing the log in %s", state_dir);
	if (mkdirat(state, LOG_FOLDER, 0700) == 0 ? fsync(state) < 0 : errno != EEXIST)
		return error_errno(err, errno, "cannot create %s/" LOG_FOLDER, state_dir);
	log->dir = openat(state, LOG_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (log->dir < 0)
		return error_errno(err, errno, "cannot open %s/" LOG_FOLDER, state_dir);
	return 0;
}

static int write_from(struct log *log, struct log_position position, struct error *err)
{
	struct segment_name name = segment_name(position.segment);
	int fd = openat(log->dir, name.text, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0)
		return error_errno(err, errno, "cannot open the log's segment %s", name.text);
	closep(&log->fd);
	log->fd = fd;
	log->written = position;
	return 0;
}

static int start_segment(struct log *log, struct error *err)
{
	struct log_position start = { .segment = log->chain.head.sequence + 1 };
	int r = segment_create(log->dir, &log->chain, NULL, 0);

	if (r < 0)
		return error_errno(err, r, "cannot start a segment of the log");
	start.offset = r;
	r = write_from(log, start, err);
	if (r < 0)
		return r;
	log->committed = start;
	log->segment_used = 0;
	return 0;
}

static int repair_tail(struct log *log, uint64_t torn, struct error *err)
{
	_cleanup_free_ char *detail =
		xasprintf("cut off %" PRIu64 " bytes of an unfinished record after record %" PRIu64,
	                  torn, log->chain.head.sequence);

	if (ftruncate(log->fd, (off_t)log->written.offset) < 0 || fsync(log->fd) < 0)
		return error_errno(err, errno, "cannot cut off the log's torn tail");
	return log_note(log, "repair", detail, "", err);
}

static int refuse_damaged(const char *state_dir, struct error *err)
{
	struct error cause = err ? *err : (struct error){};

	return error_set(err, EBADMSG,
	                 "the log is damaged and is left as it is: %s. Move %s/" LOG_FOLDER
	                 " elsewhere, as evidence, and a new log begins",
	                 cause.message, state_dir);
}

/* A checkpoint without a log is of one that was moved away. */
static int begin(struct log *log, const struct held_checkpoint *latest, struct error *err)
{
	_cleanup_free_ char *detail =
		xasprintf("a new log begins; the last one had at least %" PRIu64 " records",
	                  latest->says.size);

	if (!latest->path)
		return start_segment(log, err);
	if (unlink(latest->path) < 0)
		return error_errno(err, errno, "cannot remove %s", latest->path);
	return start_segment(log, err) ?: log_note(log, "reset", detail, "", err);
}

static bool contradicts(const struct chain *chain, const struct checkpoint *latest)
{
	struct hash root;

	if (!latest->size || chain->tree.size != latest->size)
		return false;
	root = tree_root(&chain->tree);
	return !hash_equal(&root, &latest->root);
}

static int read_to_end(struct log *log, struct log_reader *reader, const struct checkpoint *latest,
                       struct error *err)
{
	const struct log_record *record;
	int r;

	do {
		r = log_reader_next(reader, &record, err);
		if (r > 0)
			log->segment_used = reader->segment.frames.offset;
		if (r >= 0 && contradicts(&reader->chain, latest))
			return error_set(err, EBADMSG,
			                 "it is not the log that its latest checkpoint signs");
	} while (r > 0);
	if (!r && reader->chain.head.sequence < latest->size)
		return error_set(err, EBADMSG,
		                 "it ends at record %" PRIu64 ", but %" PRIu64
		                 " were signed, and no crash takes those away",
		                 reader->chain.head.sequence, latest->size);
	return r;
}

static int resume(struct log *log, const char *state_dir, struct error *err)
{
	_cleanup_(held_checkpoint_free) struct held_checkpoint latest = {};
	_cleanup_(log_reader_closep) struct log_reader *reader = NULL;
	const struct segment_reader *segment;
	int r = held_checkpoint_read_latest(state_dir, &latest, err);

	if (r < 0 && r != -ENOENT)
		return r;
	r = log_reader_open(state_dir, LOG_FROM_NEWEST_SEGMENT, &reader, err);
	if (r < 0)
		return r;
	if (!reader->segments.count)
		return begin(log, &latest, err);
	segment = &reader->segment;
	r = read_to_end(log, reader, &latest.says, err);
	if (!r && segment->version < SEGMENT_VERSION) {
		r = log_migrate(state_dir, err);
		if (!r)
			return resume(log, state_dir, err);
	}
	if (r < 0)
		return r == -EBADMSG ? refuse_damaged(state_dir, err) : r;

	log->chain = reader->chain;
	log->inherited = log->chain.head.sequence;
	reader->chain = (struct chain){};
	r = write_from(log, (struct log_position){ segment->first, segment->frames.offset }, err);
	if (!r && segment->frames.unfinished)
		r = repair_tail(log, segment->frames.unfinished, err);
	/* The last writer may have died between its write and its sync. */
	return r ?: log_commit(log, err);
}

int log_open(const char *state_dir, struct log **out, struct error *err)
{
	_cleanup_(log_freep) struct log *log = xcalloc(1, sizeof(*log));
	int r;

	log->dir = log->lock = log->fd = -1;
	log->segment_size = SEGMENT_SIZE;
	r = open_folder(log, state_dir, err) ?: resume(log, state_dir, err);
	if (r < 0)
		return r;
	*out = TAKE_PTR(log);
	return 0;
}

/* In a flood the disk starts on these now, so that the next commit has little to wait for. */
static int flush_ahead(struct log *log, struct error *err)
{
	off_t start = (off_t)log->written.offset;
	int r = log_flush(log, err);

	if (!r)
		sync_file_range(log->fd, start, 0, SYNC_FILE_RANGE_WRITE);
	return r;
}

int log_append_packed(struct log *log, const struct event_outline *event, struct error *err)
{
	size_t before;
	int r = 0;

	if (event->packed.len > LOG_EVENT_SIZE_MAX)
		return error_set(err, E2BIG, "an event is larger than the log's limit of %u MiB",
		                 LOG_EVENT_SIZE_MAX >> 20);
	if (log->segment_used >= log->segment_size)
		r = log_rotate(log, err);
	else if (log->pending.size >= PENDING_MAX)
		r = flush_ahead(log, err);
	if (r < 0)
		return r;
	before = log->pending.size;
	encoder_add(&log->encoder, &log->chain, event, &log->pending);
	log->segment_used += log->pending.size - before;
	if (log->observer)
		log->observer(log->observer_context, event);
	return 0;
}

int log_append(struct log *log, const Corpoclaw__Event *event, struct error *err)
{
	_cleanup_buffer_ struct buffer packed = {};
	struct event_outline outline;

	message_pack(&event->base, &packed);
	if (!event_outline_read(&outline, buffer_field(&packed)))
		return error_set(err, E2BIG, "a tenant's name is longer than %d bytes",
		                 RECORD_TENANT_MAX);
	return log_append_packed(log, &outline, err);
}

void log_set_observer(struct log *log, log_observer *observer, void *context)
{
	log->observer = observer;
	log->observer_context = context;
}

int log_flush(struct log *log, struct error *err)
{
	int r = frames_write(log->fd, &log->pending, &log->written.offset);

	return r < 0 ? error_errno(err, r, "cannot write the log") : 0;
}

int log_commit(struct log *log, struct error *err)
{
	int r;

	if (!log_needs_commit(log))
		return 0;
	r = log_flush(log, err);
	if (r < 0)
		return r;
	/* A failed sync marks its pages clean, so a second one would report a false success. */
	if (!log->sync_error && fdatasync(log->fd) < 0)
		log->sync_error = errno;
	if (log->sync_error)
		return error_errno(err, log->sync_error, "cannot sync the log");
	log->committed = log->written;
	return 0;
}

bool log_needs_commit(const struct log *log)
{
	return log->pending.size || log->written.offset != log->committed.offset;
}

void log_close(struct log *log)
{
	if (!log)
		return;
	log_commit(log, NULL);
	log_free(log);
}

uint64_t log_inherited(const struct log *log)
{
	return log->inherited;
}

const struct chain *log_chain(const struct log *log)
{
	return &log->chain;
}

int log_rotate(struct log *log, struct error *err)
{
	return log_commit(log, err) ?: log->segment_used ? start_segment(log, err) : 0;
}

void log_set_segment_size(struct log *log, uint64_t size)
{
	log->segment_size = MAX(size, 1);
}

struct log_position log_committed_position(const struct log *log)
{
	return log->committed;
}

int log_find_last_event(struct log *log, struct log_position from, const char *sandbox,
                        uint64_t *sandbox_sequence, struct error *err)
{
	return log_flush(log, err) ?: log_search(log->dir, from, sandbox, sandbox_sequence, err);
}
