/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/git/pack.h"

#define ZLIB_CONST
#include <zlib.h>

#include "agent/broker/git/delta.h"
#include "base/alloc.h"
#include "base/reader.h"

#define PACK_HEADER_SIZE 12
#define NUMBER_SIZE_MAX 8

enum object_type {
	OBJECT_COMMIT = 1,
	OBJECT_TREE = 2,
	OBJECT_BLOB = 3,
	OBJECT_TAG = 4,
	OBJECT_OFFSET_DELTA = 6,
	OBJECT_NAMED_DELTA = 7,
};

struct placed_commit {
	uint64_t offset; /* first: it is the key */
	const struct buffer *text;
};

struct pack {
	struct history *history;
	size_t id_size;
	enum pack_progress progress;
	uint64_t offset, inflated;
	uint32_t objects_left;
	struct placed_commit *commits;
	size_t commit_count;

	/* The object at hand. */
	uint64_t start;
	uint8_t header[2 * NUMBER_SIZE_MAX + SHA256_ID_SIZE];
	size_t header_size;
	bool in_contents, is_wanted;
	const struct buffer *base; /* of a wanted delta */
	struct buffer contents;
	z_stream stream;
};

struct pack *pack_new(struct history *history, size_t id_size)
{
	struct pack *pack = xcalloc(1, sizeof(*pack));

	pack->history = history;
	pack->id_size = id_size;
	if (inflateInit(&pack->stream) != Z_OK)
		pack->progress = PACK_OVER;
	return pack;
}

void pack_free(struct pack *pack)
{
	inflateEnd(&pack->stream);
	buffer_free(&pack->contents);
	free(pack->commits);
	free(pack);
}

static void expect_object(struct pack *pack)
{
	pack->start = pack->offset;
	pack->header_size = 0;
	pack->in_contents = false;
	if (!pack->objects_left--)
		pack->progress = PACK_OVER;
}

static void read_pack_header(struct pack *pack)
{
	struct reader count = reader_of(pack->header + 8, 4);

	pack->objects_left = memcmp(pack->header, "PACK", 4) ? 0 : reader_number(&count, 4);
	expect_object(pack);
}

static int compare_offsets(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) -
	       (*(const uint64_t *)a < *(const uint64_t *)b);
}

static const struct buffer *read_offset_base(const struct pack *pack, struct reader *reader)
{
	uint64_t byte = reader_number(reader, 1), distance = byte & 0x7f, offset;
	const struct placed_commit *found = NULL;

	while (byte & 0x80) {
		byte = reader_number(reader, 1);
		distance = (distance + 1) << 7 | (byte & 0x7f);
	}
	offset = pack->start - MIN(distance, pack->start);
	if (pack->commit_count)
		found = bsearch(&offset, pack->commits, pack->commit_count, sizeof(*found),
		                compare_offsets);
	return found ? found->text : NULL;
}

static const struct buffer *read_named_base(const struct pack *pack, struct reader *reader)
{
	const uint8_t *bytes = reader_bytes(reader, pack->id_size);
	struct object_id id = {};

	if (!bytes)
		return NULL;
	memcpy(id.bytes, bytes, pack->id_size);
	return history_find(pack->history, &id);
}

/* Tried after each byte. The size that it states is not needed: the zlib stream has an end. */
static void read_object_header(struct pack *pack)
{
	struct reader reader = reader_of(pack->header, pack->header_size);
	unsigned int type = pack->header[0] >> 4 & 7;

	while (reader_number(&reader, 1) & 0x80)
		;
	pack->base = NULL;
	if (type == OBJECT_OFFSET_DELTA)
		pack->base = read_offset_base(pack, &reader);
	if (type == OBJECT_NAMED_DELTA)
		pack->base = read_named_base(pack, &reader);
	if (reader.failed) {
		if (pack->header_size == sizeof(pack->header))
			pack->progress = PACK_OVER;
		return;
	}
	if (type == OBJECT_TREE || type == OBJECT_BLOB)
		pack->progress = PACK_PAST_COMMITS;
	pack->is_wanted = type == OBJECT_COMMIT || pack->base;
	pack->in_contents = true;
	buffer_truncate(&pack->contents, 0);
	inflateReset(&pack->stream);
}

static void keep_commit(struct pack *pack)
{
	_cleanup_buffer_ struct buffer patched = {};
	const struct buffer *text = pack->base ? &patched : &pack->contents;
	bool whole =
		!pack->base || delta_apply(pack->base, &pack->contents, PACK_COMMIT_MAX, &patched);

	pack->inflated += patched.size;
	if (!whole || !text->size)
		return;
	text = history_add(pack->history, text->data, text->size);
	if (text)
		*ARRAY_PUSH(pack->commits, pack->commit_count) =
			(struct placed_commit){ pack->start, text };
	else
		pack->progress = PACK_OVER;
}

/* Returns how many bytes were the object's. */
static size_t read_contents(struct pack *pack, const uint8_t *data, size_t size)
{
	z_stream *stream = &pack->stream;
	uint8_t piece[16384];
	size_t used;
	int r;

	stream->next_in = data;
	stream->avail_in = MIN(size, UINT_MAX);
	do {
		stream->next_out = piece;
		stream->avail_out = sizeof(piece);
		r = inflate(stream, Z_NO_FLUSH);
		pack->inflated += stream->next_out - piece;
		pack->is_wanted &= stream->total_out <= PACK_COMMIT_MAX;
		if (pack->is_wanted)
			buffer_append(&pack->contents, piece, stream->next_out - piece);
	} while (r == Z_OK && !stream->avail_out && pack->inflated <= PACK_INFLATED_MAX);

	used = stream->next_in - data;
	pack->offset += used;
	if (pack->inflated > PACK_INFLATED_MAX ||
	    (r != Z_OK && r != Z_STREAM_END && r != Z_BUF_ERROR)) {
		pack->progress = PACK_OVER;
	} else if (r == Z_STREAM_END) {
		if (pack->is_wanted)
			keep_commit(pack);
		expect_object(pack);
	}
	return used;
}

enum pack_progress pack_feed(struct pack *pack, const void *data, size_t size)
{
	const uint8_t *bytes = data;

	for (size_t at = 0; at < size && pack->progress != PACK_OVER;) {
		if (pack->in_contents) {
			at += read_contents(pack, bytes + at, size - at);
			continue;
		}
		pack->header[pack->header_size++] = bytes[at++];
		if (++pack->offset == PACK_HEADER_SIZE)
			read_pack_header(pack);
		else if (pack->offset > PACK_HEADER_SIZE)
			read_object_header(pack);
	}
	return pack->progress;
}
