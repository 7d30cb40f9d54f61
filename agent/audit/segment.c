/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/audit/segment.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "agent/audit/packed.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/listing.h"
#include "base/reader.h"

#define MAGIC_SIZE 8

static const uint8_t preamble[MAGIC_SIZE + 4] = { 'C', 'O', 'R', 'P', 'O', 'L',
	                                          'O', 'G', 0,   0,   0,   SEGMENT_VERSION };

struct segment_name segment_name(uint64_t first)
{
	struct segment_name name;

	snprintf(name.text, sizeof(name.text), "%020" PRIu64 ".log", first);
	return name;
}

static int compare_numbers(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

int segment_list_read(int dir, struct segment_list *list)
{
	_cleanup_closedir_ DIR *listing = listing_of(dir);

	if (!listing)
		return error_negative(errno);
	segment_list_free(list);
	for (;;) {
		const struct dirent *entry;
		uint64_t first;

		errno = 0;
		entry = readdir(listing);
		if (!entry)
			break;
		first = strtoull(entry->d_name, NULL, 10);
		if (!strcmp(entry->d_name, segment_name(first).text))
			*ARRAY_PUSH(list->firsts, list->count) = first;
	}
	if (errno)
		return -errno;
	if (list->count)
		qsort(list->firsts, list->count, sizeof(*list->firsts), compare_numbers);
	return 0;
}

void segment_list_free(struct segment_list *list)
{
	free(list->firsts);
	*list = (struct segment_list){};
}

int segment_create(int dir, const struct chain *chain, const void *frames, size_t size)
{
	_cleanup_buffer_ struct buffer contents = {};
	int r;

	buffer_append(&contents, preamble, sizeof(preamble));
	r = chain_save(chain, true, &contents);
	if (r < 0)
		return r;
	buffer_append(&contents, frames, size);
	return file_replace(dir, segment_name(chain->head.sequence + 1).text, contents.data,
	                    contents.size, 0600, true)
	               ?: (int)(contents.size - size);
}

/* The first plain bytes, as many as the file has. */
static int read_start(struct frame_reader *frames, struct buffer *out)
{
	int r = packed_open(frames->fd, &frames->packed);

	if (r)
		return r < 0 ? r : packed_read(frames->packed, 0, out);
	r = (int)pread(frames->fd, buffer_extend(out, sizeof(preamble)), sizeof(preamble), 0);
	buffer_truncate(out, MAX(r, 0));
	return r < 0 ? -errno : 0;
}

int segment_open(int dir, uint64_t first, struct segment_reader *reader, struct frame *header,
                 struct error *err)
{
	struct frame_reader *frames = &reader->frames;
	_cleanup_buffer_ struct buffer start = {};
	struct reader number;
	struct stat status;
	int r;

	segment_close(reader);
	*reader = (struct segment_reader){ .first = first };
	frames->fd = openat(dir, segment_name(first).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (frames->fd < 0 || fstat(frames->fd, &status) < 0)
		return error_errno(err, errno, "cannot open it");
	r = S_ISREG(status.st_mode) ? read_start(frames, &start) : 0;
	if (r == -EBADMSG)
		return error_set(
			err, r, "the compressed segment is damaged, or a newer CorpoClaw wrote it");
	if (r < 0)
		return error_errno(err, r, "cannot read it");
	if (start.size < sizeof(preamble) || memcmp(start.data, preamble, MAGIC_SIZE) != 0)
		return error_set(err, EBADMSG, "the file does not start as a segment does");
	number = reader_of(start.data + MAGIC_SIZE, 4);
	reader->version = reader_number(&number, 4);
	if (!reader->version || reader->version > SEGMENT_VERSION)
		return error_set(
			err, EBADMSG,
			"the segment has format %u; it is damaged, or a newer CorpoClaw wrote it",
			reader->version);

	frame_reader_seek(frames, sizeof(preamble));
	r = frame_reader_next(frames, HASH_SEGMENT_HEADER, header);
	if (r == 0 || r == -EBADMSG)
		return error_set(err, EBADMSG, "the segment's header is damaged");
	return r < 0 ? error_errno(err, r, "cannot read it") : 0;
}

static bool is_erased(const struct frame *personal)
{
	return personal->size && !personal->payload[0] &&
	       !memcmp(personal->payload, personal->payload + 1, personal->size - 1);
}

static int read_personal(struct segment_reader *reader)
{
	struct log_record *record = &reader->record;
	struct frame frame;
	int r = frame_reader_next(&reader->frames, HASH_PERSONAL, &frame);

	if (r <= 0)
		return r;
	if (!hash_is(frame.hash, record->fields.personal_hash.data,
	             record->fields.personal_hash.len))
		return is_erased(&frame) ? 1 : -EBADMSG;
	record->personal = (ProtobufCBinaryData){ frame.size, (uint8_t *)frame.payload };
	return 1;
}

/* A record and its personal fields are there together or not at all. */
static int read_record(struct segment_reader *reader)
{
	struct frame_reader *frames = &reader->frames;
	struct frame frame;
	int r;

	reader->record_offset = frames->offset;
	r = frame_reader_next(frames, HASH_LEAF, &frame);
	if (r <= 0)
		return r;
	buffer_truncate(&reader->stored, 0);
	buffer_append(&reader->stored, frame.payload, frame.size);
	if (!log_record_parse(&reader->record, buffer_field(&reader->stored), frame.hash))
		r = -EBADMSG;
	else if (reader->record.fields.personal_hash.len)
		r = read_personal(reader);
	if (r <= 0) {
		frames->unfinished += frames->offset - reader->record_offset;
		frame_reader_seek(frames, reader->record_offset);
	}
	return r;
}

int segment_next(struct segment_reader *reader, struct error *err)
{
	int r = read_record(reader);

	/* The first frame may have been a torn tail's, which a writer has since replaced. */
	if (r == -EBADMSG)
		r = read_record(reader);
	if (r == -EBADMSG)
		return error_set(err, r, "its bytes were changed");
	return r < 0 ? error_errno(err, r, "cannot read it") : r;
}

void segment_close(struct segment_reader *reader)
{
	if (reader->frames.packed)
		packed_free(TAKE_PTR(reader->frames.packed));
	closep(&reader->frames.fd);
	frame_reader_free(&reader->frames);
	buffer_free(&reader->stored);
}
