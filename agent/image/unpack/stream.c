/* SPDX-License-Identifier: Apache-2.0 */
/* The EVP interface would look for its configuration inside the image. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include "agent/image/unpack/stream.h"

#include "agent/image/unpack/bounds.h"

static struct digest finish_hash(SHA256_CTX *hash)
{
	struct digest digest = { DIGEST_PREFIX };
	uint8_t bytes[SHA256_DIGEST_LENGTH];

	SHA256_Final(bytes, hash);
	text_hex(digest.text + strlen(DIGEST_PREFIX), bytes, sizeof(bytes));
	return digest;
}

struct digest digest_of(const void *data, size_t size)
{
	SHA256_CTX hash;

	SHA256_Init(&hash);
	SHA256_Update(&hash, data, size);
	return finish_hash(&hash);
}

static la_ssize_t read_stored(struct archive *archive _unused_, void *context, const void **piece)
{
	struct stream *stream = context;
	const struct blob *blob = &stream->blob;
	ssize_t got = pread(blob->fd, stream->block,
	                    MIN(sizeof(stream->block), blob->size - stream->stored_read),
	                    (off_t)(blob->offset + stream->stored_read));

	if (got < 0) {
		stream->read_error = errno;
		return -1;
	}
	if (!stream->hash_plain)
		SHA256_Update(&stream->hash, stream->block, got);
	stream->stored_read += got;
	*piece = stream->block;
	return got;
}

static int explain(const struct stream *stream, struct error *err)
{
	if (stream->read_error)
		return error_errno(err, stream->read_error, "cannot read it");
	return error_set(err, EBADMSG, "cannot decompress it: %s",
	                 archive_complaint(stream->decompressor));
}

int stream_open(struct stream *stream, struct error *err)
{
	struct archive *archive = archive_read_new();
	struct archive_entry *whole;

	if (!archive)
		abort();
	stream->decompressor = archive;
	SHA256_Init(&stream->hash);
	archive_read_support_filter_gzip(archive);
	archive_read_support_filter_zstd(archive);
	archive_read_support_format_raw(archive);
	archive_read_support_format_empty(archive);
	if (archive_read_open(archive, stream, NULL, read_stored, NULL) < ARCHIVE_WARN ||
	    archive_read_next_header(archive, &whole) < ARCHIVE_WARN)
		return explain(stream, err);
	return 0;
}

bool stream_is_compressed(const struct stream *stream)
{
	return archive_filter_count(stream->decompressor) > 1;
}

ssize_t stream_read(struct stream *stream, const void **piece, struct error *err)
{
	la_int64_t offset;
	size_t size;
	int r;

	if (archive_format(stream->decompressor) == ARCHIVE_FORMAT_EMPTY)
		return 0;
	r = archive_read_data_block(stream->decompressor, piece, &size, &offset);
	if (r == ARCHIVE_EOF)
		return 0;
	if (r != ARCHIVE_OK)
		return explain(stream, err);
	stream->plain_read += size;
	if (stream->plain_read > UNPACKED_SIZE_MAX)
		return error_set(err, EFBIG, "it unpacks to more than %d GiB", UNPACKED_GIB_MAX);
	if (stream->hash_plain)
		SHA256_Update(&stream->hash, *piece, size);
	return (ssize_t)size;
}

int stream_finish(struct stream *stream, struct digest *digest, struct error *err)
{
	const void *piece;
	ssize_t got;

	do
		got = stream->hash_plain ? stream_read(stream, &piece, err)
		                         : read_stored(NULL, stream, &piece);
	while (got > 0);
	if (got < 0)
		return stream->hash_plain ? (int)got : explain(stream, err);
	*digest = finish_hash(&stream->hash);
	return 0;
}

void stream_close(struct stream *stream)
{
	archive_read_freep(&stream->decompressor);
}
