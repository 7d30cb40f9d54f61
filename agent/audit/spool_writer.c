/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/audit/chain.h"
#include "agent/audit/notes.h"
#include "agent/audit/spool.h"
#include "agent/audit/spool_file.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/message.h"

#define FLUSH_SIZE (256U << 10)
#define PENDING_MAX (4U << 20)

struct spool_writer {
	int fd;
	uint64_t offset;
	uint64_t sandbox_sequence;
	struct buffer pending;
	bool failing;
	uint64_t lost;
	Corpoclaw__Event owner; /* whose a Loss is; the names are ours once `has_owner` */
	bool has_owner;
};

/* Moves to the end of the last whole event, and tells whether anything lies beyond it. */
static int find_end(struct spool_writer *writer)
{
	_cleanup_(frame_reader_free) struct frame_reader frames = { .fd = writer->fd,
		                                                    .offset = writer->offset };
	struct frame frame;
	int r;

	while ((r = frame_reader_next(&frames, HASH_SPOOL, &frame)) > 0)
		writer->sandbox_sequence++;
	writer->offset = frames.offset;
	if (r == -EBADMSG)
		return 1;
	return r < 0 ? r : frames.unfinished > 0;
}

int spool_writer_open(int sandbox_dir, struct spool_writer **out, struct error *err)
{
	struct spool_progress progress;
	struct spool_writer writer = { .owner = CORPOCLAW__EVENT__INIT };
	bool wiped = false;
	_cleanup_close_ int fd = spool_file_open(sandbox_dir, &progress, &wiped, err);
	int torn;

	if (fd < 0)
		return fd;
	writer.fd = fd;
	writer.offset = progress.offset;
	writer.sandbox_sequence = progress.sandbox_sequence;
	torn = find_end(&writer);
	if (torn < 0)
		return error_errno(err, torn, "cannot read the event spool");
	if (torn && ftruncate(fd, (off_t)writer.offset) < 0)
		return error_errno(err, errno, "cannot cut off the event spool's torn tail");
	writer.lost = torn || wiped;

	*out = xcalloc(1, sizeof(writer));
	**out = writer;
	TAKE_FD(fd);
	return 0;
}

/* `size` is the event's, packed with the next number. */
static void add(struct spool_writer *writer, const Corpoclaw__Event *event, size_t size)
{
	uint8_t *payload = frame_reserve(&writer->pending, size);

	frame_seal(payload, corpoclaw__event__pack(event, payload), HASH_SPOOL);
	writer->sandbox_sequence++;
}

static void add_loss(struct spool_writer *writer)
{
	Corpoclaw__Event event = writer->owner;

	if (!writer->lost || !writer->has_owner)
		return;
	event.time_ns = clock_ns(CLOCK_REALTIME);
	event.type_case = CORPOCLAW__EVENT__TYPE_LOSS;
	event.loss = EVENTS_LOST("spool", writer->lost);
	event.sandbox_sequence = writer->sandbox_sequence + 1;
	add(writer, &event, corpoclaw__event__get_packed_size(&event));
	writer->lost = 0;
}

static void remember_owner(struct spool_writer *writer, const Corpoclaw__Event *event)
{
	if (writer->has_owner)
		return;
	writer->owner.sandbox = xstrdup(event->sandbox ?: "");
	writer->owner.tenant = xstrdup(event->tenant ?: "");
	writer->owner.user = xstrdup(event->user ?: "");
	writer->owner.task = xstrdup(event->task ?: "");
	writer->owner.origin_case = event->origin_case;
	writer->owner.in_pod = event->origin_case ? message_copy(&event->in_pod->base) : NULL;
	writer->has_owner = true;
}

/* A sandbox has few of these, and no flood may crowd them out. */
static bool is_essential(const Corpoclaw__Event *event)
{
	return event->type_case == CORPOCLAW__EVENT__TYPE_START ||
	       event->type_case == CORPOCLAW__EVENT__TYPE_STOP ||
	       event->type_case == CORPOCLAW__EVENT__TYPE_KILL;
}

void spool_writer_append(struct spool_writer *writer, Corpoclaw__Event *event)
{
	size_t size;

	remember_owner(writer, event);
	if (writer->pending.size >= FLUSH_SIZE && !writer->failing)
		spool_writer_flush(writer, NULL);

	/* A Loss that is due goes first. */
	event->sandbox_sequence = writer->sandbox_sequence + 1 + !!writer->lost;
	size = corpoclaw__event__get_packed_size(event);
	if (size > LOG_EVENT_SIZE_MAX ||
	    (writer->pending.size >= PENDING_MAX && !is_essential(event))) {
		event->sandbox_sequence = 0;
		writer->lost++;
		return;
	}
	add_loss(writer);
	add(writer, event, size);
}

int spool_writer_flush(struct spool_writer *writer, struct error *err)
{
	int r = frames_write(writer->fd, &writer->pending, &writer->offset);

	if (r == 0) {
		add_loss(writer);
		r = frames_write(writer->fd, &writer->pending, &writer->offset);
	}
	writer->failing = r < 0;
	return r < 0 ? error_errno(err, r, "cannot write the event spool") : 0;
}

void spool_writer_close(struct spool_writer *writer)
{
	if (!writer)
		return;
	spool_writer_flush(writer, NULL);
	if (writer->has_owner) {
		free(writer->owner.sandbox);
		free(writer->owner.tenant);
		free(writer->owner.user);
		free(writer->owner.task);
		message_free(writer->owner.in_pod);
	}
	buffer_free(&writer->pending);
	closep(&writer->fd);
	free(writer);
}
